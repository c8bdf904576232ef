"""Runs as hosts see them: a tool's result, `hub_run`, and the tasks extension."""

from datetime import UTC, datetime

from requisite_hub._runtime.codec import Json
from requisite_hub.core.calls import RESULT_KEY, RUN_KEY, STORE_AWAY, WAIT_KEY
from requisite_hub.core.context import CallContext
from requisite_hub.core.questions import Question, RunError
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Runnable, RunResult
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import HubError, ProtocolError
from requisite_hub.runs import views
from requisite_hub.runs.questions import FEW
from requisite_hub.runs.service import Runs
from requisite_hub.runs.starts import KeyUnchecked, Start
from requisite_hub.runs.views import RunRecord
from requisite_hub.store.errors import StoreOutage
from requisite_hub.wire import protocol

_LONGEST_WAIT = 300
_INPUT = {"type": "object", "properties": {"run_id": {"type": "string"}}, "required": ["run_id"]}
_FAILED = "The run failed. `requisite-hub runs show` and the hub's log say why."
_TASK_STATUS = {"running": "working", "waiting": "input_required", "cancelled": "cancelled"}


def _wait_asked_for(context: CallContext) -> float | None:
    """Returns how long another hub wants this call to wait, if it has said."""
    seconds = ((context.relay or {}).get("_meta") or {}).get(WAIT_KEY) if context.direct else None
    return min(seconds, _LONGEST_WAIT) if isinstance(seconds, int | float) and seconds >= 0 else None


async def call(runs: Runs, start: Start, key: object) -> Result:
    """Starts a durable run for a host, and waits for as long as the tool says."""
    context = start.context
    as_task = context.direct and context.host.modern and context.host.has_extension(protocol.TASKS_EXTENSION)
    # A task's questions go through `tasks/get`, not through this call.
    waiter, values = await runs.prepare(
        start, key, CallContext(context.caller, context.profile) if as_task else context
    )
    asked = 0 if as_task else _wait_asked_for(context)
    try:
        run = await waiter.start(values, start.runnable.wait if asked is None else asked)
    except KeyUnchecked as error:
        return Result.error(str(error), STORE_AWAY).note(RUN_KEY, waiter.run)
    if as_task:
        # One that has ended already is fetched like any other.
        task = {"resultType": "task", **_task(runs, run), "status": "working"}
        if caveat := waiter.ending.get("caveat"):
            task["statusMessage"] = caveat
        return Result(task)
    return _result(run, waiter.ending)


def answer(result: RunResult) -> Result:
    """Returns an ended run as its tool's result. An answer that was cut short must not pass for a whole one."""
    if result.status in ("done", "stopped"):
        answered = Result.of_text(result.content, result.structured)
    else:
        answered = Result.error(f"The answer is incomplete ({result.status}):\n{result.content}", "run_failed")
    if result.caveat:
        answered.fields["content"].append({"type": "text", "text": result.caveat})
    if result.notice:
        answered.tell(result.notice)
    return answered.note(RUN_KEY, result.run_id).note(RESULT_KEY, _summary(result))


def _summary(result: RunResult) -> Json:
    return {
        "status": result.status,
        "usage": result.usage.to_json(),
        "cost_usd": result.cost_usd,
        "tool_calls_executed": result.tool_calls_executed,
    }


def _result(run: RunRecord, ending: Json) -> Result:
    id, so_far = run["id"], views.result_of(run["id"], ending)
    summary = _summary(so_far) | {"status": run["status"], "cost_usd": run["cost_usd"]}
    if run["status"] == "done":
        return answer(so_far)
    if run["status"] == "failed":
        result = Result.error(ending["error"]["message"] if ending["error"]["expected"] else _FAILED, "run_failed")
    elif run["status"] == "cancelled":
        result = Result.error(f"Run {id} was cancelled.", "run_cancelled")
        summary["status"] = "stopped"
    else:
        text = f'{views.unfinished(run)}\nCall hub_run with {{"run_id": "{id}"}} to wait for its answer.'
        if so_far.caveat:
            text += f"\n{so_far.caveat}"
        result = Result.of_text(text, {"run_id": id, "status": run["status"]})
        summary["waiting_for"] = run["waiting_for"]
    return result.note(RUN_KEY, id).note(RESULT_KEY, summary)


