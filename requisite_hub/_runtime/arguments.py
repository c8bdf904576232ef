"""A call's arguments, which stay as the host wrote them until something reads them."""

import re
from typing import Any

from requisite_hub._runtime.codec import Json, Raw, decode, decode_quickly
from requisite_hub.errors import LimitError

Arguments = Json | Raw
"""A `Raw` is always a JSON object, on one line. `encode` writes it out as it came."""
_VALUES = 1_000_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


def parsed(arguments: Arguments) -> Json:
    """Raises `LimitError`."""
    if isinstance(arguments, Raw):
        if len(arguments) > _VALUES and has_more_values(memoryview(arguments), _VALUES):
            raise LimitError(f"The hub has to read these arguments, and they have over {_VALUES:,} values. Send less.")
        try:
            values: Json = decode_quickly(arguments)
        except ValueError:
            values = _parsed_with_care(arguments)
        return values
    return arguments


def _parsed_with_care(arguments: Raw) -> Any:
    try:
        return decode(arguments)
    except ValueError as error:  # Such as 1e400.
        raise LimitError(f"The hub has to read these arguments, and cannot: {error}.") from error


def has_more_values(text: memoryview, most: int) -> bool:
    """Tells without parsing, which takes up to twenty times the bytes. It reads little more than it must."""
    size = most
    while size < 4 * len(text):
        head = bytes(text[:size])
        # Commas and brackets inside strings are only text.
        if _marks_in(head) > most and _marks_in(_STRING.sub(b"", head, 2 * most)) > most:
            return True
        size *= 4
    return False


def _marks_in(text: bytes) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")
