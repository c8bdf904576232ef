"""Which steps `runs retry` takes again: those that the run failed of, and none whose failure it had got past."""

from collections.abc import Sequence

from requisite_hub._runtime.codec import Json
from requisite_hub.runs import views
from requisite_hub.runs.checkpoints import Checkpoint, Checkpoints
from requisite_hub.runs.transitions import Row

_ON_THE_WAY_OUT = "save conversation"
"""An agent that fails still saves what it has done."""
_COMPARED = 200


async def steps_to_take_again(tree: Sequence[Row], checkpoints: Checkpoints) -> dict[str, dict[str, int]]:
    """For the run and each failed item that goes on with it, returns the last void segment of each step."""
    root = next(row for row in tree if row.parent is None)
    children: dict[str, list[Row]] = {}
    for row in tree:
        children.setdefault(row.parent, []).append(row)
    void = {}
    going_on = [root]
    while going_on:
        row = going_on.pop()
        if row.state == "failed":
            earlier = row.retried or {}
            steps = await checkpoints.read(row.id, row.segment)
            standing = [step for step in steps if step.segment > earlier.get(step.key, 0)]
            void[row.id] = earlier | dict.fromkeys(_fatal(standing, row.ending["error"]), row.segment)
        for item in children.get(row.id, ()):
            # The failures that a Map has collected are part of its answer.
            if item.state == "cancelled" or (item.state == "failed" and not item.keep_going):
                going_on.append(item)
    return void


def _fatal(steps: Sequence[Checkpoint], error: Json) -> list[str]:
    """Going back from the end of each branch, returns the failed steps up to the last one that worked."""
    problems = {step.key: views.of_step(step.record)["error"] for step in steps}
    real = [step for step in steps if step.record["name"] != _ON_THE_WAY_OUT]
    last_success = max((step.record["started"] for step in real if problems[step.key] is None), default=0)
    fatal = []
    settled: set[str] = set()
    for step in reversed(steps):
        branch = step.key.rpartition("/")[0]
        problem = problems[step.key]
        if branch in settled:
            continue
        if step.record["name"] == _ON_THE_WAY_OUT:
            if step.record["started"] >= last_success:
                fatal.append(step.key)
            continue
        named = problem is not None and problem[:_COMPARED] in error["message"]
        raised_last = "error" in step.record and step.record["started"] >= last_success
        if named or raised_last:
            fatal.append(step.key)
        else:
            settled.add(branch)
    return fatal
