"""Which steps `runs retry` takes again: those that the run failed of, and none whose failure it had got past.

A failure that the run got past must stand. Without it the replay would go another way, and could write twice.
Machines' clocks differ, so a moment is a segment's number and a time within that segment, which one hub ran.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from requisite_hub._runtime.codec import Json
from requisite_hub.runs import views
from requisite_hub.runs.checkpoints import Checkpoint, Checkpoints
from requisite_hub.runs.transitions import Row

_ON_THE_WAY_OUT = "save conversation"
"""An agent that fails still saves what it has done."""
_ANOTHER_TRY = "'retry-"
_PAUSE = "pause before retry"
_COMPARED = 200
_Moment = tuple[float, float]
_FIRST: _Moment = (0, 0)
_NEVER: _Moment = (math.inf, 0)


@dataclass
class _Taken:
    """A finished step, or all the items of one Map."""

    key: str
    kind: str
    name: str
    started: _Moment
    ended: _Moment
    problem: str | None
    items: list[Row] = field(default_factory=list)


async def steps_to_take_again(tree: Sequence[Row], checkpoints: Checkpoints) -> dict[str, dict[str, int]]:
    """For the run and each item that goes on with it, returns the last void segment of each step."""
    batches: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in tree:
        batches[row.parent][row.batch].append(row)
    void = {}
    going_on = [row for row in tree if row.parent is None]
    while going_on:
        row = going_on.pop()
        earlier = row.retried or {}
        steps = await checkpoints.read(row.id, row.segment)
        standing = [_of_step(step) for step in steps if step.segment > earlier.get(step.key, 0)]
        ends = {step.key: step.ended for step in standing}
        taken = [step for step in standing if step.kind != "items"]
        taken += [_of_batch(items, ends) for items in batches[row.id].values()]
        fatal = _fatal(taken, row.ending["error"] if row.state == "failed" else None)
        void[row.id] = earlier | {step.key: row.segment for step in fatal}
        fatal_keys = {step.key for step in fatal}
        for step in taken:
            if step.problem is None or step.key in fatal_keys:
                going_on += [item for item in step.items if item.state == "cancelled" or _stopped_its_map(item)]
    return void


def _stopped_its_map(item: Row) -> bool:
    """The failures that a Map has collected are part of its answer."""
    return item.state == "failed" and not item.keep_going


def _of_step(step: Checkpoint) -> _Taken:
    shown = views.of_step(step.record)
    started = step.segment, shown["started"]
    ended = step.segment, shown["started"] + shown["seconds"]
    return _Taken(step.key, shown["kind"], shown["name"], started, ended, shown["error"])


def _of_batch(items: list[Row], ends: dict[str, _Moment]) -> _Taken:
    start = items[0].start
    problem = next((item.ending["error"]["message"] for item in items if _stopped_its_map(item)), None)
    started = min(tuple(item.start["began"]) for item in items)
    return _Taken(start["place"], "items", start["step"], started, ends.get(start["place"], _NEVER), problem, items)


def _fatal(taken: Sequence[_Taken], error: Json | None) -> list[_Taken]:
    """`error` is None for an item that was cancelled, whose own steps stand."""
    real = [step for step in taken if step.name != _ON_THE_WAY_OUT]
    failed = [step for step in real if step.problem is not None]
    followed = _followed_branches(real)
    fatal = [step for step in failed if not any(branch in followed for _, branch in _branches(step.key))]
    if error is None:
        return [step for step in fatal if step.items]
    named = [step for step in failed if (step.problem or "")[:_COMPARED] in error["message"]]
    if (branch := error.get("unfit_in")) is not None:
        answers = [step for step in real if step.kind == "model" and step.key.startswith(branch)]
        fatal += answers[-1:]
    elif not {step.key for step in named} & {step.key for step in fatal}:
        # It failed so soon that a branch beside it had yet to begin.
        fatal += sorted(named, key=lambda step: step.ended)[-1:]
    last_success = max((step.started for step in real if step.problem is None), default=_FIRST)
    return fatal + [step for step in taken if step.name == _ON_THE_WAY_OUT and step.started >= last_success]


def _branches(key: str) -> Iterator[tuple[str, str]]:
    """Yields each branch that a step is in, and last the step itself, with the branch around it."""
    around = ""
    for name in key.split("/"):
        yield around, f"{around}{name}/"
        around = f"{around}{name}/"


def _followed_branches(steps: Sequence[_Taken]) -> set[str]:
    """Returns the branches and steps after whose end the branch around them began something else."""
    began: dict[tuple[str, str], _Moment] = {}
    ended: dict[tuple[str, str], _Moment] = {}
    for step in steps:
        got_nowhere = step.problem is not None or step.name.startswith(_PAUSE)
        for place in _branches(step.key):
            around, branch = place
            ended[place] = max(ended.get(place, _FIRST), step.ended)
            # Tries that did nothing but fail are all given back.
            if not (got_nowhere and branch.startswith(_ANOTHER_TRY, len(around))):
                began[place] = min(began.get(place, step.started), step.started)
    latest: dict[str, _Moment] = defaultdict(lambda: _FIRST)
    for (around, _), when in began.items():
        latest[around] = max(latest[around], when)
    return {branch for (around, branch), when in ended.items() if latest[around] > when}
