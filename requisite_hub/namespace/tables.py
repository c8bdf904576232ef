"""Keeps one table for each way that the servers look, so that callers with equal catalogs share it."""

import weakref
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import CallContext
from requisite_hub.namespace.capabilities import Declarations
from requisite_hub.namespace.listing import ServerEntries
from requisite_hub.namespace.owners import Owners
from requisite_hub.namespace.sticky import Homes
from requisite_hub.namespace.table import Table
from requisite_hub.namespace.uris import separate_apps
from requisite_hub.upstream.pool import Pool
from requisite_hub.upstream.server import Server

_ANYONE = CallContext()


class Tables:
    """A server gives the same object for the same tools, so identity tells what has changed and who sees the same."""

    def __init__(self, pool: Pool, declarations: Declarations, owners: Owners) -> None:
        self._pool = pool
        self._declarations = declarations
        self._owners = owners
        self._homes = Homes()
        self._everyones: Table | None = None
        """The one table, while no server shows different callers different tools."""
        self._varying: list[Server] | None = None
        """The servers that do. None after a change."""
        self._common: list[object] = []
        """All else that the tables were made from."""
        self._tables: dict[tuple[int, ...], tuple[Table, list[Any]]] = {}
        """Each table, and what its key and its lifetime depend on."""
        self._listings: weakref.WeakValueDictionary[tuple[Server, int], ServerEntries] = weakref.WeakValueDictionary()
        self._reported: set[tuple[str, str]] = set()

    def invalidate(self) -> None:
        self._everyones = None
        self._varying = None

    def of(self, context: CallContext) -> Table:
        if self._everyones is not None:
            return self._everyones
        outdated = None
        if self._varying is None:
            self._varying = [server for server in self._pool.servers.values() if server.personal or server.varies]
            common = self._made_from(self._varying)
            if list(map(id, common)) != list(map(id, self._common)):
                outdated = self._tables  # Held until the new table has taken the listings that still hold.
                self._tables = {}
                self._common = common
        varying = self._varying
        shown = [server.tools(context) for server in varying]
        key = tuple(map(id, shown))
        if key in self._tables:
            table = self._tables[key][0]
        else:
            table = self._make(dict(zip(varying, shown, strict=True)), context)
            self._keep(key, table, shown, [server.catalog(context) for server in varying])
        if outdated:
            outdated.clear()
        if not varying and self._varying is varying:
            self._everyones = table
        return table

    def _made_from(self, varying: list[Server]) -> list[object]:
        declarations = self._declarations
        parts: list[object] = [self._pool.environment.config, declarations.capabilities, declarations.tools]
        parts += declarations.own.values()
        for sources in declarations.provided.values():
            parts += sources.values()
        for server in self._pool.servers.values():
            parts += server, server.settings, server if server in varying else server.tools(_ANYONE)
        return parts

    def _keep(self, key: tuple[int, ...], table: Table, shown: list[Any], catalogs: list[Any]) -> None:
        """Keep a table until no caller has one of its catalogs any more."""
        tables = self._tables
        watches = [weakref.ref(catalog, lambda _: tables.pop(key, None)) for catalog in catalogs if catalog]
        tables[key] = table, [shown, watches]

    def _make(self, shown: dict[Server, dict[str, Json] | None], context: CallContext) -> Table:
        servers = self._pool.servers.values()
        tools_of = {server: shown[server] if server in shown else server.tools(_ANYONE) for server in servers}
        apps = separate_apps(tools_of)
        listings = {}
        for server, tools in tools_of.items():
            listing = self._listings.get((server, id(tools)))
            if listing is None or listing.settings != server.settings:
                listing = ServerEntries(server, tools, context if server in shown else _ANYONE)
                self._listings[server, id(tools)] = listing
            listings[server.name] = listing
        table = Table(self._pool, self._declarations, listings, apps, self._owners, self._homes)
        for problem in set(table.problems) - self._reported:
            self._reported.add(problem)
            log.warning("%s", problem[1])
        return table
