"""Keeps the table current, and waits for the servers that a request depends on."""

import asyncio
from collections.abc import Callable, Iterable

from requisite_hub._runtime import plugins
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import NOBODY, CallContext
from requisite_hub.errors import did_you_mean
from requisite_hub.namespace import names
from requisite_hub.namespace.owners import Owners
from requisite_hub.namespace.table import Declarations, Table
from requisite_hub.upstream.instance import GRACE
from requisite_hub.upstream.pool import Pool
from requisite_hub.upstream.server import Server

_TABLES = 1000


class Namespace:
    def __init__(self, pool: Pool) -> None:
        self.pool, self.declarations = pool, Declarations()
        self._tables: dict[object, Table] = {}
        self.owners = Owners(pool.environment.config.state)
        self._by_caller = self._by_session = False
        self._reported: set[tuple[str, str]] = set()

    def invalidate(self) -> None:
        self._tables = {}
        servers = self.pool.servers.values()
        self._by_caller = any(server.personal or server.varies for server in servers)
        self._by_session = any(server.varies and server.settings.isolation == "session" for server in servers)

    def table(self, context: CallContext) -> Table:
        """All callers share one, unless a server may show each of them different tools."""
        key = None
        if self._by_caller:
            session = context.host.lasting_session if self._by_session else None
            key = context.caller.id, tuple(context.caller.secrets.items()), session
        table = self._tables.get(key)
        if table is None:
            if len(self._tables) >= _TABLES:
                del self._tables[next(iter(self._tables))]
            whose = CallContext(context.caller, host=key[2] or NOBODY) if key else CallContext()
            table = self._tables[key] = Table(self.pool, self.declarations, whose, self.owners)
            for problem in set(table.problems) - self._reported:
                self._reported.add(problem)
                log.warning("%s", problem[1])
        return table

    async def wait_for_catalogs(self, context: CallContext, grace: float = GRACE) -> None:
        """Give servers that have never been listed a short while, counted from their start."""
        if unlisted := self.table(context).unlisted:
            for server in unlisted:
                server.start(context)
            for server in unlisted:
                await server.settled(context, grace)

    async def wait_for_preferred(self, name: str, context: CallContext) -> None:
        """Give the unlisted servers at the head of a capability's sources a short while."""
        entry = self.table(context).entries.get(name)
        for source in entry.sources if entry and entry.declared else ():
            if source.definition:
                return
            if source.server:
                await source.server.settled(context, GRACE)

    async def wait_for(self, name: str, context: CallContext, found: Callable[[], bool]) -> None:
        """Wait for the servers that could supply a name, until it is found or they have all settled."""
        waits = {asyncio.create_task(server.settled(context)) for server in self.suppliers(name, context)}
        try:
            while waits and not found():
                _, waits = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    def suppliers(self, name: str, context: CallContext) -> Iterable[Server]:
        table = self.table(context)
        name = name.partition("*")[0]
        servers = [
            s
            for s in self.pool.servers.values()
            if not s.settings.prefix or name == s.name or names.may_publish(s.name, name)
        ]
        for capability, sources in table.sources_of.items():
            if names.may_publish(capability, name):
                servers += [source.server for source in sources if source.server]
        return dict.fromkeys(servers)

    async def why_missing(self, name: str, context: CallContext, known: Iterable[str]) -> str:
        table = self.table(context)
        if sources := table.sources_of.get(name) or (name in table.entries and table.entries[name].sources):
            reasons = [
                f"{source.label} (priority {source.priority}): {await source.problem(context)}"
                for source in sources
                if not context.profile.deny.match(*source.names)
            ]
            return f"No source for '{name}': {'; '.join(dict.fromkeys(reasons))}"
        server = self.pool.servers.get(name) or self.pool.builtin(name)
        if server and not (problem := server.state(context)[1]):
            return f"Server '{name}' has no tool that is published under its name."
        if server:
            return f"Server '{name}' is unavailable: {problem}"
        if down := self.down_suppliers(name, context):
            return f"Nothing supplies '{name}' now. {down}"
        hint = did_you_mean(name, {*known, *plugins.registered("servers")})
        return f"Nothing supplies '{name}'.{hint or ' Add a server or declare a capability of that name.'}"

    def down_suppliers(self, name: str, context: CallContext) -> str:
        """A sentence for each server that might have supplied the name, had it started."""
        unlisted = [server for server in self.suppliers(name, context) if server.catalog(context) is None]
        shown = [server for server in unlisted if context.profile.knows(server.name)]
        return " ".join(
            f"Server '{s.name}' is unavailable: {s.state(context)[1] or 'it is still starting'}" for s in shown
        )