class HubRun(Tool):
    """It only waits. Nothing that a model can call answers a run's question."""

    def __init__(self, runs: Runs) -> None:
        self._runs = runs
        self.timeout = runs.needs.config.settings.limits.run_timeout
        self.definition = {
            "name": "hub_run",
            "description": "Wait for a run that returned a run_id in place of its answer, and get that answer.",
            "inputSchema": _INPUT,
            "annotations": {**Permission.READ_ONLY.annotations, "openWorldHint": False},
        }

    async def call(self, arguments: Json, context: CallContext) -> Result:
        if faults := Checker(_INPUT).faults(arguments):
            return wrong_arguments(self.name, _INPUT, faults)
        try:
            row = await (await self._runs.desk(context)).find_own(arguments["run_id"])
            waiter = await self._runs.waiter(row.id, row.name, context)
            if (asked := _wait_asked_for(context)) is not None:
                run = await waiter.follow(asked)
            else:
                run = await waiter.follow(max(self._runs.offered.get(row.name, Runnable).wait, 1), through_waits=True)
        except StoreOutage as error:
            return Result.error(f"The run cannot be looked at just now, and is not lost. {error}", STORE_AWAY)
        except HubError as error:
            return Result.error(str(error), "run_unknown")
        return _result(run, waiter.ending)


def _task(runs: Runs, run: RunRecord) -> Json:
    def when(seconds: float) -> str:
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    kept = runs.needs.config.settings.runs.keep_days * 86400
    return {
        "taskId": run["id"],
        "status": _TASK_STATUS.get(run["status"], "completed"),
        "createdAt": when(run["started"]),
        "lastUpdatedAt": when(run["updated"]),
        "ttlMs": int((run["ended"] - run["started"] + kept) * 1000) if run["ended"] else None,
        "pollIntervalMs": 500,
    }


async def answer_task(runs: Runs, method: str, params: Json, context: CallContext) -> Result:
    desk = await runs.desk(context)
    try:
        row = await desk.find_own(params["taskId"] if context.host.modern else "")
    except RunError:
        raise ProtocolError(protocol.INVALID_PARAMS, "There is no such task.") from None
    if method == "tasks/cancel":
        await desk.supervisor.answers.cancel(row.id)
        return Result({})
    if method == "tasks/update":
        replies = params.get("inputResponses")
        if not isinstance(replies, dict):
            raise ProtocolError(protocol.INVALID_PARAMS, "'inputResponses' must be an object.")
        for id, reply in replies.items():
            if isinstance(reply, dict) and reply.get("action") != "cancel":
                try:
                    for waiting in await desk.waiting_for(row, id=id):
                        await desk.answer(row, Question(**waiting), reply)
                except RunError as error:
                    raise ProtocolError(protocol.INVALID_PARAMS, str(error)) from error
        await desk.resume(row)
        return Result({})
    run = await desk.described(row, most=FEW)
    questions = [Question(**waiting) for waiting in run["waiting_for"]]
    task = _task(runs, run)
    theirs = [question for question in questions if desk.may_answer(row, question)]
    if theirs and context.host.can("elicitation/create"):
        task["inputRequests"] = {one.id: {"method": "elicitation/create", "params": one.form} for one in theirs}
    elif questions:  # This host cannot answer, so for it the run is still at work.
        task |= {"status": "working", "statusMessage": f"It waits for `requisite-hub runs approve {row.id}`."}
    elif run["status"] == "failed" and not row.ending["error"]["expected"]:
        task |= {"status": "failed", "error": {"code": protocol.INTERNAL_ERROR, "message": _FAILED}}
    elif task["status"] == "completed":
        task["result"] = {**_result(run, row.ending).fields, "resultType": "complete"}
    return Result(task)
