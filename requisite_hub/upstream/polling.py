"""Waits for a new-era server's task, for a caller that knows nothing of tasks."""

import asyncio
import contextlib

from requisite_hub._runtime import portal
from requisite_hub._runtime.backoff import doubling
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError, OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.problems import problem_of, quoting
from requisite_hub.wire import protocol
from requisite_hub.wire.messages import RpcMessage

_UNFINISHED = ("working", "input_required")
_USUAL_INTERVAL = 0.5
_SHORTEST_INTERVAL = 0.05
FAILED_POLLS = 8
"""Polls in a row that may fail, at growing intervals, before the task is cancelled."""


async def answers(connection: Connection, questions: Json, context: CallContext) -> Json:
    """Puts a new-era server's questions to the caller's host, one after another."""
    return {
        key: await connection.questions.ask(question.get("method"), question.get("params"), context)
        for key, question in questions.items()
    }


async def wait_for_task(connection: Connection, task: Result, context: CallContext) -> Result:
    """Returns the task's result. A task that is given up, for whatever reason, is cancelled."""
    task_id = task.get("taskId")
    answered: set[str] = set()
    interval = _interval(task, 0)
    try:
        while True:
            await asyncio.sleep(interval)
            interval = interval or _USUAL_INTERVAL
            task = await _insist(connection, "tasks/get", {"taskId": task_id}, context, interval)
            if task.get("status") not in _UNFINISHED:
                break
            interval = _interval(task, interval)
            unanswered = {key: asked for key, asked in task.get("inputRequests", {}).items() if key not in answered}
            if given := await answers(connection, unanswered, context):
                update = {"taskId": task_id, "inputResponses": given}
                await _insist(connection, "tasks/update", update, context, interval)
                answered.update(given)
    except BaseException:
        portal.spawn(_cancel(connection, task_id, context))
        raise
    if task.get("error"):
        raise RpcMessage(error=task.get("error")).failure()
    if task.get("result"):
        return Result(task.get("result"))
    return Result.error(f"The server's task was {task.get('status')}.")


def _interval(task: Result, otherwise: float) -> float:
    asked = task.get("pollIntervalMs")
    if type(asked) not in (int, float):
        return otherwise
    return max(float(min(asked, 86_400_000)) / 1000, _SHORTEST_INTERVAL)


async def _insist(connection: Connection, method: str, params: Json, context: CallContext, delay: float) -> Result:
    """The task goes on at the server whatever becomes of a request about it, so that is made again."""
    for attempt in range(1, FAILED_POLLS + 1):
        try:
            return await (await connection.successor()).request(method, dict(params), context)
        except (Unavailable, OutcomeUnknown) as error:
            failure: HubError = error
            wait = error.retry_after or 0
        except ProtocolError as error:
            failure = error
            wait = 0
            if error.code != protocol.INTERNAL_ERROR:
                break
        if attempt < FAILED_POLLS:
            await asyncio.sleep(max(delay, wait, doubling(attempt, 0.5, 10)))
    raise OutcomeUnknown(quoting("its task could not be followed", problem_of(failure))) from failure


async def _cancel(connection: Connection, task_id: str, context: CallContext) -> None:
    with contextlib.suppress(HubError, TimeoutError):
        async with asyncio.timeout(10):
            await (await connection.successor()).request("tasks/cancel", {"taskId": task_id}, context)
