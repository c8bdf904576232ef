"""All the servers of one hub."""

import asyncio
import shutil
import weakref
from collections.abc import Mapping
from time import monotonic

from requisite_hub._runtime import plugins, portal
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.variables import values_in
from requisite_hub.core.context import CallContext, Host
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.upstream.address import folder_of, sign_in_user
from requisite_hub.upstream.builtin import BuiltinServer
from requisite_hub.upstream.capacity import Capacity
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.upstream.server import Server
from requisite_hub.upstream.sign_in_record import has_records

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
_LIST_WAIT = 1.0
"""Seconds that a host's list waits for servers' lists to be renewed. What comes later is announced."""
_LIST_CHECK = 0.2


class Pool:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.servers: dict[str, Server] = {}
        self._capacity = Capacity(environment)
        self._identities: dict[str, object] = {}
        self._unlisted: dict[str, Server] = {}
        self._retiring: set[asyncio.Task[None]] = set()
        self._started = False
        self._sessions_met: weakref.WeakSet[Host] = weakref.WeakSet()
        self._last_lister: object = None
        self._last_listed_at = 0.0

    def configure(self, wanted: Mapping[str, ServerSettings]) -> None:
        """Make the servers match `wanted`. Only changed ones restart, and calls in flight finish first."""
        before, self.servers = self.servers, {}
        variables = self.environment.config.variables
        for name, settings in wanted.items():
            if settings.disabled:
                continue
            written = settings.model_dump(exclude=_LIVE)
            identity = written, values_in(written, variables)
            if name in before and self._identities[name] == identity and not settings.builtin:
                self.servers[name] = before.pop(name)
                self.servers[name].configure(settings)
            else:
                self.servers[name] = self._make(name, settings)
                self._identities[name] = identity
        self._capacity.configure(has_one_server=len(self.servers) == 1)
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

    def _make(self, name: str, settings: ServerSettings) -> Server:
        if settings.builtin:
            return BuiltinServer(name, settings, self.environment)
        return ExternalServer(name, settings, self.environment, self._capacity)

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

    async def refresh_lists(self, context: CallContext) -> None:
        """Renews the lists of tools that are past their time, before a caller is shown them. It wakes no server."""
        session = context.host.lasting_session
        lister = session or context.caller
        if lister is self._last_lister and monotonic() - self._last_listed_at < _LIST_CHECK:
            return  # An agent lists at every turn.
        self._last_lister = lister
        self._last_listed_at = monotonic()
        is_new = session is not None and session not in self._sessions_met
        if session:
            self._sessions_met.add(session)
        links = [server.links.lister(context) for server in self.external]
        if context.direct and (signed_out := [link for link in links if link.needs_sign_in and link.is_personal]):
            await asyncio.gather(*(link.look_for_sign_in(_LIST_WAIT) for link in signed_out))
        stale = [link for link in links if link.has_stale_tools(for_new_session=is_new)]
        if stale:
            await asyncio.gather(*(link.renew_tools(_LIST_WAIT if context.direct else 0) for link in stale))

    def restart(self, name: str) -> None:
        if name not in self.servers:
            raise ConfigError(f"There is no server '{name}'.{did_you_mean(name, self.servers)}")
        self.servers[name].restart()

    def roots_changed(self, session: Host) -> None:
        """Passes on the news of the host that started the hub. No other host's roots outlast a call."""
        if session is not self.environment.sole_host:
            return
        for server in self.external:
            if server.settings.roots is None:
                for link in server.links.values():
                    link.announce_roots()

    def forget(self, session: Host) -> None:
        """Lets go of what a host's session had, once it has ended."""
        if self._last_lister is session:
            self._last_lister = None
        for server in self.external:
            server.forget(session)

    async def erase(self, caller_id: str) -> None:
        """Ends a caller's connections, and deletes their sign-ins and their `${caller.dir}`."""
        await asyncio.gather(*(server.disconnect(caller_id) for server in self.external))
        config = self.environment.config
        user = sign_in_user(config, caller_id)
        if has_records(user) or any(server.signs_in_callers for server in self.external):
            from requisite_hub.upstream import oauth

            accounts = [account for server in self.external if (account := server.account_of(caller_id))]
            await oauth.erase(user, accounts, config, self.environment.secret())
        if (folder := folder_of(config, caller_id)).exists():
            await portal.in_thread(shutil.rmtree, folder)
        self.environment.changed("tools")

    async def close(self) -> None:
        self._started = False
        servers, self.servers = self.servers, {}
        await asyncio.gather(portal.stop(*self._retiring), *(server.close() for server in servers.values()))
