"""A `Map` in a durable run. Each item is stored as a run of its own, and the parent rests until they have ended."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, encode
from requisite_hub.core import effects
from requisite_hub.core.batches import Batch
from requisite_hub.core.ledger import Ledger, TraceStep
from requisite_hub.core.questions import RunError
from requisite_hub.core.runs import Run, Runnable, RunResult
from requisite_hub.runs import enclosure, starts, views
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.queueing import RunQueue
from requisite_hub.runs.records import Records
from requisite_hub.runs.segment import Segment
from requisite_hub.runs.steps import DurableSteps, RunPlace, step_in_flight
from requisite_hub.runs.tables import PENDING
from requisite_hub.runs.transitions import Row

Outcomes = list[RunResult | Exception | None]


async def run_batch(
    batch: Batch[Runnable], run: Run, queue: RunQueue, needs: RunNeeds, records: Records
) -> Outcomes | None:
    """Returns the items' outcomes in order, or None if they have to run in this process."""
    steps = run.steps
    if not isinstance(steps, DurableSteps) or step_in_flight(steps.segment):
        return None
    segment = steps.segment
    row = segment.row
    going = queue.durable.going.get(segment.claim)
    if going is None or run.context.caller.id != row.caller:  # Code has handed the work to another hub or caller.
        return None
    place = steps.next_place()
    id = f"items-{files.fingerprint(row.id, place.key)}"
    around = enclosure.to_json(batch.runnable, run, going.assignment.root, needs)
    if not await _is_queued(segment, id, around is not None):
        return None
    if id not in segment.waits.answers:
        if around is None:
            raise RunError(f"The run cannot be replayed: this hub no longer publishes the Map '{batch.name}'.")
        shared = starts.to_json(starts.Start(batch.runnable, "", run.context), row.root, needs) | {"around": around}
        state = _state_for_items(run, batch.name)
        shared["has_state"] = bool(state)
        items = [records.new_row(values) for values in _items(batch, id, place, shared)]
        await segment.admit(pinned=place.pinned)
        await _share_budgets(run)
        with segment.busy():
            segment.waits.expect(id)
            ready = await segment.add_items(items, state)
            queue.offer(ready)
            if not ready:  # It may be over already.
                for answered in await segment.stored(lambda: records.answers([row.id])):
                    segment.waits.take(answered.id, answered.answer)
        with queue.without_slot(row) if place.pinned else contextlib.nullcontext():
            await segment.answer(id)
    with segment.busy():
        ended = await segment.stored(lambda: records.outcomes(id))
        if place.key not in segment.finished:  # `runs retry` needs to know when, by this hub's own clock.
            over = {"kind": "items", "name": batch.name, "started": time.time(), "seconds": 0}
            await segment.keep(place.key, encode(over).decode())
    if len(ended) != len(batch.items):
        raise RunError(
            f"The run cannot be replayed: '{batch.name}' had {len(ended)} items, and now has another number."
        )
    outcomes = [_outcome(item, batch, run.ledger) for item in ended]
    if all(item.state == "done" or (item.state == "failed" and item.keep_going) for item in ended):
        _take_over_state(run, ended, batch.name)
    return outcomes


def _state_for_items(run: Run, name: str) -> Json:
    state, fault = effects.stored_state(run.state)
    if fault:
        raise RunError(f"context.state holds what a durable run cannot hand to the items of '{name}': {fault}.")
    return state


def _take_over_state(run: Run, items: Sequence[Row], name: str) -> None:
    """Each item has had a copy of `context.state`, and its ending says what it changed there."""
    taken: set[str] = set()
    for changes in filter(None, (item.ending.get("changes") for item in items)):
        keys = effects.changed_keys(changes)
        if clashing := taken.intersection(keys):
            raise RunError(
                f"Several items of '{name}' set context.state['{min(clashing)}']. In a durable run no item sees "
                "another's, so that would be wrong. Have each return its part, or give it a key of its own."
            )
        taken.update(keys)
        effects.change_state(run.state, changes, keys)


async def _is_queued(segment: Segment[Any], id: str, can_be: bool) -> bool:
    """Decides once. The hub of a replay may publish more or less, and the items must not then all run again."""
    for mark, queued in ((f"{id} queued", True), (f"{id} here", False)):
        if mark in segment.marks:
            return queued
    with segment.busy():
        await segment.mark(f"{id} {'queued' if can_be else 'here'}")
    return can_be


def _items(batch: Batch[Runnable], id: str, place: RunPlace, shared: Json) -> list[Json]:
    segment = place.segment
    now = time.time()
    shared = shared | {"step": batch.name, "place": place.key, "pinned": place.pinned}
    shared |= {"began": [segment.claim.segment, now], "confirmed_at": segment.confirmed_at}
    values = {key: getattr(segment.row, key) for key in ("name", "caller", "definition", "root", "folder", "stdio")}
    values |= {"parent": segment.row.id, "batch": id, "at_once": batch.at_once, "keep_going": batch.keep_going}
    values |= {"state": PENDING, "started": now}
    items = []
    for position, (prompt, options) in enumerate(batch.items):
        start = {**shared, "prompt": prompt, "options": options}
        items.append(values | {"id": files.fingerprint(id, position)[:16], "position": position, "start": start})
    return items


async def _share_budgets(run: Run) -> None:
    """From now on, what is spent under the budgets around the Map is counted in the store."""
    for ledger in run.ledger.outward():
        if ledger.budget_usd is not None and ledger.shared_usd is None:
            ledger.shared_usd = 0.0
    await run.steps.share_spending(run.ledger)


def _outcome(item: Row, batch: Batch[Runnable], ledger: Ledger) -> RunResult | Exception | None:
    """Also enters what the item did in its parent's ledger, as if it had run there."""
    ending = item.ending or {}
    for step in map(TraceStep.from_json, ending.get("trace", ())):
        step.item = step.item or item.id
        ledger.record(step)
    for artifact, text in ending.get("artifacts", {}).items():
        ledger.keep(artifact, text)
    if notice := ending.get("notice"):
        ledger.note_notice(notice)
    for kind, name in ending.get("written", ()):
        ledger.note_write(kind, name)
    if item.state == "cancelled" and item.segment:  # It may have been asking whether a write took effect.
        ledger.note_write("function", batch.name)
    ledger.stopped |= ending.get("stopped", False)
    if item.state == "done":
        return views.result_of(item.id, ending)
    return views.failure_of(item.id, ending) if item.state == "failed" else None
