"""Whether this hub can run a ready run, and claiming it if so."""

import asyncio
import contextvars
from collections.abc import Callable
from pathlib import Path
from time import monotonic

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import CallContext
from requisite_hub.core.questions import RunError
from requisite_hub.core.runs import Runnable
from requisite_hub.runs import starts, transitions
from requisite_hub.runs.definitions import Definitions
from requisite_hub.runs.durable import Assignment
from requisite_hub.runs.enclosure import Enclosure
from requisite_hub.runs.live import LiveRuns
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.presence import Presence
from requisite_hub.runs.records import Records
from requisite_hub.runs.transitions import Claim, Row
from requisite_hub.store.errors import until_it_works

_PUT_OFF = 10


class Taker:
    def __init__(
        self,
        needs: RunNeeds,
        records: Records,
        definitions: Definitions,
        presence: Presence,
        live: LiveRuns,
        *,
        applications_loop: Callable[[], asyncio.AbstractEventLoop | None],
    ) -> None:
        self._needs = needs
        self._records = records
        self._definitions = definitions
        self._presence = presence
        self._live = live
        self._applications_loop = applications_loop
        self._retry_at: dict[str, float] = {}
        """When to look again at the runs that this hub could not go on with."""

    @property
    def on_stdio(self) -> bool:
        return self._needs.environment.sole_host is not None

    def shares_folder(self, row: Row) -> bool:
        """A host starts a hub in each project's folder, where relative paths and built-in servers then work."""
        return row.folder is None or not (row.stdio or self.on_stdio) or row.folder == str(Path.cwd())

    def may_try(self, row: Row) -> bool:
        return self.shares_folder(row) and self._retry_at.get(row.root, 0) <= monotonic()

    async def version(self, row: Row) -> Runnable | None:
        """Returns the agent or workflow just as the run began with it, if this hub has that."""
        audience = self._live.audiences.get(row.root)
        if audience and audience.start:
            return audience.start.runnable
        if found := self._definitions.find(row.name, row.definition):
            return found
        root = await self._records.get(row.root)
        return self._definitions.rebuild(row.name, row.definition, root.start["written"]) if root else None

    async def has_any_version(self, row: Row) -> bool:
        return bool(await self.version(row) or self._definitions.present(row.name, row.definition))

    def _put_off(self, row: Row) -> None:
        now = monotonic()
        self._retry_at = {root: when for root, when in self._retry_at.items() if when > now}
        self._retry_at[row.root] = now + _PUT_OFF

    async def claim(self, brief: Row, *, any_version: bool) -> Assignment | None:
        """Claims a ready run. With `any_version`, one whose definition has changed is claimed to ask about that."""
        exact = await self.version(brief)
        root = exact or (self._definitions.present(brief.name, brief.definition) if any_version else None)
        if root is None:
            if any_version:
                self._put_off(brief)
            return None
        row = await self._records.get(brief.id)
        if row is None or row.segment != brief.segment or row.definition != brief.definition:
            return None
        try:
            around = Enclosure.found(row.start["around"], root, self._needs) if exact and row.parent else None
            runnable = around.item if around else root
            start = self._start_of(row, runnable) if exact else starts.Start(root, "", CallContext())
        except RunError as error:
            self._put_off(row)
            log.warning("Run %s is left to another hub: %s", row.root, error)
            return None
        self._presence.arrive()
        claim: Claim | None = await until_it_works(
            lambda: self._records.change(transitions.claim, row, self._presence.id)
        )
        return claim and Assignment(row, claim, root, start, self._context_for(row), around, changed=exact is None)

    def _start_of(self, row: Row, runnable: Runnable) -> starts.Start:
        audience = self._live.audiences.get(row.id)
        if audience and audience.start:
            return audience.start
        return starts.from_json(row.start, row.root, row.caller, runnable, self._needs)

    def _context_for(self, row: Row) -> contextvars.Context:
        """Async tools run where their connections are: on the waiting caller's loop, or the application's."""
        audience = self._live.audiences.get(row.root)
        if audience and audience.within and (audience.start or audience.within.run(portal.users_loop)):
            return audience.within.copy()
        context = audience.within.copy() if audience and audience.within else contextvars.Context()
        context.run(portal.set_users_loop, self._applications_loop())
        return context
