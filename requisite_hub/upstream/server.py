"""What the namespace needs from a server, be it a process, a URL or a built-in."""

from abc import ABC, abstractmethod
from typing import Literal

from requisite_hub._runtime.codec import Json
from requisite_hub.config.servers import ServerSettings
from requisite_hub.core.context import CallContext
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Permission
from requisite_hub.upstream.catalog import Catalog
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.logs import ServerLog

State = Literal["stopped", "starting", "ready", "down"]


class Server(ABC):
    personal = False
    """Whether each caller reaches it with their own credentials or folder, and so may see other tools."""
    varies = False
    """Whether the connections of different callers or sessions have listed different tools."""

    def __init__(self, name: str, settings: ServerSettings, environment: Environment) -> None:
        self.name, self.environment = name, environment
        self.log = ServerLog(environment.config.state, name)
        self.configure(settings)

    def configure(self, settings: ServerSettings) -> None:
        """Take settings that need no restart."""
        self.settings = settings
        self._allow = None if settings.allow is None else Patterns(settings.allow)
        self._deny = Patterns(settings.deny)
        # Where patterns overlap, the stricter level wins.
        self._levels = [(level, Patterns(getattr(settings, level.value))) for level in reversed(Permission)]

    def permits(self, name: str) -> bool:
        """Patterns may give a tool's own name, or put the server's before it."""
        names = name, f"{self.name}.{name}", f"{self.name}_{name}"
        return (self._allow is None or self._allow.match(*names)) and not self._deny.match(*names)

    def denies(self, name: str) -> bool:
        return self._deny.match(name)

    def withheld(self, context: CallContext) -> dict[str, str]:
        """The tools that a pin holds back, each with its diff."""
        return {}

    def tools(self, context: CallContext) -> dict[str, Json] | None:
        """The permitted tools by name, with annotations corrected. None if the catalog is not known yet."""
        if (catalog := self.catalog(context)) is None:
            return None
        withheld = self.withheld(context)
        shown = (tool for tool in catalog.tools if tool["name"] not in withheld and self.permits(tool["name"]))
        return {tool["name"]: self._corrected(tool) for tool in shown}

    def _corrected(self, tool: Json) -> Json:
        for level, patterns in self._levels:
            if patterns and patterns.match(tool["name"], f"{self.name}_{tool['name']}"):
                return {**tool, "annotations": {**(tool.get("annotations") or {}), **level.annotations}}
        return tool

    @property
    def timeout(self) -> float:
        return self.settings.timeout or self.environment.config.settings.limits.timeout

    def holds_credentials_of(self, context: CallContext) -> bool:
        """Whether this caller's calls go out under their own credentials."""
        return False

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
    async def call(self, tool: Json, arguments: Json, context: CallContext, *, wait_for_start: bool) -> Result:
        """An impatient call has another source to go to, and so does not wait for a server that is down."""

    @abstractmethod
    async def close(self, *, drain: bool = False) -> None: ...
