"""The hub, as Python code uses it."""

import atexit
import contextlib
import functools
import itertools
import os
import sys
import traceback
import weakref
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.settings import name_fault
from requisite_hub.config.variables import Unset
from requisite_hub.core.context import LOCAL, Approval, Caller
from requisite_hub.core.runs import Runnable
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.hub import access, modules, serve
from requisite_hub.hub.engine import HubEngine
from requisite_hub.hub.handles import CONNECTED, CallerView
from requisite_hub.runs.whereabouts import refuse_to_leave_behind_in_code

if TYPE_CHECKING:
    from starlette.types import ASGIApp

T = TypeVar("T")
_engines: weakref.WeakSet[HubEngine] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for engine in [engine for engine in _engines if engine.started]:
        portal.run(engine.close())


class HubOptions(TypedDict, total=False):
    """The keywords of `Hub`, which `from_file` and `connect` take too."""

    store: str | None
    """The database that keeps conversations and runs, as `sqlite:///FILE` or `postgresql://…`."""
    name: str | None
    """Tells this project's data from another's. Hubs with the same name and store share it."""
    profiles: Mapping[str, Mapping[str, Any]] | None
    """The rules for each kind of caller, as under `profiles` in a config."""
    deps: Any
    """What tools, nodes and hooks get as `context.deps`."""
    profile: str | None
    """The profile of the hub's own user."""
    approve: Callable[[Approval], Any] | None
    """A function that is asked about calls which need approval."""


