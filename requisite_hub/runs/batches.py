"""A `Map` in a durable run. Each item is stored as a run of its own, and the parent rests until they have ended."""

import time
from typing import Any

from requisite_hub._runtime import files
from requisite_hub.core.batches import Batch
from requisite_hub.core.ledger import TraceStep
from requisite_hub.core.questions import RunError
from requisite_hub.core.runs import Run, Runnable, RunResult
from requisite_hub.errors import HubError
from requisite_hub.runs import starts, views
from requisite_hub.runs.durable import Going
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.queueing import RunQueue
from requisite_hub.runs.records import Records
from requisite_hub.runs.segment import Segment
from requisite_hub.runs.steps import DurableSteps
from requisite_hub.runs.tables import PENDING
from requisite_hub.runs.transitions import Row

Outcomes = list[RunResult | Exception | None]


def _can_travel(run: Run) -> bool:
    """Returns False if rules hold for the run's members that the store cannot keep, or that need one ledger."""
    budgeted = any(ledger.budget_usd is not None for ledger in run.ledger.outward())
    return not (budgeted or run.hooks or run.context.profile.parts is not None)


async def _is_queued(segment: Segment[Any], id: str, can_be: bool) -> bool:
    """Decides once. A budget may be added or removed before a replay, and the items must not then all run again."""
    for mark, queued in ((f"{id} queued", True), (f"{id} here", False)):
        if mark in segment.marks:
            return queued
    with segment.busy():
        await segment.mark(f"{id} {'queued' if can_be else 'here'}")
    return can_be


async def run_batch(
    batch: Batch[Runnable], run: Run, queue: RunQueue, needs: RunNeeds, records: Records
) -> Outcomes | None:
    """Returns the items' outcomes in order, or None if they have to run in this process."""
    steps = run.steps
    if not isinstance(steps, DurableSteps) or not steps.can_rest:
        return None
    if not batch.items:
        return []
    segment = steps.segment
    row = segment.row
    going = queue.durable.going[segment.claim]
    mapped = next((at for at, one in enumerate(going.assignment.root.mapped()) if one is batch.runnable), None)
    place = steps.next_place().key
    id = f"items-{files.fingerprint(row.id, place)}"
    if not await _is_queued(segment, id, mapped is not None and _can_travel(run)):
        return None
    if mapped is None:
        raise RunError(f"The run cannot be replayed: the Map '{batch.name}' is no longer part of '{row.name}'.")
    if id not in segment.waits.answers:
        shared = starts.to_json(starts.Start(batch.runnable, "", run.context), row.root, needs)
        shared |= {"mapped": mapped, "step": batch.name, "place": place, "confirmed_at": segment.confirmed_at}
        values = {key: getattr(row, key) for key in ("name", "caller", "definition", "root", "folder", "stdio")}
        values |= {"parent": row.id, "batch": id, "at_once": batch.at_once, "keep_going": batch.keep_going}
        values |= {"state": PENDING, "started": time.time()}
        items = []
        for position, (prompt, options) in enumerate(batch.items):
            start = {**shared, "prompt": prompt, "options": options}
            item = {"id": files.fingerprint(id, position)[:16], "position": position, "start": start}
            items.append(records.new_row(values | item))
        await segment.admit(pinned=False)
        with segment.busy():
            segment.waits.expect(id)
            ready = await segment.add_items(items)
            queue.offer(ready)
            if not ready:  # It may be over already.
                for answered in await segment.stored(lambda: records.answers([row.id])):
                    segment.waits.take(answered.id, answered.answer)
        await segment.answer(id)
    with segment.busy():
        ended = await segment.stored(lambda: records.outcomes(id))
    if len(ended) != len(batch.items):
        raise RunError(
            f"The run cannot be replayed: '{batch.name}' had {len(ended)} items, and now has another number."
        )
    return [_outcome(item, batch.runnable, run, going) for item in ended]


def _outcome(item: Row, runnable: Runnable, run: Run, going: Going) -> RunResult | Exception | None:
    ending = item.ending or {}
    outcome: RunResult | Exception | None = None
    if item.state == "done":
        outcome = runnable.restored(views.result_of(item.id, ending))
    elif item.state == "failed":
        outcome = views.failure_of(item.id, ending)
    for step in map(TraceStep.from_json, ending.get("trace", ())):
        going.segment.of_items.record(step)
        if not isinstance(outcome, RunResult | HubError):  # The Map records the steps of those.
            run.ledger.record(step)
    return outcome
