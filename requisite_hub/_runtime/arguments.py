"""A call's arguments, which stay as the host wrote them until something reads them."""

from requisite_hub._runtime.codec import Json, Raw, decode

Arguments = Json | Raw
"""A `Raw` is always a JSON object, on one line. `encode` writes it out as it came."""


def parsed(arguments: Arguments) -> Json:
    if isinstance(arguments, Raw):
        values: Json = decode(arguments)
        return values
    return arguments
