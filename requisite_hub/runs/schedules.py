"""Starts runs at their set times.

DBOS has schedules too, but any process on a store fires them all, also those of a project whose hubs have closed, and
their runs then pile up. Here a serving hub stores the run and the next time in one transaction, and the run is queued.
"""

import secrets
import time
from collections.abc import Sequence

import sqlalchemy as sa

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.config.schedules import ScheduleSettings
from requisite_hub.core.runs import Runnable
from requisite_hub.core.schemas import Checker
from requisite_hub.errors import ConfigError, HubError
from requisite_hub.runs import starts
from requisite_hub.runs.definitions import Definitions
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.records import Records
from requisite_hub.runs.tables import BRIEF, runs, schedules
from requisite_hub.runs.transitions import Row, insert
from requisite_hub.runs.views import ScheduleRecord


def _times(schedule: ScheduleSettings) -> str:
    return f"{schedule.cron} {schedule.timezone}"


class Schedules:
    def __init__(self, needs: RunNeeds, records: Records, definitions: Definitions) -> None:
        self._needs = needs
        self._records = records
        self._definitions = definitions
        self._ours = schedules.c.project == records.project
        self._stored: dict[str, str] | None = None
        """The times by name, as this hub last wrote them."""
        self._inherited: dict[str, Row] | None = None
        """The rows that this hub deleted as it began to serve. An application may add their workflows later."""

    def _scheduled(self) -> dict[str, Runnable]:
        return {name: runnable for name, runnable in self._definitions.offered.items() if runnable.schedule}

    async def fire(self) -> list[Row]:
        """Stores a run for each schedule that is due and whose last run has ended, and returns those runs."""
        scheduled = self._scheduled()
        times = {name: _times(runnable.schedule) for name, runnable in scheduled.items()}
        if times != self._stored:
            if self._inherited is None:
                self._inherited = {row.name: row for row in await self._rows()}
            await self._records.change(self._store, scheduled, self._inherited)
            self._inherited = {name: row for name, row in self._inherited.items() if name not in scheduled}
            self._stored = times
            if times:
                files.private_file(self._needs.schedules_marker)
            else:
                self._needs.schedules_marker.unlink(missing_ok=True)
        rows = await self._rows() if scheduled else ()
        if times.keys() - {row.name for row in rows}:  # A hub with an older config has deleted it.
            self._stored = None
        fired = []
        for row in rows:
            overlaps = row.last_state is not None and row.last_ended is None
            if row.due <= time.time() and row.times == times.get(row.name) and not overlaps:
                fired += await self._fire(row, scheduled[row.name])
        return fired

    async def _rows(self) -> Sequence[Row]:
        last = runs.c.state.label("last_state"), runs.c.ended.label("last_ended")
        joined = schedules.outerjoin(runs, runs.c.id == schedules.c.last_run)
        return await self._records.rows(sa.select(schedules, *last).select_from(joined).where(self._ours))

    def _store(self, connection: sa.Connection, scheduled: dict[str, Runnable], inherited: dict[str, Row]) -> None:
        connection.execute(schedules.delete().where(self._ours, schedules.c.name.not_in(list(scheduled))))
        for name, runnable in sorted(scheduled.items()):
            values = {"times": _times(runnable.schedule), "due": runnable.schedule.next_after(time.time())}
            new = {"project": self._records.project, "name": name, **values}
            if earlier := inherited.get(name):
                new["last_run"] = earlier.last_run
                if earlier.times == values["times"]:
                    new["due"] = earlier.due
            statement = insert(connection, schedules).values(new)
            changed = schedules.c.times != values["times"]
            key = ["project", "name"]
            connection.execute(statement.on_conflict_do_update(index_elements=key, set_=values, where=changed))

    async def _fire(self, row: Row, runnable: Runnable) -> list[Row]:
        topic = f"schedule of {row.name}"
        try:
            run = self._records.new_row(self._new_run(runnable))
        except HubError as error:
            self._needs.environment.problems[topic] = f"The {topic} cannot fire: {error}"
            return []
        self._needs.environment.problems.pop(topic, None)

        def fire(connection: sa.Connection) -> list[Row]:
            # The next time counts from now, so all that were missed have become this one.
            change = {"due": runnable.schedule.next_after(time.time()), "last_run": run["id"]}
            same = self._ours, schedules.c.name == row.name, schedules.c.due == row.due
            if not connection.execute(schedules.update().where(*same).values(change)).rowcount:
                return []
            return list(connection.execute(runs.insert().returning(*BRIEF), run))

        return await self._records.change(fire)

    def _new_run(self, runnable: Runnable) -> Json:
        schedule: ScheduleSettings = runnable.schedule
        schema = runnable.tool_definition()["inputSchema"]
        arguments = schedule.arguments or ({"prompt": ""} if schema.get("required") == ["prompt"] else {})
        if faults := Checker(schema).faults(arguments):
            raise ConfigError(f"its input does not fit: {'; '.join(faults)}.")
        if schedule.profile and schedule.profile not in self._needs.callers.profiles:
            raise ConfigError(f"there is no profile '{schedule.profile}'.")
        auth = self._needs.config.settings.auth
        has_rights = not schedule.caller or schedule.profile or self._needs.callers.configured(schedule.caller)
        if auth and auth.admits and not has_rights:  # With no profile it would have every right.
            raise ConfigError(
                f"its caller '{schedule.caller}' has no token in auth.tokens. Add one, or name a profile."
            )
        prompt, options = runnable.read_call(arguments, {})
        context = self._needs.callers.context(starts.stated_caller(schedule.caller, schedule.profile, self._needs))
        start = starts.Start(runnable, prompt, context, options, admitted=False)
        return starts.new_run(secrets.token_hex(8), start, self._definitions, self._needs) | {"scheduled": True}

    async def listed(self) -> list[ScheduleRecord]:
        rows = {row.name: row for row in await self._rows()}
        found: list[ScheduleRecord] = []
        for name, runnable in sorted(self._scheduled().items()):
            schedule, row = runnable.schedule, rows.get(name)
            found.append(
                {
                    "name": name,
                    "cron": schedule.cron,
                    "timezone": schedule.timezone,
                    "caller": schedule.caller or "local",
                    "next": row.due if row and row.times == _times(schedule) else schedule.next_after(time.time()),
                    "last_run": row.last_run if row and row.last_state else None,
                }
            )
        return found
