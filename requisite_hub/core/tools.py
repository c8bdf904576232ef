"""The one shape of everything that has tools: list them, call one."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

from requisite_hub._runtime.arguments import Arguments
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.deadlines import Deadline, Expired
from requisite_hub.core.results import Result
from requisite_hub.core.retrying import is_final, pause_before
from requisite_hub.core.rules import Rerouted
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
        """Reads the permission from an MCP tool definition."""
        hints = definition.get("annotations") or {}
        if hints.get("readOnlyHint") is True:
            return cls.READ_ONLY
        return cls.DANGEROUS if hints.get("destructiveHint") is True else cls.MUTATING

    @property
    def annotations(self) -> Json:
        """The MCP annotations that stand for this permission."""
        return {"readOnlyHint": self is Permission.READ_ONLY, "destructiveHint": self is Permission.DANGEROUS}


def does_more(definition: Json, other: Json) -> bool:
    """Returns whether a tool's permission is a higher one than another's."""
    levels = list(Permission)
    return levels.index(Permission.of(definition)) > levels.index(Permission.of(other))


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
    retries: int = 0
    """How often a failed call is made again, if it is safe to repeat or was never sent."""
    stands_for: str | None = None
    """A capability that `requires` gets this tool for, while nothing has that name."""

    @property
    def name(self) -> str:
        """The name that it is called by."""
        name: str = self.definition["name"]
        return name

    @property
    def scope(self) -> "Scope | None":
        """What the tool reaches through the hub, if it runs other tools."""
        return None

    async def problem(self) -> str | None:
        """Returns why the tool cannot serve right now, or None if it can."""
        return None

    @abstractmethod
    async def call(self, arguments: Json, context: "CallContext") -> Result:
        """Makes the call. A failure that a model could act on is an error result."""


class LocalPrompt(Protocol):
    """A prompt that lives in this process."""

    @property
    def definition(self) -> Json:
        """The MCP prompt definition."""

    def get(self, arguments: Json) -> Json:
        """The result of `prompts/get`. Raises `HubError` if the arguments do not fit."""


async def call_local(tool: Tool, arguments: Json, context: "CallContext", timeout: float) -> Result:
    """Calls a tool as a source, failing in the same two ways as a server does."""
    for attempt in range(1, tool.retries + 1):
        try:
            result = await _call_once(tool, arguments, context, timeout)
            if not result.is_error or is_final(result) or not is_repeatable(tool.definition):
                return result
        except Unavailable:
            pass
        except OutcomeUnknown:
            if not is_repeatable(tool.definition):
                raise
        await pause_before(attempt)
    return await _call_once(tool, arguments, context, timeout)


def is_repeatable(definition: Json) -> bool:
    """Returns whether a tool says that a second call with the same arguments changes nothing more."""
    hints = definition.get("annotations") or {}
    return hints.get("readOnlyHint") is True or hints.get("idempotentHint") is True


async def _call_once(tool: Tool, arguments: Json, context: "CallContext", timeout: float) -> Result:
    with context.home.inside(context, tool) if context.home else contextlib.nullcontext():
        if problem := await tool.problem():
            raise Unavailable(problem)
        if context.rules.outdated:
            raise Rerouted
        try:
            with Deadline(timeout, context.pauses):
                return await tool.call(arguments, context)
        except Expired as error:
            raise OutcomeUnknown(str(error)) from error
