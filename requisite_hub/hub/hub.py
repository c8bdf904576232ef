"""The hub, as Python code uses it."""

import atexit
import contextlib
import itertools
import os
import weakref
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from requisite_hub._runtime import portal
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.settings import name_fault
from requisite_hub.core.context import LOCAL, Approval, Caller
from requisite_hub.core.runs import Runnable
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.hub import access, modules, serve
from requisite_hub.hub.engine import HubEngine
from requisite_hub.hub.handles import CallerView

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from requisite_hub.models.templates import PromptRegistry

T = TypeVar("T")
_engines: weakref.WeakSet[HubEngine] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for engine in [engine for engine in _engines if engine.started]:
        portal.run(engine.close())


class Hub(CallerView):
    """Many servers and tools as one namespace. It starts on first use, and stops at `close()` or exit."""

    def __init__(
        self,
        config: Config | None = None,
        *,
        profile: str | None = None,
        approve: Callable[[Approval], Any] | None = None,
    ) -> None:
        """`approve` is asked about calls that need a person's yes. It returns True, False or "run"."""
        config = config or Config.empty()
        self.engine = engine = portal.apply(
            lambda: HubEngine(config, profile=profile, approve=approve, set_up=self._set_up)
        )
        _engines.add(engine)
        super().__init__(engine, LOCAL)
        self.events = engine.events
        self._added: dict[str, Tool] = {}
        self._known_profile(profile)
        self._modules: set[str] = set()
        self._set_up(config)

    def _set_up(self, config: Config) -> None:
        for module in config.settings.modules:
            if module not in self._modules:
                modules.set_up(self, config, module)
                self._modules.add(module)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        return cls(Config.load(path), **options)

    @classmethod
    def connect(
        cls, url: str, *, token: str | None = None, headers: Mapping[str, str] | None = None, **options: Any
    ) -> Self:
        """A hub whose namespace is that of the hub at `url`."""
        hub = cls(**options)
        hub.engine.namespace.declarations.own.clear()  # Those of the other hub take their place.
        sent = {**(headers or {}), **({"Authorization": f"Bearer {token}"} if token else {})}
        timeout = hub.engine.config.settings.limits.run_timeout
        hub.add_server("hub", url=url, type="http", headers=sent, prefix=False, timeout=timeout)
        CallerView.__init__(hub, hub.engine, LOCAL, remote=True)
        return hub

    def _known_profile(self, name: str | None) -> str | None:
        if name is not None and name not in self.engine.callers.profiles:
            hint = did_you_mean(name, self.engine.callers.profiles) or " Declare it under profiles."
            raise ConfigError(f"There is no profile '{name}'.{hint}")
        return name

    @property
    def templates(self) -> "PromptRegistry":
        """The prompt templates of the config and of `add`, by name."""
        return portal.apply(self.engine.templates.registry)

    def as_caller(
        self, caller: str, *, profile: str | None = None, secrets: Mapping[str, str] | None = None
    ) -> CallerView:
        """The hub as one of your application's users sees it, with connections, memory and runs of their own."""
        return CallerView(self.engine, Caller(caller, self._known_profile(profile), secrets or {}), remote=self._remote)

    def add_server(self, name: str, **settings: Any) -> None:
        """Takes the keys of an entry under `mcpServers`. Adding a name again replaces the server."""
        checked = ServerSettings.from_python(f"Server '{name}'", settings)

        def add() -> None:
            self.engine.added_servers[name] = checked
            self.engine.configure_servers()

        portal.apply(add)

    def add(self, thing: T) -> T:
        """Publish an agent, a workflow or a function under its own name. Adding a name again replaces it."""
        if portal.apply(lambda: self.engine.adopt(thing)):
            return thing
        if isinstance(thing, Runnable):
            tools = [portal.apply(lambda: self.engine.runner.as_tool(thing))]
            thing.binding = self.binding
        else:
            from requisite_hub.tools.functions import as_tools

            tools = as_tools(thing)
        for tool in tools:
            _check_name(tool.name)

        def add() -> None:
            self._added |= {tool.name: tool for tool in tools}
            self.engine.local.publish("python", self._added)

        portal.apply(add)
        return thing

    def provides(
        self,
        capability: str,
        *,
        priority: int = 0,
        available: Callable[[], object] | None = None,
        permission: Permission | None = None,
        timeout: float | None = None,
    ) -> Callable[[T], T]:
        """Make the decorated function a source of a capability. `available` is asked before each call."""
        from requisite_hub.tools.functions import FunctionTool, as_tool

        _check_name(capability)
        given: dict[str, Any] = {"available": available, "permission": permission, "timeout": timeout}
        options = {key: value for key, value in given.items() if value is not None}

        def decorate(function: Any) -> Any:
            tool = self.engine.runner.as_tool(function) if isinstance(function, Runnable) else as_tool(function)
            if options and not isinstance(tool, FunctionTool):
                raise ConfigError(f"{', '.join(options)} can be set for a function only, and '{tool.name}' is none.")
            source = tool.changed(**options) if options and isinstance(tool, FunctionTool) else tool

            def add() -> None:
                sources = self.engine.namespace.declarations.provided.setdefault(capability, {})
                labels = (source.name + (f"#{number}" if number > 1 else "") for number in itertools.count(1))
                label = next(label for label in labels if label not in sources or _redefines(source, sources[label][0]))
                sources[label] = source, priority
                self.engine.changed("tools")

            portal.apply(add)
            return function

        return decorate

    def serve(self, *, http: bool = False, host: str = "127.0.0.1", port: int = 8000, **options: Any) -> None:
        """Serve on stdio, or over HTTP at /mcp, until the host leaves or the process is told to stop."""
        if http:
            serve.serve_http(self.engine, host, port, **options)
        else:
            serve.serve_stdio(self.engine)

    def asgi(
        self,
        *,
        identify: Callable[..., Any] | None = None,
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
    ) -> "ASGIApp":
        """An application to mount, which serves /mcp.

        `identify` takes each request and returns a `Caller`, a caller's id, or None to turn it away.
        """
        identified = access.from_application(identify) if identify else None
        return portal.apply(lambda: serve.application(self.engine, identified, allowed_hosts, allowed_origins))

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        async with self:
            yield

    async def aclose(self) -> None:
        await portal.hop(self.engine.close())

    def close(self) -> None:
        portal.run(self.aclose())

    async def __aenter__(self) -> Self:
        await portal.hop(self.engine.start())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        return portal.run(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        self.close()


def _check_name(name: str) -> None:
    if fault := name_fault(name):
        raise ConfigError(fault[0].upper() + fault[1:])


def _redefines(new: Tool, old: Tool) -> bool:
    """Whether this is a notebook's cell run again, rather than another source that happens to share a name."""
    first, second = (getattr(tool, "function", tool) for tool in (new, old))
    if first == second or not hasattr(new, "function"):
        return True
    place = [(getattr(f, "__module__", None), getattr(f, "__qualname__", "<")) for f in (first, second)]
    return place[0] == place[1] and "<" not in place[0][1] and not hasattr(first, "__self__")
