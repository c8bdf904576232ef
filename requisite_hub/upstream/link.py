"""One caller's or session's way to an external server: its connection, and the lists and subscriptions of that."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from requisite_hub._runtime import meter, portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.config.variables import Unset
from requisite_hub.core.context import Caller, Host
from requisite_hub.errors import HubError, Unavailable
from requisite_hub.upstream.address import Address
from requisite_hub.upstream.capacity import Capacity, Slot
from requisite_hub.upstream.catalog import Catalog, Catalogs, SavedCatalog
from requisite_hub.upstream.connection import ACKNOWLEDGED, Connection
from requisite_hub.upstream.instance import GRACE, Instance
from requisite_hub.upstream.listing import KINDS
from requisite_hub.upstream.lists import Lists
from requisite_hub.upstream.opening import Opener
from requisite_hub.upstream.questions import Questions
from requisite_hub.upstream.server import Server, State
from requisite_hub.upstream.subscriptions import Subscriptions
from requisite_hub.upstream.tasks import OldTasks
from requisite_hub.upstream.transport import SignInNeeded, Transport
from requisite_hub.wire import protocol

CALLER_IDLE = 900
"""Seconds after which one caller's own connection stops, unless the server sets `idle`."""
_LIST_CHANGES = {f"notifications/{name}/list_changed": name for name in ("tools", "prompts", "resources")}


@dataclass
class Common:
    """What all the links to one server share."""

    server: Server
    capacity: Capacity
    catalogs: Catalogs
    review: Callable[[Catalog], Awaitable[None]]
    stopped: Callable[["Link"], None]
    has_sessions: bool | None = None
    """Whether the server keeps anything for a connection, once that is known."""


