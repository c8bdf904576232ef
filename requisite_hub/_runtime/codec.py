"""JSON in and out."""

import json
from typing import Any, Self

import msgspec

Json = dict[str, Any]
Raw = msgspec.Raw
"""JSON that is passed along without being parsed."""

_SURE_DIGITS = 15
"""A float gives back any number of so many digits."""


class LongFloat(float):
    """A number with more digits than a float holds. It computes as a float, and is written out as it came."""

    digits: str

    def __new__(cls, digits: str) -> Self:
        number = super().__new__(cls, digits)
        number.digits = digits
        return number

    def __repr__(self) -> str:
        return self.digits

    def __reduce__(self) -> tuple[object, ...]:
        return _number, (self.digits,)


LongFloat.__name__ = "float"  # JMESPath tells a number by the name of its type.


def _number(text: str) -> float:
    number = float(text)
    if number - number:
        _refuse(text)
    if (number and len(text) <= _SURE_DIGITS) or repr(number) == text:
        return number
    from decimal import Decimal

    try:
        return number if Decimal(repr(number)) == Decimal(text) else LongFloat(text)
    except ArithmeticError:  # Its exponent is beyond even a decimal.
        return LongFloat(text)


def _digits_of(value: object) -> Raw:
    if isinstance(value, LongFloat):
        return Raw(value.digits)
    raise TypeError(f"Encoding objects of type {type(value).__name__} is unsupported")


_encode = msgspec.json.Encoder(enc_hook=_digits_of).encode
decode_quickly = msgspec.json.Decoder(float_hook=_number).decode
"""It saves a hot path one frame. What it refuses with a `ValueError`, `decode` may yet read."""

# JavaScript cuts strings between surrogates and writes the half as an escape. That is valid JSON, but msgspec
# refuses it, so both directions hand such text to the standard library.


def encode(value: object) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), default=decode).encode()


def decode(data: bytes | bytearray | str | Raw) -> Any:
    """Parse JSON, keeping every number's digits. Raises `ValueError` for anything else."""
    try:
        return decode_quickly(data)
    except (msgspec.DecodeError, UnicodeEncodeError):
        text = data if isinstance(data, str) else bytes(data).decode()
        return json.loads(text, parse_constant=_refuse, parse_float=_number)


def _refuse(number: str) -> float:
    raise ValueError(f"{number} is not a number that JSON can carry")


def rounded(value: object) -> Any:
    """Return a copy with plain floats only, for a library that takes no other."""
    return json.loads(encode(value))


def to_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()
