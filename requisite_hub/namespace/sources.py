"""Things that can serve a capability."""

from abc import ABC, abstractmethod

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Tool, call_local
from requisite_hub.errors import Unavailable
from requisite_hub.namespace.mapping import Mapping
from requisite_hub.namespace.names import full_name, published_name
from requisite_hub.upstream.server import Server


class Source(ABC):
    label: str
    """Such as `meteo.current`."""
    names: tuple[str, ...]
    """What a profile's patterns may call it."""
    definition: Json | None
    """None while its server has not listed it."""
    priority = 0
    family: str | None = None
    """The pattern that brought it in, such as `gh.*`."""
    mapping: Mapping | None = None
    refuses: frozenset[str] = frozenset()
    """The capability's arguments that it cannot take."""
    server: Server | None = None
    scope: Scope | None = None

    @abstractmethod
    async def problem(self, context: CallContext) -> str | None:
        """Why it cannot serve right now, or None if it can."""

    @abstractmethod
    async def call(self, arguments: Json, context: CallContext, *, wait_for_start: bool) -> Result:
        """Raises `Unavailable`, `OutcomeUnknown` or `ProtocolError`."""


class ServerSource(Source):
    server: Server

    def __init__(self, server: Server, tool: str, definition: Json | None) -> None:
        self.server, self.tool, self.definition = server, tool, definition
        self.label = f"{server.name}.{tool}"
        self.names = self.label, full_name(server.name, tool), f"{server.name}_{tool}", server.name
        self.names += (published_name(server.name, tool) if server.settings.prefix else tool,)

    async def problem(self, context: CallContext) -> str | None:
        state, problem = self.server.state(context)
        if state == "down":
            return problem
        if self.definition is not None:
            return None
        if self.server.catalog(context) is None:
            return "it is still starting"
        if self.tool in self.server.withheld(context):
            return f"it has changed, and is withheld until `requisite-hub trust {self.server.name}`"
        return f"its server {'does not allow' if not self.server.permits(self.tool) else 'has no'} tool '{self.tool}'"

    async def call(self, arguments: Json, context: CallContext, *, wait_for_start: bool) -> Result:
        if self.definition is None:
            raise Unavailable(await self.problem(context))
        if admission := self.server.environment.admit(self.server.name):
            await admission
        return await self.server.call(self.definition, arguments, context, wait_for_start=wait_for_start)


class LocalSource(Source):
    def __init__(self, tool: Tool, timeout: float, label: str | None = None) -> None:
        self.tool, self.definition, self._timeout = tool, tool.definition, tool.timeout or timeout
        self.label = label or tool.name
        self.names = (self.label,)
        self.scope = tool.scope

    async def problem(self, context: CallContext) -> str | None:
        return await self.tool.problem()

    async def call(self, arguments: Json, context: CallContext, *, wait_for_start: bool) -> Result:
        return await call_local(self.tool, arguments, context, self._timeout)


class MissingSource(Source):
    """Named in the config and not there. It is kept so that errors and `explain` can say so."""

    definition = None

    def __init__(self, label: str, reason: str) -> None:
        self.label, self.names, self._reason = label, (label,), reason

    async def problem(self, context: CallContext) -> str | None:
        return self._reason

    async def call(self, arguments: Json, context: CallContext, *, wait_for_start: bool) -> Result:
        raise Unavailable(self._reason)
