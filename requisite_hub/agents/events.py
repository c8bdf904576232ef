"""What a run tells of itself as it goes. A workflow's events include those of its agents."""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.core.run_results import RunResult
from requisite_hub.models.messages import Message, Response, ToolCall

T = TypeVar("T", default=Any)


@dataclass(frozen=True, slots=True)
class Started:
    """The run has begun. This is always the first event."""

    run_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentEvent:
    """Something that happened in an agent's run."""

    agent: str = field(default="", compare=False)
    """The agent's name."""
    run_id: str = field(default="", compare=False)
    """The id of the agent's own run, which tells apart those that a workflow has going side by side."""


@dataclass(frozen=True, slots=True)
class Text(AgentEvent):
    """The model has written another piece of what it says."""

    text: str


@dataclass(frozen=True, slots=True)
class Thinking(AgentEvent):
    """The model has written another piece of its reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class Partial(AgentEvent):
    """More of a typed answer has arrived."""

    value: Any
    """The answer so far, as JSON values. It has not been checked, and its last text may be unfinished."""


@dataclass(frozen=True, slots=True)
class ToolCalled(AgentEvent):
    """A call is about to be made."""

    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolReturned(AgentEvent):
    """A call has been answered."""

    call: ToolCall
    result: Message
    """The result as the model will see it."""
    source: str | None
    """Who answered."""


@dataclass(frozen=True, slots=True)
class Step(AgentEvent):
    """The model has taken a turn, and the calls that it asked for have been made."""

    response: Response
    results: list[Message]
    messages: list[Message] = field(repr=False)
    """The history up to here. Pass it as `messages=` to go on from this step."""

    @property
    def content(self) -> str:
        """What the model said in this turn."""
        return self.response.message.content

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The calls that the model asked for."""
        return self.response.message.tool_calls

    @property
    def done(self) -> bool:
        """Whether the model answered, rather than asking for tools."""
        return not self.tool_calls


@dataclass(frozen=True, slots=True)
class Compacted(AgentEvent):
    """The history was made shorter. The sizes are estimated tokens."""

    before: int
    after: int


class Update(NamedTuple):
    """A workflow's node has finished."""

    workflow: str
    node: str
    values: Json
    """The keys of the state that it changed."""


@dataclass(frozen=True, slots=True)
class Finished(Generic[T]):
    """The run has ended, or waits for a person. This is always the last event."""

    result: RunResult[T]


RunEvent = Started | Text | Thinking | Partial | ToolCalled | ToolReturned | Step | Compacted | Update | Finished
"""Anything that `events` yields."""


def progress_of(event: AgentEvent) -> str | None:
    """Returns what a caller is told besides the start of each step. It is never what the model or a tool said."""
    if isinstance(event, ToolReturned) and event.result.is_error:
        return f"tool {event.call.name} failed"
    if isinstance(event, Compacted):
        return f"history compacted from about {event.before} to {event.after} tokens"
    return None
