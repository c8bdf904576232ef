"""Gives each call its table, and waits for the servers that a request depends on."""

import asyncio
from collections.abc import Callable, Iterable

from requisite_hub._runtime import plugins
from requisite_hub.core.context import CallContext
from requisite_hub.errors import did_you_mean
from requisite_hub.namespace import names
from requisite_hub.namespace.capabilities import Declarations
from requisite_hub.namespace.owners import Owners
from requisite_hub.namespace.tables import Tables
from requisite_hub.upstream.instance import GRACE
from requisite_hub.upstream.pool import Pool
from requisite_hub.upstream.server import Server

_HOW_TO_ADD = {
    "github": "To add GitHub's own server, put this under mcpServers: "
    'github: {url: "https://api.githubcopilot.com/mcp/", headers: {Authorization: "Bearer ${GITHUB_TOKEN}"}}',
}


class Namespace:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.declarations = Declarations()
        self.owners = Owners(pool.environment.config.state)
        self._tables = Tables(pool, self.declarations, self.owners)
        self.table = self._tables.of
        """It gives the table for a call's context."""
        self.invalidate = self._tables.invalidate
        """It is called when anything that a table is made from may have changed."""

    async def wait_for_catalogs(self, context: CallContext, grace: float = GRACE) -> None:
        """Give servers that have never been listed a short while, counted from their start."""
        if unlisted := self.table(context).unlisted:
            for server in unlisted:
                server.start(context)
            for server in unlisted:
                await server.settled(context, grace)

    async def wait_for_preferred(self, name: str, context: CallContext) -> None:
        """Wait for the unlisted servers at the head of a capability's sources. Only a write waits for long."""
        table = self.table(context)
        if name in table.automatic:
            await self.wait_for_catalogs(context)
            return
        entry = table.entries.get(name)
        if entry is None or entry.route is None:
            return
        for source in entry.sources:
            if source.definition:
                return
            if source.server and source.unlisted:
                patient = entry.route.writes and not source.is_down(context)
                await source.server.settled(context, None if patient else GRACE)

    async def wait_for(self, name: str, context: CallContext, found: Callable[[], bool]) -> None:
        """Wait for the servers that could supply a name, until it is found or they have all settled."""
        waits = {asyncio.create_task(_look(server, context, found)) for server in self.suppliers(name, context)}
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
        if name in table.automatic:
            servers += table.unlisted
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
        if name in table.automatic:
            from requisite_hub.namespace.known import why_unserved

            return why_unserved(name, table.listings.values(), context.profile)
        if name in _HOW_TO_ADD:
            return f"Nothing supplies '{name}'. {_HOW_TO_ADD[name]}"
        hint = did_you_mean(name, {*known, *plugins.registered("servers")})
        return f"Nothing supplies '{name}'.{hint or ' Add a server or declare a capability of that name.'}"

    def down_suppliers(self, name: str, context: CallContext) -> str:
        """A sentence for each server that might have supplied the name, had it started."""
        unlisted = [server for server in self.suppliers(name, context) if server.catalog(context) is None]
        shown = [server for server in unlisted if context.profile.knows(server.name)]
        return " ".join(
            f"Server '{s.name}' is unavailable: {s.state(context)[1] or 'it is still starting'}" for s in shown
        )


async def _look(server: Server, context: CallContext, found: Callable[[], bool]) -> None:
    await server.settled(context)
    if not found():
        await server.look_again(context)  # It may have gained the tool without saying so.
