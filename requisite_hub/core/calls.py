"""How a run makes tool calls. An agent's turn, a tool node and a `Call` step all come through here."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.batches import CopiedStateError
from requisite_hub.core.context import CallContext
from requisite_hub.core.effects import step_with_effects
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Run
from requisite_hub.core.tools import Toolset
from requisite_hub.core.waiting import tell_of_waiting
from requisite_hub.errors import CapabilityError, HubError

T = TypeVar("T")
SIDE_BY_SIDE = 32
"""How many read-only calls of one turn run at once."""
RUN_KEY = "requisite-hub/run"
"""In a result's `_meta`, the id of the run that it is about."""
RESULT_KEY = "requisite-hub/result"
"""In a result's `_meta`, how that run stands and what it has spent."""
WAIT_KEY = "requisite-hub/wait"
"""In a call's `_meta`, the seconds to wait for a durable run."""
STORE_AWAY = "store_away"
"""The error kind of a call that is to be made again just as it was, since only the hub's store knows its answer."""
_STORE_AWAY_PAUSE = 3
_WAITER = "hub_run"


async def tool_step(
    run: Run, name: str, make: Callable[[Run], Awaitable[Result]], *, reads: bool, given: object
) -> Result:
    """Makes one call as a step of the run."""

    async def work(inside: Run) -> Json:
        result = await make(inside)
        return {**result.to_dict(), "source": result.source}

    return Result(await step_with_effects(run, "tool", name, work, repeatable=reads, given=given))


async def answer_to(client: Toolset, name: str, arguments: Json, context: CallContext) -> Result:
    """Calls a tool and returns its answer. A refusal is an error result, and another hub's run is waited for."""
    try:
        result = await client.call(name, arguments, context)
        if "structuredContent" in result.fields and unfinished_run(result):
            return await _followed(client, name, result, context)
    except CopiedStateError:
        raise
    except HubError as error:
        return Result.error(str(error), "unknown_tool" if isinstance(error, CapabilityError) else None)
    return result


async def when_its_store_is_back(client: Toolset, name: str, arguments: Json, context: CallContext) -> Result:
    """Calls another hub's `hub_run`, or a durable tool. An outage there is waited out."""
    while (result := await client.call(name, arguments, context)).error_kind == STORE_AWAY:
        tell_of_waiting(f"The other hub says: {result.text}")
        await asyncio.sleep(_STORE_AWAY_PAUSE)
    return result


def unfinished_run(result: Result) -> str | None:
    """Returns the id of the run, if a result is a hub's notice that it is still going or waits."""
    if RUN_KEY not in result.meta or result.is_error:
        return None
    handle = result.structured
    if not isinstance(handle, dict) or handle.get("status") not in ("running", "waiting"):
        return None
    return str(handle["run_id"]) if handle.get("run_id") == result.meta[RUN_KEY] else None


async def _followed(client: Toolset, name: str, first: Result, context: CallContext) -> Result:
    """The other hub's `hub_run` has the same prefix here as the tool that began the run."""
    context = context.but(scope=None, needs_approval=False)
    began = (name, (first.answered_by or "").replace(".", "_"))
    waiters = [
        tool["name"]
        for tool in await client.tools(context)
        if tool["name"].endswith(_WAITER) and any(each.startswith(tool["name"][: -len(_WAITER)]) for each in began)
    ]
    run_id = unfinished_run(first)
    for waiter in sorted(waiters, key=len, reverse=True):
        result = first
        while unfinished_run(result):
            result = await when_its_store_is_back(client, waiter, {"run_id": run_id}, context)
        if RUN_KEY in result.meta:
            result.answered_by = first.answered_by
            return result
        if result.error_kind != "run_unknown":
            return Result.error(
                f"{name} began run {run_id}, which could not be followed: {result.text}", "outcome_unknown"
            )
    message = f"{name} began run {run_id}, which has no answer yet. Allow that hub's hub_run, to wait for it."
    return Result.error(message, "outcome_unknown")


def groups(reading: Sequence[bool]) -> Iterator[range]:
    """Yields the positions of the calls that may run together. No read overtakes a write that was asked for before."""
    start = 0
    while start < len(reading):
        end = start + 1
        while reading[start] and end < len(reading) and reading[end] and end - start < SIDE_BY_SIDE:
            end += 1
        yield range(start, end)
        start = end


async def side_by_side(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Awaits all of the work. Each gets to its end before another's failure is raised, so that none is cut off."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    finally:
        await portal.stop(*tasks)
    raise_first([outcome for outcome in outcomes if isinstance(outcome, BaseException)])
    return cast(list[T], outcomes)


def raise_first(errors: Sequence[BaseException]) -> None:
    """Raises the first of these, if there is one. A cancellation goes before any failure."""
    if errors:
        raise next((error for error in errors if not isinstance(error, Exception)), errors[0])
