"""Tokens, as model calls and runs count them."""

from contextvars import ContextVar
from dataclasses import dataclass

from requisite_hub._runtime.codec import Json


@dataclass(frozen=True)
class Usage:
    """The tokens of a model call, or of all the calls of a run."""

    input_tokens: int = 0
    """Those read from or written to a cache included."""
    output_tokens: int = 0
    """Reasoning included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        """Returns the input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(int.__add__, vars(self).values(), vars(other).values()))

    def to_json(self) -> Json:
        """Returns the counts as JSON data."""
        return dict(vars(self))

    @classmethod
    def from_json(cls, data: Json) -> "Usage":
        """Makes counts from what `to_json` wrote."""
        return cls(**data)


UNANSWERED = ContextVar[list[tuple[str, Usage, float | None]] | None]("unanswered", default=None)
"""Collects a step's requests that a provider may charge for though no answer came: the model, tokens and cost."""


def note_unanswered(model: str, usage: Usage, cost_usd: float | None) -> None:
    """Charges the run in progress, if there is one, for a request whose answer it does not get."""
    if (unanswered := UNANSWERED.get()) is not None:
        unanswered.append((model, usage, cost_usd))
