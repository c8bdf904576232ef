"""What the loop tells of a run as it goes."""

from dataclasses import dataclass, field

from requisite_hub.core.runs import RunResult
from requisite_hub.models.messages import Message, Response, ToolCall


@dataclass(frozen=True, slots=True)
class Text:
    """The next piece of what the model says."""

    text: str


@dataclass(frozen=True, slots=True)
class Thinking:
    text: str


@dataclass(frozen=True, slots=True)
class ToolCalled:
    """A call is about to be made."""

    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolReturned:
    call: ToolCall
    result: Message
    """As the model will see it."""
    source: str | None


@dataclass(frozen=True, slots=True)
class Step:
    """One turn of the model, with the results of the calls that it asked for."""

    response: Response
    results: list[Message]
    messages: list[Message] = field(repr=False)
    """The history up to here. Pass it as `messages=` to go on from this step."""

    @property
    def content(self) -> str:
        return self.response.message.content

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.response.message.tool_calls

    @property
    def done(self) -> bool:
        """Whether the model answered, rather than asking for tools."""
        return not self.tool_calls


@dataclass(frozen=True, slots=True)
class Compacted:
    """The history was made shorter. The sizes are estimated tokens."""

    before: int
    after: int


@dataclass(frozen=True, slots=True)
class Finished:
    result: RunResult


AgentEvent = Text | Thinking | ToolCalled | ToolReturned | Step | Compacted | Finished


def progress_of(event: AgentEvent) -> str | None:
    """What a caller is told besides the start of each step. Never what the model or a tool said."""
    if isinstance(event, ToolReturned) and event.result.is_error:
        return f"tool {event.call.name} failed"
    if isinstance(event, Compacted):
        return f"history compacted from about {event.before} to {event.after} tokens"
    return None
