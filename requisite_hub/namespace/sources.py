"""Things that can serve a capability."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import islice
from typing import Protocol

from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Tool, call_local
from requisite_hub.errors import Unavailable
from requisite_hub.namespace.defaults import may_have_defaults, with_defaults
from requisite_hub.namespace.mapping import Mapping, Unfit
from requisite_hub.namespace.names import full_name, published_name
from requisite_hub.namespace.parts import ignored
from requisite_hub.upstream.server import Server

_BY_NAME = Mapping({})


class Reader(Protocol):
    """Turns a source's answer into the capability's."""

    def apply(self, result: Result, arguments: Json) -> Result: ...


@dataclass(eq=False, slots=True, repr=False)
class Source(ABC):
    label: str
    """Such as `meteo.current`."""
    names: tuple[str, ...]
    """What `deny` and `approve` may call it: its own names, and those of everything that it serves."""
    definition: Json | None
    """None while its server has not listed it."""
    priority: int = 0
    retries: int = 0
    family: str | None = None
    """The pattern that brought it in, such as `gh.*`."""
    held_back: bool = False
    """Its server has the tool, and a rule or a pin keeps it from being used."""
    unlisted: bool = False
    """Its server has never listed its tools."""
    mapping: Mapping | None = None
    reader: Reader | None = None
    override: Mapping | None = None
    refuses: frozenset[str] = frozenset()
    """The capability's arguments that it cannot take."""
    refuses_parts: dict[str, list[str]] | None = None
    """For each of its own arguments, the fields of the capability's that it cannot take."""
    server: Server | None = None
    scope: Scope | None = None
    _defaults: tuple[Json, Json] | None = None
    """The part of the published schema whose defaults it must be sent, and all of that schema."""
    _needs: tuple[str, ...] = ()
    _reads_arguments: bool = False

    @property
    def place(self) -> str:
        """It names where the source keeps its state."""
        return self.server.name if self.server else "this hub"

    def input_schema(self) -> Json:
        """Return its input schema as it looks from the capability's side."""
        schema: Json = self.definition["inputSchema"] if self.definition else {}
        return self.mapping.schema(schema) if self.mapping else schema

    def fit_to(self, published: Json, names: frozenset[str], *, alone: bool, declared: bool) -> None:
        """Work out once what each call needs. `names` are the arguments that any source of the capability knows."""
        if self.definition is None:
            return
        schema = self.definition["inputSchema"]
        self.refuses = (self.mapping or _BY_NAME).cannot_take(schema, names)
        self.refuses_parts = (self.mapping or _BY_NAME).cannot_take_parts(schema, published)
        # Where the published schema is this source's own, its server applies the defaults.
        own = {} if declared else self.input_schema().get("properties") or {}
        differing = {
            name: inner
            for name, inner in (published.get("properties") or {}).items()
            if may_have_defaults(inner) and (own.get(name) != inner or schema.get("$defs") != published.get("$defs"))
        }
        self._defaults = ({"properties": differing}, published) if differing else None
        certain = () if self.mapping else published.get("required") or ()
        self._needs = () if alone else tuple(name for name in schema.get("required") or () if name not in certain)
        # A reader needs them only later, but if they are too large to read, that must show before anything is sent.
        self._reads_arguments = bool(self._defaults or self.refuses or self.refuses_parts or self._needs or self.reader)

    def final_arguments(self, arguments: Arguments) -> Arguments:
        """Return what the source is sent. They stay unparsed if nothing changes them. Raises `Unfit`."""
        if not (self.mapping or self._reads_arguments or self.override):
            return arguments
        values = arguments if type(arguments) is dict else parsed(arguments)
        if self._defaults:
            values = with_defaults(values, *self._defaults)
        if self.refuses and not self.refuses.isdisjoint(values):
            if refused := sorted(name for name in self.refuses if values.get(name) is not None):
                raise Unfit(f"it cannot take {', '.join(refused)}")
            values = {name: value for name, value in values.items() if name not in self.refuses}
        if self.mapping:
            values = self.mapping.arguments(values)
        if self.refuses_parts and self.definition:
            schema = self.definition["inputSchema"]
            for name in self.refuses_parts:
                if lost := list(islice(ignored(name, values.get(name), schema["properties"][name], schema), 5)):
                    raise Unfit(f"it cannot take {', '.join(lost)}")
        for name in self._needs:
            if name not in values:
                raise Unfit(f"it needs {name}")
        return self.override.arguments(values) if self.override else values

    def shortest_preparation(self) -> Callable[[Arguments], Arguments]:
        """Return `final_arguments`, or the mapping alone where that is all it would do."""
        if self.mapping and not (self._reads_arguments or self.override):
            return self.mapping.arguments
        return self.final_arguments

    def is_down(self, context: CallContext) -> bool:
        """Say whether it is known to be down, without asking it. Asleep and starting are not down."""
        return self.server is not None and self.server.state(context)[0] == "down"

    @abstractmethod
    async def problem(self, context: CallContext) -> str | None:
        """Say why it cannot serve right now, or None if it can."""

    @abstractmethod
    def call(self, arguments: Arguments, context: CallContext, *, wait_for_start: bool) -> Awaitable[Result]:
        """Send final arguments. Raises `Unavailable`, `OutcomeUnknown` or `ProtocolError`."""


