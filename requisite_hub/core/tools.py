"""The one shape of everything that has tools: list them, call one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

from requisite_hub._runtime.arguments import Arguments
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.deadlines import Deadline, Expired
from requisite_hub.core.results import Result
from requisite_hub.errors import OutcomeUnknown, Unavailable

if TYPE_CHECKING:
    from requisite_hub.core.context import CallContext, Scope


class Permission(StrEnum):
    """How a run treats a tool: side by side, in order, or only after approval."""

    READ_ONLY = "read_only"
    MUTATING = "mutating"
    DANGEROUS = "dangerous"

    @classmethod
    def of(cls, definition: Json) -> "Permission":
        hints = definition.get("annotations") or {}
        if hints.get("readOnlyHint") is True:
            return cls.READ_ONLY
        return cls.DANGEROUS if hints.get("destructiveHint") is True else cls.MUTATING

    @property
    def annotations(self) -> Json:
        return {"readOnlyHint": self is Permission.READ_ONLY, "destructiveHint": self is Permission.DANGEROUS}


class Toolset(Protocol):
    async def tools(self, context: "CallContext") -> Sequence[Json]:
        """MCP tool definitions. The same object comes back until they change, so callers may cache by identity."""

    async def call(self, name: str, arguments: Arguments, context: "CallContext") -> Result:
        """Failures that a model could act on come back as error results."""


class Tool(ABC):
    """A source that lives in this process: a function, an agent or a workflow."""

    definition: Json
    """The MCP tool definition."""
    timeout: float | None = None
    """Seconds. None takes the hub's default."""
    stands_for: str | None = None
    """A capability that `requires` gets this tool for, while nothing has that name."""

    @property
    def name(self) -> str:
        name: str = self.definition["name"]
        return name

    @property
    def scope(self) -> "Scope | None":
        """What the tool reaches through the hub, if it runs other tools."""
        return None

    async def problem(self) -> str | None:
        """Why the tool cannot serve right now, or None if it can."""
        return None

    @abstractmethod
    async def call(self, arguments: Json, context: "CallContext") -> Result: ...


class LocalPrompt(Protocol):
    """A prompt that lives in this process."""

    @property
    def definition(self) -> Json:
        """The MCP prompt definition."""

    def get(self, arguments: Json) -> Json:
        """The result of `prompts/get`. Raises `HubError` if the arguments do not fit."""


async def call_local(tool: Tool, arguments: Json, context: "CallContext", timeout: float) -> Result:
    """Call a tool as a source, failing in the same two ways as a server does."""
    if problem := await tool.problem():
        raise Unavailable(problem)
    try:
        with Deadline(timeout, context.pauses):
            return await tool.call(arguments, context)
    except Expired as error:
        raise OutcomeUnknown(str(error)) from error