class Hub(CallerView):
    """Many servers and tools as one namespace. It starts on first use, and stops at `close()` or exit."""

    def __init__(
        self,
        config: "str | os.PathLike[str] | Config | None" = None,
        *,
        store: str | None = None,
        name: str | None = None,
        profiles: Mapping[str, Mapping[str, Any]] | None = None,
        deps: Any = None,
        profile: str | None = None,
        approve: Callable[[Approval], Any] | None = None,
    ) -> None:
        """`config` is the path of a config file. `store`, `name` and `profiles` are its keys, and win over the file's.

        `deps` is whatever tools, nodes and hooks are to get as `context.deps`. `profile` narrows the hub's own user.
        `approve` is asked about calls that need a person's yes, and returns True, False, "run" or a `Decision`.
        """
        keys = {"store": store, "name": name, "profiles": profiles}
        loaded = _loaded(config, {key: value for key, value in keys.items() if value is not None})
        self.engine = engine = portal.apply(
            lambda: HubEngine(loaded, profile=profile, approve=approve, set_up=self._set_up, deps=deps)
        )
        if maker := _maker():
            with contextlib.suppress(Unset):  # Its first use says so.
                refuse_to_leave_behind_in_code(loaded, engine.seal, maker)
        _engines.add(engine)
        engine.shared.home.made_here.set(True)
        super().__init__(engine, None)
        self.events = engine.events
        """The stream of what happens in the hub."""
        self._added: dict[str, Tool] = {}
        self._known_profile(profile)
        self._modules: set[str] = set()
        self._set_up(loaded)

    def _set_up(self, config: Config) -> None:
        for module in config.settings.modules:
            if module not in self._modules:
                modules.set_up(self, config, module)
                self._modules.add(module)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Unpack[HubOptions]) -> Self:
        """Makes a hub from a config file, as `Hub(path)` does."""
        return cls(path, **options)

    @classmethod
    def connect(
        cls,
        url: str,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Unpack[HubOptions],
    ) -> Self:
        """Makes a hub whose tools, agents and workflows are those of the running hub at `url`."""
        hub = cls(**options)
        hub.engine.namespace.declarations.own.clear()  # Those of the other hub take their place.
        sent = {**(headers or {}), **({"Authorization": f"Bearer {token}"} if token else {})}
        timeout = hub.engine.config.settings.limits.run_timeout
        hub.add_server(CONNECTED, url=url, type="http", headers=sent, prefix=False, timeout=timeout)
        CallerView.__init__(hub, hub.engine, None, remote=True)
        return hub

    def _known_profile(self, name: str | None) -> str | None:
        if name is not None and name not in self.engine.callers.profiles:
            hint = did_you_mean(name, self.engine.callers.profiles) or " Declare it under profiles."
            raise ConfigError(f"There is no profile '{name}'.{hint}")
        return name

    def as_owner(self) -> CallerView:
        """Returns the hub as its own user sees it, also on a worker thread and inside another caller's call."""
        return CallerView(self.engine, LOCAL, remote=self._remote)

    def as_caller(
        self,
        caller: str,
        *,
        profile: str | None = None,
        attributes: Mapping[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> CallerView:
        """Returns the hub as one of your users sees it, with connections, conversations and runs of their own.

        `attributes` are facts about them, such as their tenant, which tools read as `context.caller.attributes`.
        """
        if caller == LOCAL.id:
            raise ConfigError(
                f"'{LOCAL.id}' is the id of the hub's own user, whose conversations and runs this caller would get. "
                "Put something before your users' ids, as in f'user:{name}'."
            )
        known = Caller(caller, self._known_profile(profile), secrets or {}, attributes=dict(attributes or {}))
        return CallerView(self.engine, known, remote=self._remote)

    def add_server(self, name: str, **settings: Any) -> None:
        """Adds a server, with the keys of an entry under `mcpServers`. Adding a name again replaces the server."""
        checked = ServerSettings.from_python(f"Server '{name}'", settings)

        def add() -> None:
            self.engine.added_servers[name] = checked
            self.engine.configure_servers()

        portal.apply(add)

    def add(self, thing: T) -> T:
        """Publishes an agent, workflow, function, skill or prompt, and returns it. It replaces any of its name."""
        if portal.apply(lambda: self.engine.adopt(thing)):
            return thing
        if isinstance(thing, Runnable):
            tools = [portal.apply(lambda: self.engine.runner.as_tool(thing))]
            thing.binding = self.binding
        else:
            from requisite_hub.tools.functions import as_tools

            tools = as_tools(thing)
            for tool in tools:
                portal.apply(functools.partial(self.engine.adopt, tool))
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
        retries: int | None = None,
    ) -> Callable[[T], T]:
        """Makes the decorated function a source of a capability. `available` is asked before each call."""
        from requisite_hub.tools.functions import FunctionTool, as_tool

        _check_name(capability)
        given: dict[str, Any] = {
            "available": available,
            "permission": permission,
            "timeout": timeout,
            "retries": retries,
        }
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

    def serve(
        self,
        *,
        http: bool = False,
        host: str = "127.0.0.1",
        port: int = 8000,
        tls_cert: str | None = None,
        tls_key: str | None = None,
        trusted_proxies: Sequence[str] = (),
    ) -> None:
        """Serves on stdio, or over HTTP at /mcp, until the host leaves or the process is told to stop."""
        if http:
            serve.serve_http(
                self.engine, host, port, tls_cert=tls_cert, tls_key=tls_key, trusted_proxies=trusted_proxies
            )
        else:
            serve.serve_stdio(self.engine)

    def asgi(
        self,
        *,
        identify: Callable[..., Any] | None = None,
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
    ) -> "ASGIApp":
        """Returns an application to mount, which serves /mcp.

        `identify` takes each request and returns a `Caller`, a caller's id, or None to turn it away.
        """
        identified = access.from_application(identify) if identify else None
        return portal.apply(lambda: serve.application(self.engine, identified, allowed_hosts, allowed_origins))

    @contextlib.asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Keeps the hub open for as long as an application runs, as in `FastAPI(lifespan=hub.lifespan)`.

        Meanwhile it takes up unfinished runs and fires schedules.
        """
        async with self:
            await portal.hop(self.engine.runner.runs.serve())
            yield

    async def aclose(self) -> None:
        """Does what `close` does, in async code."""
        await portal.hop(self.engine.close())
        self.engine.shared.home.close()

    def close(self) -> None:
        """Stops the hub's servers. The next use starts them again."""
        portal.run(self.aclose())

    async def __aenter__(self) -> Self:
        await portal.hop(self.engine.start())
        await portal.hop(self.engine.runner.runs.adopt_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __enter__(self) -> Self:
        portal.run(self.engine.start())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _maker() -> CodeType | None:
    """Returns the function or module that is making a hub, unless that is one of ours."""
    frame = next(frame for frame, _ in traceback.walk_stack(sys._getframe()) if frame.f_globals is not globals())
    return None if frame.f_globals.get("__name__", "").startswith("requisite_hub.") else frame.f_code


def _loaded(config: object, overrides: Json) -> Config:
    if config is None:
        return Config.empty(overrides=overrides)
    if isinstance(config, str | os.PathLike):
        if str(config).startswith(("http://", "https://")):
            raise ConfigError("To use a hub that is running, write Hub.connect(url).")
        return Config.load(config, overrides)
    if not isinstance(config, Config):
        raise ConfigError(
            f"Hub takes the path of a config file, not a {type(config).__name__}. Without one, give store=, name= "
            "and profiles=, and add servers with add_server."
        )
    if overrides:
        raise ConfigError(f"Give {', '.join(overrides)} beside the config's path, and not beside a loaded Config.")
    return config


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        raise ConfigError("Name the capability that it provides, as in @hub.provides('weather').")
    if fault := name_fault(name):
        raise ConfigError(fault[0].upper() + fault[1:])


def _redefines(new: Tool, old: Tool) -> bool:
    """Whether this is a notebook's cell run again, rather than another source that happens to share a name."""
    first, second = (getattr(tool, "function", tool) for tool in (new, old))
    if first == second or not hasattr(new, "function"):
        return True
    place = [(getattr(f, "__module__", None), getattr(f, "__qualname__", "<")) for f in (first, second)]
    return place[0] == place[1] and "<" not in place[0][1] and not hasattr(first, "__self__")
