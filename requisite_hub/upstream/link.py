"""One caller's way to an outside server: its connection, and the catalog and subscriptions that go with it."""

import asyncio
import contextlib
import weakref
from dataclasses import replace
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.config.variables import Unset
from requisite_hub.core.context import Caller, Host
from requisite_hub.errors import HubError, ProtocolError, Unavailable
from requisite_hub.upstream import catalog as catalogs
from requisite_hub.upstream.address import Address
from requisite_hub.upstream.catalog import Catalog
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.handshake import greet
from requisite_hub.upstream.instance import Instance
from requisite_hub.upstream.questions import Questions
from requisite_hub.upstream.server import State
from requisite_hub.upstream.subscriptions import Subscriptions
from requisite_hub.upstream.transport import SignInNeeded
from requisite_hub.wire import protocol

if TYPE_CHECKING:
    from requisite_hub.upstream.external import ExternalServer

_CALLER_IDLE = 900
"""Seconds after which one caller's or session's own connection stops, unless the server sets `idle`."""
_LIST_CHANGES = {f"notifications/{kind}/list_changed": kind for kind in ("tools", "prompts", "resources")}


class Link:
    def __init__(self, server: "ExternalServer", caller: Caller, sole_host: Host | None, shared: "Link | None") -> None:
        """Until it has connected, it goes by the catalog of `shared`. Without that, by the one that it has saved."""
        self._server, self.caller, self.sole_host = server, caller, sole_host
        self._supervisor = shared or self
        self.instance = Instance(self, self._announce, remote=bool(server.settings.url))
        self.subscriptions = Subscriptions()
        self.address: Address | None = None
        self.unset: str | None = None
        self._catalog: Catalog | None = None
        self._old_first = False
        self._tools_stale = False
        self._refreshing: asyncio.Task[None] | None = None
        self.is_main = False
        self.fresh: set[str] = set()
        """The kinds of list that have been fetched since the server last said that one had changed."""
        self.needs_sign_in = False
        self.starts_seen: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        """For each host's session, which of the instance's connections last answered it."""
        try:
            self.address = Address(server.name, server.settings, caller, server.environment)
        except Unset as error:
            self.unset = str(error)
        else:
            self._catalog = None if shared else catalogs.load(self.address.key)

    @property
    def catalog(self) -> Catalog | None:
        return self._catalog or self._supervisor._catalog

    def idle_seconds(self) -> float | None:
        if self.subscriptions:
            return None
        return self._server.settings.idle or (None if self.is_main else _CALLER_IDLE)

    async def connect(self) -> Connection:
        if self.address is None:
            raise Unavailable(self.unset)
        self._server.environment.make_room()
        seconds = self._server.settings.start_timeout
        try:
            async with asyncio.timeout(seconds):
                return await self._open(self.address)
        except TimeoutError:
            raise Unavailable(
                f"it did not start within {seconds:g} s. If it needs longer, raise its start_timeout."
            ) from None

    async def _open(self, address: Address) -> Connection:
        refusal: HubError | None = None
        known = self.catalog.version if self.catalog else None
        # A server meets the sole host in that host's era, as it would with no hub.
        old_first = self._old_first or (not self.sole_host.modern if self.sole_host else known in protocol.OLD_VERSIONS)
        for transport in address.transports(self._server.log):
            connection = Connection(transport, Questions(self.sole_host, address.roots), self._server.log, self._notice)
            try:
                await transport.open()
                await greet(connection, self._server.settings.protocol, old_first=old_first)
                await self._take_stock(connection)
                await self.subscriptions.resume(connection)
                self.fresh = set()
                self._note_sign_in(False)
                return connection
            except BaseException as error:
                # Some old servers die of a greeting that they do not know.
                self._old_first = connection.ending.done() and not transport.has_exchanges
                await asyncio.shield(portal.spawn(connection.close()))
                if not isinstance(error, HubError):
                    raise
                refusal = refusal or error
                self._note_sign_in(isinstance(error, SignInNeeded))
                if getattr(error, "status", None) not in (400, 404, 405):
                    break
        raise Unavailable(str(refusal)) from refusal

    def _note_sign_in(self, needed: bool) -> None:
        if needed != self.needs_sign_in:
            self.needs_sign_in = needed
            self._server.environment.changed("tools")

    async def _take_stock(self, connection: Connection) -> None:
        instructions = connection.greeting.get("instructions")
        stock = Catalog(
            self._catalog.lists if self._catalog else {},
            instructions if isinstance(instructions, str) else None,
            connection.greeting.get("capabilities") or {},
            connection.transport.version,
        )
        await self.refresh(connection, "tools", stock)

    async def refresh(self, connection: Connection, kind: str, base: Catalog | None = None) -> None:
        """Fetch one list again, and tell the hub if it has changed."""
        environment = self._server.environment
        most = environment.config.settings.limits.tools_per_server if kind == "tools" else 1_000_000
        try:
            items, hubs = await catalogs.fetch(connection, kind, most, self._server.log)
        except ProtocolError as error:
            if error.code != protocol.METHOD_NOT_FOUND:
                raise
            items, hubs = [], []
        if environment.hub_id in hubs:
            self._catalog = None
            environment.changed("tools")
            connection.ended("it is this hub, or leads back to it. Remove it from one of the configs to end the loop.")
            raise Unavailable(connection.ending.result())
        base = base or self._catalog or Catalog({})
        self._keep(replace(base, lists={**base.lists, kind: items}, hubs=hubs if kind == "tools" else base.hubs))

    def _keep(self, catalog: Catalog) -> None:
        before, server = self.catalog, self._server
        if self._catalog == catalog or self.address is None:
            return
        self._catalog = catalog
        if self._supervisor is self:
            catalogs.save(self.address.key, catalog)
        if before is None or replace(before, lists={"tools": before.tools}) != replace(
            catalog, lists={"tools": catalog.tools}
        ):
            server.varies = server.varies or self._supervisor is not self
            server.review(catalog)
            server.environment.changed("tools")
        # Hosts that listed before this server had ever started have yet to hear of these.
        for kind in ("prompts", "resources") if before is None else ():
            if kind in catalog.capabilities:
                server.environment.changed(kind)

    def listed(self, kind: str) -> list[Json] | None:
        """Never another caller's: what a server lists may depend on what was done in its session."""
        return self._catalog.lists.get(kind) if self._catalog else None

    def _notice(self, method: str, params: Json) -> None:
        if method == "notifications/resources/updated":
            self.subscriptions.updated(params)
        elif (kind := _LIST_CHANGES.get(method)) == "tools":
            self._tools_stale = True
            if self._refreshing is None or self._refreshing.done():
                self._refreshing = portal.spawn(self._refresh_tools())
        elif kind:
            self.fresh = set()
            self._server.environment.changed(kind)  # These are fetched whenever a host lists them.

    async def _refresh_tools(self) -> None:
        await self.instance.settled()
        while self._tools_stale and (connection := self.instance.connection):
            self._tools_stale = False
            with contextlib.suppress(HubError, TimeoutError):
                await asyncio.wait_for(self.refresh(connection, "tools"), self._server.timeout)
            await asyncio.sleep(0.05 if self._tools_stale else 0)  # A server may announce changes without end.

    def _announce(self, state: State, problem: str | None) -> None:
        name = self._server.name
        self._server.log.note(f"{state}: {problem}" if problem else state)
        if state == "down":
            log.warning("Server %s is down: %s", name, problem)
        self._server.environment.events.emit("server", server=name, caller=self.caller.id, state=state, problem=problem)

    async def close(self, *, drain: bool = False) -> None:
        await self.instance.close(drain=drain)
        await portal.stop(self._refreshing)
