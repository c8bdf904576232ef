"""Writes plain runs to the store, and holds their approvals there for `runs approve`."""

import asyncio

from requisite_hub.core.context import Approval, Decision
from requisite_hub.core.questions import Question
from requisite_hub.errors import HubError
from requisite_hub.runs.live import LiveRun, LiveRuns
from requisite_hub.runs.plain import Recordings
from requisite_hub.runs.presence import Presence
from requisite_hub.runs.questions import decision_of, held_id
from requisite_hub.runs.records import Records
from requisite_hub.runs.transitions import Claim
from requisite_hub.runs.waits import Waits


class PlainWriter:
    def __init__(self, recordings: Recordings, records: Records, presence: Presence, live: LiveRuns) -> None:
        self._unwritten = recordings.unwritten
        self._records = records
        self._presence = presence
        self._live = live
        self._flushing = asyncio.Lock()

    async def flush(self) -> None:
        async with self._flushing:
            due = [(recording, recording.changes()) for recording in self._unwritten.values() if recording.dirty]
            for recording, _ in due:
                recording.dirty = False
            try:
                new = [one.first_values | {"owner": self._presence.id} | now for one, now in due if not one.stored]
                if new:
                    self._presence.arrive()
                    await self._records.add(new)
                await self._records.update([(Claim(one.id, 0), now) for one, now in due if one.stored])
            except BaseException:
                for recording, _ in due:
                    recording.dirty = True
                raise
            for recording, changes in due:
                id = recording.id
                recording.stored = True
                if changes["ended"]:
                    self._unwritten.pop(id, None)
                    self._live.here.pop(id, None)
                elif id not in self._live.here:
                    self._live.here[id] = LiveRun(Claim(id, 0), Waits(id, id, self._records), recording.interrupt)

    async def erase(self, caller: str) -> None:
        """Stops a caller's runs, and sees that nothing more of them is written."""
        async with self._flushing:
            for recording in list(self._unwritten.values()):
                if recording.caller == caller:
                    recording.interrupt()
                    del self._unwritten[recording.id]
                    self._live.here.pop(recording.id, None)

    async def ask(self, run: str, approval: Approval) -> Decision | None:
        """Waits for an answer from any process. Returns None if the store is away, so that the run is not in it."""
        id = held_id()
        try:
            await self.flush()
            waits = self._live.here[run].waits
            await waits.post(id, Question.of_approval(approval))
        except (HubError, KeyError):
            return None
        return decision_of(await waits.answer(id))
