"""What the namespace needs from a server, be it a process, a URL or a built-in."""

import weakref
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from requisite_hub._runtime.arguments import Arguments
from requisite_hub._runtime.codec import Json
from requisite_hub.config.servers import ServerSettings
from requisite_hub.core.context import LOCAL, CallContext
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Permission
from requisite_hub.upstream.catalog import Catalog
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.logs import ServerLog

State = Literal["stopped", "starting", "ready", "down"]
"""A server that is "stopped" is asleep, and starts at its next call. It is "down" only after a failure."""


@dataclass(frozen=True)
class _Shown:
    """The tools that came of one list, and of what its pins said of it."""

    listed: list[Json]
    withheld: frozenset[str]
    replaced: dict[str, Json]
    tools: dict[str, Json]


class Server(ABC):
    personal = False
    """Whether each caller reaches it with their own credentials or folder, and so may see other tools."""
    varies = False
    """Whether the connections of different callers or sessions have listed different tools."""
    restarts = 0
    """How often a connection to it was lost and another took its place."""

    def __init__(self, name: str, settings: ServerSettings, environment: Environment) -> None:
        self.name = name
        self.environment = environment
        self.log = ServerLog(environment.config.state, name)
        self.configure(settings)

    def configure(self, settings: ServerSettings) -> None:
        """Takes settings that need no restart."""
        self.timeout = settings.timeout or self.environment.config.settings.limits.timeout
        if getattr(self, "settings", None) == settings:
            return
        self.settings = settings
        self._allow = None if settings.allow is None else Patterns(settings.allow)
        self._deny = Patterns(settings.deny)
        # Where patterns overlap, the stricter level wins.
        self._levels = [(level, Patterns(getattr(settings, level.value))) for level in reversed(Permission)]
        self._shown: weakref.WeakKeyDictionary[Catalog, _Shown] = weakref.WeakKeyDictionary()
        self._checked: weakref.WeakSet[Catalog] = weakref.WeakSet()

    def names_of(self, tool: str) -> list[str]:
        """Patterns may give a tool's own name or its new one, alone or after the server's."""
        override = self.settings.overrides.get(tool)
        own_names = [tool, override.name] if override and override.name else [tool]
        return [name for own in own_names for name in (own, f"{self.name}.{own}", f"{self.name}_{own}")]

    def permits(self, name: str) -> bool:
        names = self.names_of(name)
        return (self._allow is None or self._allow.match(*names)) and not self._deny.match(*names)

    def denies(self, name: str) -> bool:
        return self._deny.match(name)

    def withheld(self, context: CallContext) -> dict[str, str]:
        """Returns the tools that are held back because they have changed, each with its diff."""
        return {}

    def tools(self, context: CallContext) -> dict[str, Json] | None:
        """Returns the permitted tools by name, with annotations corrected, or None if the catalog is not known yet.

        It is the same object for as long as the tools are the same, and for all callers who have the same.
        """
        if (catalog := self.catalog(context)) is None:
            return None
        withheld = self.withheld(context)
        shown = self._shown.get(catalog)
        if shown is None or shown.withheld != withheld.keys() or catalog not in self._checked:
            shown = self._shown[catalog] = self._show(catalog, frozenset(withheld))
            self._checked.add(catalog)
        return shown.tools

    def _show(self, catalog: Catalog, withheld: frozenset[str]) -> _Shown:
        replaced = self._as_trusted(catalog)
        for shown in self._shown.values():
            if shown.listed is catalog.tools and (shown.withheld, shown.replaced) == (withheld, replaced):
                return shown
        tools = {}
        for tool in catalog.tools:
            name = tool["name"]
            if name not in withheld and self.permits(name):
                tools[name] = self._corrected(replaced.get(name, tool))
        return _Shown(catalog.tools, withheld, replaced, tools)

    def _as_trusted(self, catalog: Catalog) -> dict[str, Json]:
        """Returns the definitions to serve in place of some that the catalog has. Clear `_checked` when they change."""
        return {}

    def _corrected(self, tool: Json) -> Json:
        for level, patterns in self._levels:
            if patterns and patterns.match(*self.names_of(tool["name"])):
                return {**tool, "annotations": {**(tool.get("annotations") or {}), **level.annotations}}
        return tool

    def holds_credentials_of(self, context: CallContext) -> bool:
        """Whether this caller's calls go out under their own credentials."""
        return False

    def needs_sign_in(self, context: CallContext) -> bool:
        return False

    def notices(self, context: CallContext) -> list[str]:
        """Returns a sentence for whatever it offers that the hub had to leave out."""
        return []

    def down_for(self) -> dict[str, str]:
        """Returns the callers for whom it is down, each with the reason. This is for admins."""
        state, problem = self.state(CallContext())
        return {LOCAL.id: problem or ""} if state == "down" else {}

    @property
    def is_up(self) -> bool:
        """Whether it works, or is asleep, for anybody."""
        return self.state(CallContext())[0] != "down"

    async def try_start(self, context: CallContext) -> None:
        """Starts it even if it is asleep, and returns once it has failed or its catalog is saved."""
        await self.settled(context)

    async def look_again(self, context: CallContext) -> None:  # noqa: B027 - most servers' tools never change
        """Fetches its tools again, because a name was not found. It wakes no server and raises nothing."""

    def restart(self) -> None:  # noqa: B027 - most servers hold nothing
        """Ends its processes and sessions, and starts it afresh."""

    @abstractmethod
    def catalog(self, context: CallContext) -> Catalog | None: ...

    @abstractmethod
    def state(self, context: CallContext) -> tuple[State, str | None]:
        """How it stands for this caller, and if it is down, why."""

    @abstractmethod
    def start(self, context: CallContext) -> None:
        """Begin to start, unless it is lazy and its catalog is known."""

    @abstractmethod
    async def settled(self, context: CallContext, grace: float | None = None) -> None:
        """Wait until a start that is under way or due has worked or failed.

        With `grace`, wait for a first start only, and no longer than until it is that many seconds old.
        """

    @abstractmethod
    async def call(self, tool: Json, arguments: Arguments, context: CallContext, *, wait_for_start: bool) -> Result:
        """Calls a tool. One that was asleep is always waited for.

        Without `wait_for_start` the call has another source to go to, so it does not wait for a server that is down,
        nor for more than a few seconds of the start that a server makes along with the hub.
        """

    @abstractmethod
    async def close(self, *, drain: bool = False) -> None: ...
