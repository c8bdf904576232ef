"""All the servers of one hub."""

import asyncio
from collections.abc import Mapping

from requisite_hub._runtime import plugins, portal
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.variables import names_in
from requisite_hub.core.context import CallContext
from requisite_hub.errors import Unavailable
from requisite_hub.upstream.builtin import BuiltinServer
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.upstream.server import Server

_LIVE = {
    "prefix",
    "timeout",
    "start_timeout",
    "lazy",
    "idle",
    "allow",
    "deny",
    "read_only",
    "mutating",
    "dangerous",
    "pin",
    "required",
    "hosts",
    "always_load",
    "overrides",
}
"""Settings that a running server can take without a restart."""


class Pool:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.servers: dict[str, Server] = {}
        self._identities: dict[str, object] = {}
        self._unlisted: dict[str, Server] = {}
        self._retiring: set[asyncio.Task[None]] = set()
        self._started = False
        environment.make_room = self._make_room

    def configure(self, wanted: Mapping[str, ServerSettings]) -> None:
        """Make the servers match `wanted`. Only changed ones restart, and calls in flight finish first."""
        before, self.servers = self.servers, {}
        variables = self.environment.config.variables
        for name, settings in wanted.items():
            if settings.disabled:
                continue
            written = settings.model_dump(exclude=_LIVE)
            identity = written, {variable: variables.get(variable) for variable in names_in(written)}
            if name in before and self._identities[name] == identity and not settings.builtin:
                self.servers[name] = before.pop(name)
                self.servers[name].configure(settings)
            else:
                kind = BuiltinServer if settings.builtin else ExternalServer
                self.servers[name], self._identities[name] = kind(name, settings, self.environment), identity
        self._unlisted = {}
        if self._started:
            for name, server in before.items():
                if isinstance(server, ExternalServer) and isinstance(heir := self.servers.get(name), ExternalServer):
                    heir.succeed(server)
                task = portal.spawn(server.close(drain=True))
                self._retiring.add(task)
                task.add_done_callback(self._retiring.discard)
            self.start()
        self.environment.changed("tools")

    def renew(self) -> None:
        """Have the next `configure` replace every server."""
        self._identities = dict.fromkeys(self._identities)

    def builtin(self, name: str) -> Server | None:
        """The built-in of this name with its default options, for a capability that nothing else serves."""
        if name not in self._unlisted and name in plugins.registered("servers"):
            self._unlisted[name] = BuiltinServer(name, ServerSettings(builtin=name), self.environment)
        return self._unlisted.get(name)

    def start(self) -> None:
        self._started = True
        for server in self.servers.values():
            server.start(CallContext())

    @property
    def external(self) -> list[ExternalServer]:
        return [server for server in self.servers.values() if isinstance(server, ExternalServer)]

    def forget(self, session: object) -> None:
        for server in self.external:
            server.forget(session)

    def _make_room(self) -> None:
        limit = self.environment.config.settings.limits.connections
        links = [link for server in self.external for link in server.links.values() if not link.is_main]
        running = [link for link in links if link.instance.state in ("starting", "ready")]
        if len(running) <= limit:
            return
        idle = [
            link.instance
            for link in running
            if link.instance.connection and not (link.instance.calls or link.subscriptions)
        ]
        if not idle:
            raise Unavailable(f"all {limit} connections to servers are busy. Try again, or raise limits.connections.")
        min(idle, key=lambda instance: instance.used_at).stop()

    async def close(self) -> None:
        self._started = False
        servers, self.servers = self.servers, {}
        await asyncio.gather(portal.stop(*self._retiring), *(server.close() for server in servers.values()))
