"""Tokens, as model calls and runs count them."""

from dataclasses import dataclass

from requisite_hub._runtime.codec import Json


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """Those read from or written to a cache included."""
    output_tokens: int = 0
    """Reasoning included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(int.__add__, vars(self).values(), vars(other).values()))

    def to_json(self) -> Json:
        return dict(vars(self))

    @classmethod
    def from_json(cls, data: Json) -> "Usage":
        return cls(**data)
