"""JSON in and out."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]
Raw = msgspec.Raw
"""JSON that is passed along without being parsed."""

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode

# JavaScript cuts strings between surrogates and writes the half as an escape. That is valid JSON, but msgspec
# refuses it, so both directions hand such text to the standard library.


def encode(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), default=decode).encode()


def decode(data: bytes | bytearray | str | Raw) -> Any:
    """Raises `ValueError` for anything but JSON."""
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeEncodeError):
        text = data if isinstance(data, str) else bytes(data).decode()
        return json.loads(text, parse_constant=_refuse, parse_float=_finite)


def _refuse(number: str) -> float:
    raise ValueError(f"{number} is not a number that JSON can carry")


def _finite(text: str) -> float:
    number = float(text)
    return number if number - number == 0 else _refuse(text)


def to_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()
