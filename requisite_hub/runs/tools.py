"""Durable runs as hosts see them: a tool's result, `hub_run`, and the tasks extension."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Runnable
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import HubError, ProtocolError
from requisite_hub.runs.questions import RunError, question_of
from requisite_hub.runs.views import unfinished
from requisite_hub.wire import protocol

if TYPE_CHECKING:
    from requisite_hub.runs.service import Runs

RUN_KEY = "requisite-hub/run"
_INPUT = {"type": "object", "properties": {"run_id": {"type": "string"}}, "required": ["run_id"]}
_FAILED = "The run failed. `requisite-hub runs show` and the hub's log say why."
_TASK_STATUS = {"running": "working", "waiting": "input_required", "cancelled": "cancelled"}


async def call(part: "Runs", runnable: Runnable, prompt: str, context: CallContext, options: Json) -> Result:
    as_task = context.direct and context.host.modern and context.host.has_extension(protocol.TASKS_EXTENSION)
    # A task's questions go through `tasks/get`, not through this call.
    waiter = await part.waiter(None, CallContext() if as_task else context)
    run = await waiter.start(await part.checked(runnable, prompt, context, options), 0 if as_task else runnable.wait)
    if as_task:
        # One that has ended already is fetched like any other.
        return Result({"resultType": "task", **_task(part, run), "status": "working"})
    return _result(run, waiter.ending)


def answer(content: str, status: str | None) -> Result:
    """An answer that was cut off or withheld must not pass for a whole one."""
    if status in ("truncated", "refused"):
        return Result.error(f"The answer is incomplete ({status}):\n{content}", "run_failed")
    return Result.of_text(content)


def _result(run: Json, ending: Json) -> Result:
    if run["status"] == "done":
        result = answer(ending["content"], ending.get("status"))
    elif run["status"] == "failed":
        expected = ending["error"]["expected"]
        result = Result.error(ending["error"]["message"] if expected else _FAILED, "run_failed")
    elif run["status"] == "cancelled":
        result = Result.error(f"Run {run['id']} was cancelled.", "run_cancelled")
    else:
        text = f'{unfinished(run)}\nCall hub_run with {{"run_id": "{run["id"]}"}} to wait for its answer.'
        result = Result.of_text(text, {"run_id": run["id"], "status": run["status"]})
    return result.note(RUN_KEY, run["id"])


class HubRun(Tool):
    """It only waits. Nothing that a model can call answers a run's question."""

    def __init__(self, part: "Runs") -> None:
        self._part, self.timeout = part, part.needs.config.settings.limits.run_timeout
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
            supervisor = await self._part.supervisor()
            row = await supervisor.find(arguments["run_id"], context.caller.id)
            waiter, offered = await self._part.waiter(row.id, context), self._part.offered.get(row.name)
            run = await waiter.follow(max((offered or Runnable).wait, 1), through_waits=True)
        except HubError as error:
            return Result.error(str(error), "run_unknown")
        return _result(run, waiter.ending)


def _task(part: "Runs", run: Json) -> Json:
    def when(seconds: float) -> str:
        return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    kept = part.needs.config.settings.runs.keep_days * 86400
    return {
        "taskId": run["id"],
        "status": _TASK_STATUS.get(run["status"], "completed"),
        "createdAt": when(run["started"]),
        "lastUpdatedAt": when(run["updated"]),
        "ttlMs": int((run["ended"] - run["started"] + kept) * 1000) if run["ended"] else None,
        "pollIntervalMs": 500,
    }


async def answer_task(part: "Runs", method: str, params: Json, context: CallContext) -> Result:
    supervisor = await part.supervisor()
    try:
        row = await supervisor.find(params["taskId"] if context.host.modern else "", context.caller.id)
    except RunError:
        raise ProtocolError(protocol.INVALID_PARAMS, "There is no such task.") from None
    if method == "tasks/cancel":
        await supervisor.cancel(row.id)
        return Result({})
    (run,) = await supervisor.described([row])
    waiting = {question["id"]: question_of(question) for question in run["waiting_for"]}
    if method == "tasks/update":
        answers = params.get("inputResponses")
        if not isinstance(answers, dict):
            raise ProtocolError(protocol.INVALID_PARAMS, "'inputResponses' must be an object.")
        for id, answer in answers.items():
            if id in waiting and isinstance(answer, dict) and answer.get("action") != "cancel":
                try:
                    await supervisor.answer(row.id, id, waiting[id], answer)
                except RunError as error:
                    raise ProtocolError(protocol.INVALID_PARAMS, str(error)) from error
        return Result({})
    task = _task(part, run)
    if waiting and context.host.can("elicitation/create"):
        task["inputRequests"] = {id: {"method": "elicitation/create", "params": q.form} for id, q in waiting.items()}
    elif waiting:  # This host cannot be asked, so for it the run is still at work.
        task |= {"status": "working", "statusMessage": f"It waits for `requisite-hub runs approve {row.id}`."}
    elif run["status"] == "failed" and not row.ending["error"]["expected"]:
        task |= {"status": "failed", "error": {"code": protocol.INTERNAL_ERROR, "message": _FAILED}}
    elif task["status"] == "completed":
        task["result"] = {**_result(run, row.ending).fields, "resultType": "complete"}
    return Result(task)