class Link:
    def __init__(
        self, common: Common, key: object, caller: Caller, session: Host | None, supervisor: "Link | None"
    ) -> None:
        """Until it has connected, it goes by its supervisor's catalog. One with no supervisor saves its own."""
        self._common = common
        self._server = server = common.server
        self.key = key
        self.caller = caller
        self.session = session
        self.sole_host = session or server.environment.sole_host
        self.supervisor = supervisor or self
        self.is_main = False
        """The main link is that of the hub's own user. It is always there, and counts against no limit."""
        self.stays = False
        """Whether it stays connected while it is not used, as for a session that is still open."""
        self.instance = Instance(self, remote=server.settings.is_remote)
        self.subscriptions = Subscriptions()
        self.sign_ins: set[asyncio.Task[None]] = set()
        self.needs_sign_in = False
        self.was_called = False
        self.address: Address | None = None
        self.unset: str | None = None
        self._saved: SavedCatalog | None = None
        try:
            self.address = Address(server.name, server.settings, caller, server.environment, self.missed_notices)
        except Unset as error:
            self.unset = str(error)
        else:
            self._opener = Opener(server, self.address, wrap=self._wrap, prepare=self._prepare)
            self._saved = None if supervisor else SavedCatalog(self.address.key)
        self.lists = Lists(
            server,
            common.catalogs,
            self._saved,
            connected=lambda: self.connected(wait_for_start=False),
            review=common.review,
            changed=self._tools_changed,
        )
        self.has_stalled = bool(self._saved and self.lists.catalog is None and self._saved.has_stalled)
        """Whether an earlier hub waited in vain for this server's first start."""
        self._slot = Slot(server.name, caller, self.instance, self._can_give_way)

    @property
    def catalog(self) -> Catalog | None:
        return self.lists.catalog or self.supervisor.lists.catalog

    @property
    def is_in_use(self) -> bool:
        return bool(self.instance.calls or self.subscriptions or self.sign_ins)

    def _can_give_way(self) -> bool:
        return self.instance.state != "starting" and not self.is_in_use

    def start(self, *, was_asleep: bool) -> None:
        """Raises `Unavailable` if it cannot, or if the hub has no room for another connection."""
        if self.unset:
            raise Unavailable(self.unset)
        if self.instance.state == "stopped":
            if not self.is_main:
                self._common.capacity.occupy(self._slot)
                if not self._server.settings.is_remote:
                    meter.count_outside(meter.MOST)  # Hardly a server starts in less.
            self.instance.start(was_asleep=was_asleep)

    async def connected(self, *, wait_for_start: bool = True) -> Connection:
        """Wakes the server if it is asleep. Raises `Unavailable`."""
        # What the supervisor has met with tells a caller in a hurry whether a start of its own is worth waiting for.
        foreseen = self.supervisor.instance
        if self.instance.state == "stopped" and foreseen.state == "down" and not wait_for_start:
            raise Unavailable(foreseen.problem)
        self.start(was_asleep=foreseen.state != "starting")
        return await self.instance.connected(wait_for_start=wait_for_start)

    async def reconnected(self) -> Connection:
        return await self.connected()

    async def try_start(self) -> None:
        """Starts it, and waits for the verdict of every way of starting that is tried."""
        with contextlib.suppress(Unavailable):
            self.start(was_asleep=True)
            await self.instance.settled()
            if self.instance.state == "down" and self._opener.will_try_otherwise:
                await self.instance.settled()

    def idle_seconds(self) -> float | None:
        if self.subscriptions:
            return None
        if self.is_main or (self.stays and self.instance.connection):
            return self._server.settings.idle
        return self._server.settings.idle or CALLER_IDLE

    async def connect(self) -> Connection:
        # A server meets a sole host in that host's era, as it would with no hub.
        if self.sole_host:
            old_first = not self.sole_host.modern
        else:
            old_first = self.catalog is not None and self.catalog.version not in protocol.NEW_VERSIONS
        stall = None
        if self._saved and self.catalog is None:
            stall = asyncio.get_running_loop().call_later(GRACE, self._saved.note_stall)
        try:
            connection = await self._opener.open(old_first=old_first)
        except Unavailable as error:
            self.note_sign_in(needed=isinstance(error, SignInNeeded))
            raise
        finally:
            if stall:
                stall.cancel()
        self.note_sign_in(needed=False)
        return connection

    def _wrap(self, transport: Transport) -> Connection:
        server = self._server
        tasks = OldTasks(server.name, server.environment.secret)
        roots = self.address.roots if self.address else None
        questions = Questions(server.name, self.sole_host, roots, tasks, is_on_stdio=self.session is None)
        return Connection(transport, questions, server.log, self)

    async def _prepare(self, connection: Connection) -> None:
        if self.session is None or self._common.has_sessions is None:
            self._common.has_sessions = connection.transport.has_session
        await self.lists.take_stock(connection)
        await self.subscriptions.resume(connection)
        self.lists.renew_others(connection)

    def note_sign_in(self, *, needed: bool) -> None:
        if needed != self.needs_sign_in:
            self.needs_sign_in = needed
            self._server.environment.changed("tools")

    @property
    def is_personal(self) -> bool:
        return self._server.personal

    async def look_for_sign_in(self, seconds: float) -> None:
        """Connects now if the caller has signed in meanwhile, at whichever replica."""
        with contextlib.suppress(HubError, TimeoutError):
            async with asyncio.timeout(seconds):
                if self.address and self.address.credentials and await self.address.credentials.account.has_tokens():
                    await self.connected()

    def _tools_changed(self, before: Catalog | None) -> None:
        if before is None and self.supervisor is not self:
            before = self.supervisor.lists.catalog
        now = self.lists.catalog
        environment = self._server.environment
        if before and now and before.tools is now.tools and before.instructions == now.instructions:
            if self.supervisor is self and before.hubs != now.hubs:
                environment.changed("tools")
        else:
            self._server.varies |= self.supervisor is not self
            environment.changed("tools")
        # Hosts that listed before the server had ever offered these have yet to hear of them.
        for name in ("prompts", "resources"):
            if now and name in now.capabilities and not (before and name in before.capabilities):
                environment.changed(name)

    def is_stale(self, kind: str, connection: Connection, *, for_new_session: bool = False) -> bool:
        is_announced = self.subscriptions.announces(KINDS[kind].capability, connection)
        return self.lists.is_stale(kind, is_announced=is_announced, is_urgent=for_new_session and not is_announced)

    def has_stale_tools(self, *, for_new_session: bool) -> bool:
        connection = self.instance.connection
        if connection is None or self.instance.is_held:
            return False
        return self.is_stale("tools", connection, for_new_session=for_new_session)

    async def renew_tools(self, seconds: float) -> None:
        if connection := self.instance.connection:
            await self.lists.renewed("tools", seconds, connection)

    def notice(self, method: str, params: Json) -> None:
        if method == "notifications/resources/updated":
            self.subscriptions.updated(params)
        elif method == ACKNOWLEDGED:
            self.subscriptions.acknowledged(params)
        elif capability := _LIST_CHANGES.get(method):
            self._outdate(capability)
            if capability != "tools":  # These are fetched when a host next lists them.
                self._server.environment.changed(capability)

    def missed_notices(self) -> None:
        for capability in _LIST_CHANGES.values():
            self._outdate(capability)
        if connection := self.instance.connection:
            self.lists.renew_others(connection)

    def _outdate(self, capability: str) -> None:
        for kind, about in KINDS.items():
            if about.capability == capability:
                self.lists.outdate(kind)
        if capability == "tools" and (connection := self.instance.connection):
            self.lists.renew("tools", connection)

    def announce_roots(self) -> None:
        if (connection := self.instance.connection) and not connection.modern:
            connection.notify("notifications/roots/list_changed")

    def state_changed(self, state: State, problem: str | None) -> None:
        server = self._server
        problem = problem and str(problem)
        server.log.note(f"{state}: {problem}" if problem else state)
        if state == "down":
            log.warning("Server %s is down: %s", server.name, problem)
        elif state == "ready" and self.lists.is_outdated("tools"):  # It announced a change right behind its list.
            self._outdate("tools")
        server.environment.events.emit(
            "server", server=server.name, caller=self.caller.id, state=state, problem=problem
        )
        if state == "stopped":
            self._common.capacity.vacate(self._slot)
            self._common.stopped(self)

    def restarted(self) -> None:
        self._server.restarts += 1

    async def close(self, *, drain: bool = False) -> None:
        try:
            await self.instance.close(drain=drain)
        finally:
            self.unset = self.unset or "it has been removed or changed"
            await portal.stop(*self.sign_ins)
            await self.lists.close()
