"""Keeps one link's catalog current: by the server's notices, by its `ttlMs`, and failing those by age."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import HubError, Unavailable
from requisite_hub.upstream import listing
from requisite_hub.upstream.catalog import Catalog, Catalogs, SavedCatalog
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.listing import KINDS
from requisite_hub.upstream.problems import problem_of
from requisite_hub.upstream.server import Server
from requisite_hub.wire import protocol

ANNOUNCED_AGE = 300.0
"""Seconds for which a list holds where the server announces changes, in case it forgets one."""
UNANNOUNCED_AGE = 30.0
"""The same for tools where it cannot. Its other lists are fetched whenever a host asks for them."""
RECENT = 2.0
"""A list this young is not fetched again for a new session or an unknown name."""
_SHORTEST_TTL = 0.2
_SLOW = 3.0
_MOST_ITEMS = 1_000_000


@dataclass
class _Status:
    """How one list stands."""

    fetched_at: float = -math.inf
    ttl: float | None = None
    changes: int = 0
    """How often the server has said that it changed."""
    fetching: asyncio.Task[None] | None = None
    fetching_since: float = 0
    is_awaited: bool = False
    """A host is waiting for this fetch, and so need not be told of its outcome."""
    failure: str | None = None


class Lists:
    def __init__(
        self,
        server: Server,
        catalogs: Catalogs,
        saved: SavedCatalog | None,
        *,
        connected: Callable[[], Awaitable[Connection]],
        review: Callable[[Catalog], Awaitable[None]],
        changed: Callable[[Catalog | None], None],
    ) -> None:
        """`review` sees each list of tools before anyone else. `changed` then gets the one that it replaced."""
        self._server = server
        self._catalogs = catalogs
        self._saved = saved
        self._connected = connected
        self._review = review
        self._changed = changed
        self._statuses: dict[str, _Status] = {}
        loaded = saved.load() if saved else None
        self.catalog = loaded and catalogs.shared(loaded)
        self._on_disk = self.catalog

    def _status(self, kind: str) -> _Status:
        if kind not in self._statuses:
            self._statuses[kind] = _Status()
        return self._statuses[kind]

    def listed(self, kind: str) -> list[Json] | None:
        return self.catalog.lists.get(kind) if self.catalog else None

    async def take_stock(self, connection: Connection) -> None:
        """Fetches the tools of a new connection."""
        for status in self._statuses.values():
            status.fetched_at = -math.inf
        await self.fetch(connection, "tools")

    def renew_others(self, connection: Connection) -> None:
        """Fetches, in the background, the other lists that hosts have asked for on earlier connections."""
        for kind in KINDS:
            if kind != "tools" and (kind in self._statuses or self.listed(kind) is not None):
                self.renew(kind, connection)

    def is_stale(self, kind: str, *, is_announced: bool, is_urgent: bool = False) -> bool:
        status = self._status(kind)
        if status.ttl:
            longest = max(status.ttl, _SHORTEST_TTL)
        elif is_announced:  # Servers that rely on notices give a TTL of 0 too.
            longest = ANNOUNCED_AGE
        elif kind != "tools":
            longest = 0
        else:
            longest = UNANNOUNCED_AGE if status.ttl is None else 1
        if is_urgent:
            longest = min(longest, RECENT)
        return monotonic() - status.fetched_at > longest

    def is_outdated(self, kind: str) -> bool:
        return self._status(kind).fetched_at == -math.inf

    def outdate(self, kind: str) -> None:
        if status := self._statuses.get(kind):
            status.changes += 1
            status.fetched_at = -math.inf

    def renew(self, kind: str, connection: Connection | None) -> asyncio.Task[None]:
        """Fetches a list in the background, unless that is under way. With no connection, it wakes the server."""
        status = self._status(kind)
        if status.fetching is None or status.fetching.done():
            status.fetching = portal.spawn(self._renew(kind, status, connection))
            status.fetching_since = monotonic()
        return status.fetching

    async def renewed(self, kind: str, seconds: float, connection: Connection | None) -> None:
        """Renews a list, and waits until that has ended or is `seconds` old. A slow list arrives later."""
        fetching = self.renew(kind, connection)
        status = self._status(kind)
        if (left := status.fetching_since + seconds - monotonic()) > 0:
            status.is_awaited = True
            try:
                await asyncio.wait([fetching], timeout=left)
            finally:
                status.is_awaited = False

    async def _renew(self, kind: str, status: _Status, connection: Connection | None) -> None:
        try:
            connection = connection or await self._connected()
        except Unavailable:
            return  # The server's state says why.
        delay = 0.05
        while not connection.ending.done():
            changes = status.changes
            try:
                await asyncio.wait_for(self.fetch(connection, kind), self._server.timeout)
            except (HubError, TimeoutError) as error:
                await self._failed(connection, kind, error)
            # Other lists are fetched again when a host next asks, but nobody asks before calling a tool.
            if status.changes == changes or (kind != "tools" and delay > 0.05):
                return
            await asyncio.sleep(delay)
            delay = min(2 * delay, 5)  # A server may announce changes without end.

    async def _failed(self, connection: Connection, kind: str, error: Exception) -> None:
        if connection.ending.done():
            return
        reason = problem_of(error) if isinstance(error, HubError) else f"no end within {self._server.timeout:g} s"
        status = self._status(kind)
        if reason != status.failure:
            self._server.log.note(f"its {KINDS[kind].words} could not be listed: {reason}")
        status.failure = reason
        if kind == "tools":
            status.fetched_at = monotonic()  # The earlier list stays, and asking on every access would not help.
        elif self.catalog and kind not in self.catalog.lists:  # Or every host that lists would wake the server.
            await self._keep(connection, kind, listing.Listing(), is_pristine=not connection.was_called)

    async def fetch(self, connection: Connection, kind: str) -> None:
        """Fetches one list now. Raises what the connection raises."""
        environment = self._server.environment
        status = self._status(kind)
        changes = status.changes
        is_pristine = not connection.was_called
        most = environment.config.settings.limits.tools_per_server if kind == "tools" else _MOST_ITEMS
        found = await listing.fetch(connection, kind, most)
        if environment.hub_id in found.hubs:
            before = self.catalog
            self.catalog = None
            self._changed(before)
            connection.ended("it is this hub, or leads back to it. Remove it from one of the configs to end the loop.")
            raise Unavailable(connection.ending.result())
        await self._keep(connection, kind, found, is_pristine=is_pristine)
        if kind == "tools" and connection.modern and connection.transport.has_exchanges:
            tools = self.listed(kind) or ()
            connection.mirroring = {tool["name"]: tool for tool in tools if protocol.mirrors_arguments(tool)}
        status.ttl = found.ttl
        status.failure = None
        if status.changes == changes:
            status.fetched_at = monotonic()

    async def _keep(self, connection: Connection, kind: str, found: listing.Listing, *, is_pristine: bool) -> None:
        catalog = self._with(connection, kind, found)
        if kind == "tools":
            await self._review(catalog)
            catalog = self._with(connection, kind, found)  # Another list may have come meanwhile.
        before = self.catalog
        self.catalog = catalog
        # What a server lists after a call may be that caller's own, and is no start for the next hub.
        if self._saved and (kind == "tools" or is_pristine):
            self._save(self._saved, catalog, kind)
        if catalog is before:
            return
        if found.left_out != (before.left_out.get(kind, []) if before else []):
            for sentence in found.left_out:
                self._server.log.note(f"it {sentence}")
        if kind == "tools":
            self._changed(before)
        elif not self._status(kind).is_awaited and found.items != (before.lists.get(kind, []) if before else []):
            self._server.environment.changed(KINDS[kind].capability)

    def _with(self, connection: Connection, kind: str, found: listing.Listing) -> Catalog:
        before = self.catalog or Catalog({})
        left_out = {**before.left_out, kind: found.left_out}
        instructions = connection.greeting.get("instructions")
        catalog = Catalog(
            lists={**before.lists, kind: found.items},
            instructions=instructions if isinstance(instructions, str) else None,
            capabilities=connection.greeting["capabilities"],
            version=connection.transport.version,
            hubs=found.hubs if kind == "tools" else before.hubs,
            left_out={name: sentences for name, sentences in left_out.items() if sentences},
        )
        return self._catalogs.shared(catalog)

    def _save(self, saved: SavedCatalog, catalog: Catalog, kind: str) -> None:
        lists = {**(self._on_disk.lists if self._on_disk else {}), kind: catalog.lists[kind]}
        to_save = self._catalogs.shared(replace(catalog, lists=lists))
        if to_save is not self._on_disk:
            saved.save(to_save)
            self._on_disk = to_save

    def notices(self) -> list[str]:
        """Returns the ends of sentences about the server, each saying what is missing from its lists."""
        notices = [text for texts in self.catalog.left_out.values() for text in texts] if self.catalog else []
        for kind, status in self._statuses.items():
            seconds = monotonic() - status.fetching_since
            if status.failure:
                notices.append(f"could not list its {KINDS[kind].words}: {status.failure.rstrip('.')}.")
            elif status.fetching and not status.fetching.done() and seconds > _SLOW:
                notices.append(f"is still listing its {KINDS[kind].words}, after {seconds:.0f} s.")
        return notices

    async def close(self) -> None:
        await portal.stop(*(status.fetching for status in self._statuses.values()))