Check = Callable[[Source, Arguments], Awaitable[Result | None]]
"""Sees a source and its final arguments just before they are sent. A result that it returns ends the call."""


class ServerSource(Source):
    """One tool of a server, as the server's `overrides` leave it."""

    __slots__ = ("_is_rest", "_listed", "name", "tool")
    server: Server

    def __init__(self, server: Server, tool: str, listed: Json | None) -> None:
        super().__init__(f"{server.name}.{tool}", (server.name, *_spellings(server, tool)), listed, server=server)
        self.tool = tool
        """What its server calls it."""
        self._listed = listed
        self._is_rest = bool(server.settings.openapi)
        override = server.settings.overrides.get(tool)
        self.name = (override and override.name) or tool
        """What the config calls it."""
        if self.name != tool:
            self.names += _spellings(server, self.name)
        if listed and override:
            self.definition = {**listed, "name": self.name}
            if override.description is not None:
                self.definition["description"] = override.description
            if override.args:
                self.override = Mapping(override.args)
                self.definition["inputSchema"] = self.override.schema(listed["inputSchema"])

    @property
    def published_name(self) -> str:
        return published_name(self.server.name, self.name) if self.server.settings.prefix else self.name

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

    def call(self, arguments: Arguments, context: CallContext, *, wait_for_start: bool) -> Awaitable[Result]:
        # Not async, so that a call which no limit applies to has one frame less to pass.
        assert self._listed is not None
        if (admission := self.server.environment.admit(self.server.name)) or self._is_rest:
            return self._call_when_admitted(admission, self._listed, arguments, context, wait_for_start)
        return self.server.call(self._listed, arguments, context, wait_for_start=wait_for_start)

    async def _call_when_admitted(
        self, admission: Awaitable[None] | None, tool: Json, arguments: Arguments, context: CallContext, wait: bool
    ) -> Result:
        if admission:
            await admission
        result = await self.server.call(tool, arguments, context, wait_for_start=wait)
        if self._is_rest and result.notice:  # The hub itself has written this answer, and so its notice.
            result.has_news = True
        return result


def _spellings(server: Server, tool: str) -> tuple[str, ...]:
    published = published_name(server.name, tool) if server.settings.prefix else tool
    return f"{server.name}.{tool}", full_name(server.name, tool), f"{server.name}_{tool}", published


class LocalSource(Source):
    def __init__(self, tool: Tool, timeout: float, label: str | None = None) -> None:
        label = label or tool.name
        super().__init__(label, (label,), tool.definition, scope=tool.scope)
        self.tool = tool
        self._timeout = tool.timeout or timeout

    async def problem(self, context: CallContext) -> str | None:
        return await self.tool.problem()

    def call(self, arguments: Arguments, context: CallContext, *, wait_for_start: bool) -> Awaitable[Result]:
        return call_local(self.tool, parsed(arguments), context, self._timeout)


class MissingSource(Source):
    """Named in the config and not there. It is kept so that errors and `explain` can say so."""

    def __init__(self, label: str, reason: str) -> None:
        super().__init__(label, (label,), None)
        self.reason = reason

    async def problem(self, context: CallContext) -> str | None:
        return self.reason

    async def call(self, arguments: Arguments, context: CallContext, *, wait_for_start: bool) -> Result:
        raise Unavailable(self.reason)
