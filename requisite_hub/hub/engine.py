"""Everything inside a hub, wired together. It lives on the hub's loop."""

import asyncio
from typing import Any, TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.seal import Seal
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.events import Events
from requisite_hub.core.profiles import EVERYTHING, NOTHING, Profile
from requisite_hub.core.tools import Tool, Toolset
from requisite_hub.errors import ConfigError
from requisite_hub.hub.access import Access
from requisite_hub.hub.parts import PARTS
from requisite_hub.namespace.namespace import Namespace
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.guard import Guard
from requisite_hub.runs.runner import HubRunner
from requisite_hub.serving.changes import Changes
from requisite_hub.serving.dispatch import Dispatcher
from requisite_hub.serving.handshake import Handshake
from requisite_hub.serving.offerings import Offerings
from requisite_hub.serving.tasks import Tasks
from requisite_hub.serving.tools import LocalClient, ToolMethods
from requisite_hub.store.database import Database
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.pool import Pool

T = TypeVar("T")


class Engine:
    def __init__(self, config: Config) -> None:
        self.config, self.events = config, Events()
        self.environment = Environment(config, self.events, self.changed)
        self.pool = Pool(self.environment)
        self.namespace = Namespace(self.pool)
        self.approvals = Approvals(self.events)
        self.guard = Guard(self.namespace, self.approvals)
        self.dispatcher = Dispatcher(self.profile_of, Seal(self.environment.secret))
        self.profiles: dict[str, Profile] = {}
        self.default_profile: str | None = None
        self.added_servers: dict[str, ServerSettings] = {}
        self.problems: dict[str, str] = {}
        """What `hub_status` reports besides servers, by what it concerns."""
        self._tools: dict[str, dict[str, Tool]] = {}
        self._services: dict[type[Any], Any] = {}
        self._starting: asyncio.Task[None] | None = None

        self.parts = [kind(self) for kind in PARTS]
        self.toolset: Toolset = self.guard
        for part in self.parts:
            self.toolset = part.wrap(self.toolset)
        self.tool_methods = ToolMethods(self.dispatcher, self.toolset, self.guard)
        self.changes = Changes(self.dispatcher, self.tool_methods)
        self.tasks = Tasks(self.dispatcher, self.guard, self.tool_methods)
        Offerings(self.dispatcher, self.guard, self.changes, self.tool_methods)
        Handshake(self.dispatcher, self.guard, self.changes.add)
        self.dispatcher.on_session_end.append(self.pool.forget)
        self.runner = HubRunner(self, LocalClient(self.dispatcher, self.toolset, self.start))
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Take a config. If a part refuses it, the one before stays in force."""
        before = self.config
        try:
            self._configure_parts(config)
        except ConfigError:
            if before is not config:
                self._configure_parts(before)
            raise
        self.environment.config = config
        self.profiles = {name: settings.build(name) for name, settings in config.settings.profiles.items()}
        self.dispatcher.limits = config.settings.limits
        self.approvals.timeout = config.settings.limits.question_timeout
        self.namespace.declarations.capabilities = config.settings.capabilities
        self.configure_servers()

    def _configure_parts(self, config: Config) -> None:
        if self._services:
            portal.spawn(_close_databases(self._services))
        self.config, self._services = config, {}
        for part in self.parts:
            part.configure(config)

    def configure_servers(self) -> None:
        self.pool.configure({**self.config.settings.servers, **self.added_servers})

    def part(self, kind: type[T]) -> T:
        return next(part for part in self.parts if isinstance(part, kind))

    @property
    def access(self) -> Access:
        return self.part(Access)

    def service(self, kind: type[T]) -> T:
        """A part, or else the one `kind(config)` for the config in force."""
        if kind not in self._services:
            self._services[kind] = self.part(kind) if kind in PARTS else kind(self.config)  # type: ignore[call-arg]
        return self._services[kind]  # type: ignore[no-any-return]

    def publish(self, owner: str, tools: dict[str, Tool]) -> None:
        """Replace all the tools of one owner. Those added from Python win over the config's."""
        self._tools[owner] = tools
        owners = sorted(self._tools, key=lambda name: name == "python")
        self.namespace.declarations.tools = {name: tool for key in owners for name, tool in self._tools[key].items()}
        self.changed("tools")

    def changed(self, kind: str) -> None:
        if kind == "tools":
            self.namespace.invalidate()
        if hasattr(self, "changes"):
            self.changes.changed(kind)

    def profile_of(self, caller: Caller) -> Profile:
        """A profile that has gone from the config allows nothing."""
        name = caller.profile or self.default_profile
        return EVERYTHING if name is None else self.profiles.get(name, NOTHING)

    def context(self, caller: Caller) -> CallContext:
        return CallContext(caller, self.profile_of(caller))

    @property
    def started(self) -> bool:
        return self._starting is not None

    def begin(self) -> "asyncio.Task[None]":
        """Start the servers now, and the parts in the background."""
        if self._starting is None:
            self.pool.start()
            self._starting = portal.spawn(self._start_parts())
        return self._starting

    async def _start_parts(self) -> None:
        for part in self.parts:
            await part.start()

    async def start(self) -> None:
        starting = self.begin()
        if not starting.done() and starting is not asyncio.current_task():
            await asyncio.shield(starting)

    async def close(self) -> None:
        if self._starting is None:
            return
        await portal.stop(self._starting)
        try:
            self.dispatcher.end_streams()
            self.dispatcher.input_required.close()
            for part in reversed(self.parts):
                await part.stop()
        finally:
            await self.pool.close()
            await _close_databases(self._services)
            self._starting = None
            self.configure_servers()  # Fresh and unstarted, in case the hub is used again.


async def _close_databases(services: dict[type[Any], Any]) -> None:
    """Work that is under way keeps its connection until it is done."""
    for database in [service for service in services.values() if isinstance(service, Database)]:
        await database.close()
