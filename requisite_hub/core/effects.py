"""What a step does to its run besides returning. A durable run saves that with the outcome, since a replay skips it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.core.ledger import Ledger, TraceStep
from requisite_hub.core.questions import RunError
from requisite_hub.core.runs import Run
from requisite_hub.core.steps import StepKind


def as_stored(value: object) -> Any:
    """Returns the value as a checkpoint gives it back. Raises `ValueError` if that would not be equal to it."""
    try:
        stored = decode(encode(value))
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    if stored != value:
        raise ValueError(_difference(value, stored))
    return stored


def _difference(value: Any, stored: Any) -> str:
    if type(stored) is dict and isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                return f"the key {key!r:.60} would come back as text"
            if item != stored[key]:
                return f"under '{key}', {_difference(item, stored[key])}"
    if type(stored) is list and isinstance(value, list):
        return next(_difference(item, back) for item, back in zip(value, stored, strict=True) if item != back)
    return f"the {type(value).__name__} {value!r:.60} would come back as {stored!r:.60}"


async def step_with_effects(
    run: Run,
    kind: StepKind,
    name: str,
    work: Callable[[Run], Awaitable[Json]],
    *,
    repeatable: bool,
    given: object = None,
) -> Json:
    """Takes a step in which users' code runs, and may spend, keep artifacts, change `state` or stop the run."""
    if not run.steps.durable:
        return await run.step(kind, name, lambda: work(run), repeatable=repeatable)
    inside = Ledger(run.name, run.ledger)
    made = False

    async def action() -> Json:
        nonlocal made
        before, _ = stored_state(run.state)
        outcome = await work(replace(run, ledger=inside))
        made = True
        after, fault = stored_state(run.state)
        changes = state_changes(before, after)
        effects = {
            "trace": [step.to_json() for step in inside.trace],
            "artifacts": inside.artifacts,
            "notices": list(inside.notices),
            **changes,
            "version": _new_version(run, changed_keys(changes)),
            "stopped": inside.stopped,
            "fault": fault,
        }
        return {**outcome, "effects": effects} if any(effects.values()) else outcome

    outcome = await run.step(kind, name, action, repeatable=repeatable, given=given)
    if effects := outcome.get("effects"):
        run.ledger.stopped |= effects["stopped"]
        if not made:
            _replay(effects, run)
        if fault := effects.get("fault"):
            raise RunError(
                f"After '{name}', context.state holds what a durable run cannot store: {fault}. "
                "Use JSON values, and give connections and other objects as Hub(deps=)."
            )
    return outcome


def stored_state(state: Json) -> tuple[Json, str | None]:
    """Returns what can be stored of a run's state, and what is wrong with the rest."""
    stored: Json = {}
    fault = None
    for key, value in list(state.items()):
        try:
            stored |= as_stored({key: value})
        except ValueError as error:
            fault = str(error)
    return stored, fault


def state_changes(before: Json, after: Json) -> Json:
    """Returns the keys that were set, as `state`, and those that were `removed`. As JSON, 1 is not True."""
    return {
        "state": {key: now for key, now in after.items() if key not in before or encode(before[key]) != encode(now)},
        "removed": [key for key in before if key not in after],
    }


def changed_keys(changes: Json) -> list[str]:
    return [*changes["state"], *changes.get("removed", ())]


def change_state(state: Json, changes: Json, keys: Iterable[str]) -> None:
    for key in keys:
        if key in changes["state"]:
            state[key] = changes["state"][key]
        else:
            state.pop(key, None)


def _new_version(run: Run, keys: Sequence[str]) -> int:
    version = 1 + max(run.state_versions.values(), default=0) if keys else 0
    run.state_versions.update(dict.fromkeys(keys, version))
    return version


def _replay(effects: Json, run: Run) -> None:
    # Steps that ran side by side are replayed in another order than the one in which they ended.
    version: int = effects.get("version", 0)
    newer = [key for key in changed_keys(effects) if version >= run.state_versions.get(key, 0)]
    run.state_versions.update(dict.fromkeys(newer, version))
    change_state(run.state, effects, newer)
    for step in effects["trace"]:
        run.ledger.record(TraceStep.from_json(step))
    for artifact, text in effects["artifacts"].items():
        run.ledger.keep(artifact, text)
    for notice in effects.get("notices", ()):
        run.ledger.note_notice(notice)
