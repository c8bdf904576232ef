"""What one caller may see of a project's runs, and do to them. Every route to a run comes through here."""

import collections
import re
from collections.abc import Sequence

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.questions import Question, RunError
from requisite_hub.runs import transitions, views
from requisite_hub.runs.questions import asker_and_id, signed
from requisite_hub.runs.records import RunFilter
from requisite_hub.runs.supervisor import Supervisor
from requisite_hub.runs.transitions import Row
from requisite_hub.runs.views import QuestionRecord, RunDetails, RunRecord

_ID = re.compile(r"[0-9a-f]{16}")
_ERASED_AT_ONCE = 500


class Desk:
    """A caller has their own runs, and an admin or the hub's own user everyone's.

    Someone whose profile approves for others sees just the questions that are theirs to answer.
    """

    def __init__(self, supervisor: Supervisor, context: CallContext) -> None:
        self.supervisor = supervisor
        self.context = context
        self._records = supervisor.records

    def has(self, caller: str) -> bool:
        return self.context.oversees or caller == self.context.caller.id

    async def find(self, id: str, *, as_approver: bool = False, item: bool = False) -> Row:
        """Returns a run. Another caller's gets the same words as one that does not exist."""
        if not (isinstance(id, str) and _ID.fullmatch(id)):
            raise _unknown(id)
        row = await self._records.get(id)
        if row is None:
            await self.supervisor.backlog.flush()
            row = await self._records.get(id)
        if row and row.parent and not item:
            row = None
        if row and (self.has(row.caller) or (as_approver and await self.waiting_for(row, most=1))):
            return row
        raise _unknown(id)

    async def find_own(self, id: str) -> Row:
        """Returns a run of this very caller's. A model gets no other, even if it works for an admin."""
        row = await self.find(id)
        if row.caller != self.context.caller.id:
            raise _unknown(id)
        return row

    async def described(self, row: Row, *, most: int | None = None) -> RunRecord:
        """Returns a run as people see it, with at `most` so many of its questions."""
        items = await self._records.spent_by_items([row.id] if row.definition else [])
        return views.of_run(row, await self.waiting_for(row, most=most), items.get(row.id))

    async def waiting_for(self, row: Row, *, most: int | None = None, id: str | None = None) -> list[QuestionRecord]:
        """Returns the first of a run's open questions that the caller may see, or the one with this `id`."""
        having = {} if self.has(row.caller) else {"approved_by": self.context.profile.name}
        if id is not None:
            having["run"], having["id"] = asker_and_id(row.id, str(id))
        asked = await self._records.open_questions([] if row.ended else [row.id], most, **having)
        return [views.of_question(one) for one in asked if self._sees(row.caller, one)]

    def _sees(self, caller: str, question: Row) -> bool:
        return self.has(caller) or self.context.may_answer(caller, question.approved_by)

    async def all_described(self, rows: Sequence[Row]) -> list[RunRecord]:
        callers = {row.id: row.caller for row in rows}
        asked: dict[str, list[QuestionRecord]] = collections.defaultdict(list)
        for one in await self._records.open_questions([row.id for row in rows if not row.ended]):
            if self._sees(callers[one.root], one):
                asked[one.root].append(views.of_question(one))
        items = await self._records.spent_by_items([row.id for row in rows if row.definition])
        return [views.of_run(row, asked[row.id], items.get(row.id)) for row in rows]

    async def latest(
        self, limit: int, status: str | None, caller: str | None, name: str | None, before: tuple[float, str] | None
    ) -> list[RunRecord]:
        viewer = None if self.context.oversees else self.context.caller.id
        which = RunFilter(viewer, self.context.profile.name, status, caller, name, before)
        return await self.all_described(await self._records.latest(limit, which))

    async def details(self, id: str) -> RunDetails:
        row = await self.find(id, as_approver=True, item=True)
        run: RunDetails = {
            **await self.described(row),
            "prompt": "",
            "input": None,
            "content": None,
            "error": None,
            "steps": [],
            "items": [],
            "answers": [],
            "artifacts": {},
        }
        if self.has(row.caller):
            await self._fill_in(run, row)
        return run

    async def _fill_in(self, run: RunDetails, row: Row) -> None:
        ending = row.ending or {}
        run["prompt"] = row.start["prompt"]
        run["input"] = row.start.get("options", {}).get("state")
        run["content"] = ending.get("content") if row.state == "done" else None
        run["error"] = views.error_of(row)
        run["artifacts"] = ending.get("artifacts", {})
        answered = await self._records.answered(row.root)
        run["answers"] = [
            views.of_answer(one.question, one.answer) for one in answered if row.id in (one.root, one.run)
        ]
        if row.definition is None:
            steps = [views.of_recorded_step(step) for step in ending.get("steps", ())]
        else:
            void = row.retried or {}
            checkpoints = await (await self.supervisor.checkpoints()).read(row.id, row.segment)
            steps = [views.of_step(one.record, retried=one.segment <= void.get(one.key, 0)) for one in checkpoints]
            steps = [step for step in steps if step["kind"] != "items"]
            asking = {asker_and_id(row.root, question["id"])[0] for question in run["waiting_for"]}
            items = [item for item in await self._records.tree(row.root) if item.parent == row.id]
            run["items"] = [views.of_item(item, asks=item.id in asking) for item in items]
        run["steps"] = sorted(steps, key=lambda step: step["started"])
        cost, tokens = views.spent_in(steps)
        if not run["items"] and (run["tokens"] is None or run["tokens"] < tokens):  # The record lags by up to a tick.
            run["cost_usd"] = cost
            run["tokens"] = tokens

    def may_answer(self, row: Row, question: Question) -> bool:
        return self.context.may_answer(row.caller, question.approved_by)

    async def answer(self, row: Row, question: Question, reply: Json, reason: str | None = None) -> bool:
        """Keeps an elicitation result in the caller's name. Returns False if someone else was first."""
        if not self.may_answer(row, question):
            raise RunError(
                f"Only a caller of the profile '{question.approved_by}' can answer this, and not the one who asked. "
                f"Use hub.as_caller(NAME, profile='{question.approved_by}').runs, or give the command --caller NAME "
                f"--profile {question.approved_by}."
            )
        answer = signed(question.checked(reply), self.context.caller.id, reason)
        return await self.supervisor.answers.keep(row, question, answer) is not None

    async def resume(self, row: Row) -> bool:
        """Goes on with a durable run in this hub, unless another has it. Returns whether this one can."""
        return row.definition is not None and await (await self.supervisor.queue()).resume(row.id)

    async def resume_all(self) -> list[RunRecord]:
        resumed = []
        for root in dict.fromkeys(row.root for row in await self._records.running() if self.has(row.caller)):
            row = await self._records.get(root, brief=True)
            if row and await self.resume(row):
                resumed.append(row)
        return await self.all_described(resumed)

    async def retry(self, row: Row) -> None:
        if row.state != "failed":
            status = (await self.described(row))["status"]
            raise RunError(f"Only a run that has failed can be retried, and the status of {row.id} is {status}.")
        if row.definition is None:
            raise RunError(f"Run {row.id} is not durable, so it has no checkpoints to go on from. Start it again.")
        checkpoints = await self.supervisor.checkpoints()
        from requisite_hub.runs.retrying import steps_to_take_again

        void = await steps_to_take_again(await self._records.tree(row.id), checkpoints)
        if not await self._records.change_many(transitions.retry, row, void):
            raise RunError(f"Someone else has just retried or deleted run {row.id}. Look at it again.")

    async def erase(self) -> None:
        """Cancels and deletes all of the caller's own runs."""
        own = RunFilter(caller=self.context.caller.id)
        while rows := await self._records.latest(_ERASED_AT_ONCE, own):
            for row in rows:
                if not row.ended:
                    await self.supervisor.answers.cancel(row.id)
            await self.supervisor.delete([row.id for row in rows])
        await self.supervisor.scrub()


def _unknown(id: object) -> RunError:
    return RunError(f"There is no run '{str(id)[:40]}'. `runs list` shows those that are kept.")
