"""An answer as an adapter reads it, and the helpers that the four adapters write bodies with."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from requisite_hub._runtime.codec import Json, Raw
from requisite_hub.models.messages import Delta, Message, StopReason, ToolCall, Usage

UNSIGNED = "skip_thought_signature_validator"
"""What Google documents as the signature of a call that Gemini did not make."""


@dataclass
class Turn:
    """An answer as an adapter reads it. Calls have the names that the provider knows."""

    text: str
    thinking: str
    calls: list[ToolCall]
    usage: Usage
    stop: StopReason | None = None
    """None for an ordinary end."""
    replay: Any = None
    """What the provider wants back with this turn, if there is more than text and calls."""
    cost_usd: float | None = None
    paused: bool = False
    """The provider goes on with it when it is sent back."""


class Assembly(ABC):
    """Builds, from a stream's events, the answer that would have come without streaming."""

    done = False
    """Whether the stream has sent `[DONE]`."""

    @abstractmethod
    def feed(self, event: Json) -> Iterable[Delta]:
        """Takes in an event, and gives the pieces that it brings."""

    @abstractmethod
    def answer(self) -> Json | None:
        """Returns None if the stream has not said that it is complete."""


def joined(pieces: Iterable[bytes]) -> Raw:
    """Makes a JSON array of encoded items."""
    return Raw(b"[%b]" % b",".join(filter(None, pieces)))


def leading_system(messages: Sequence[Message]) -> tuple[str | None, int]:
    """Returns the instructions, for APIs that take them apart from the history, and how many messages they are."""
    count = 0
    while count < len(messages) and messages[count].role == "system":
        count += 1
    return "\n\n".join([message.content for message in messages[:count] if message.content]) or None, count


def arguments_of(call: ToolCall) -> Json:
    """Returns arguments for the history. Providers refuse broken ones there, though their models write them."""
    try:
        return call.args
    except ValueError:
        return {}


def result_text(message: Message) -> str:
    """Returns a result for APIs that have no flag for a failed call."""
    return f"Error: {message.content}" if message.is_error else message.content


def present(**values: Any) -> Json:
    """Returns those of the values that are neither None nor an empty object."""
    return {key: value for key, value in values.items() if value is not None and value != {}}
