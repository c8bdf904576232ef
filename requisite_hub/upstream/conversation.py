"""Sees one caller's request through to its answer, across whatever the server asks on the way."""

import asyncio

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import MISSING_CAPABILITY, CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream.connection import Connection
from requisite_hub.wire import protocol
from requisite_hub.wire.messages import RpcMessage

ROUNDS = 32
"""How often a server may answer one request with more questions."""


async def converse(
    connection: Connection, method: str, params: Json, context: CallContext, tool: Json | None = None
) -> Result:
    """`tool` is the definition of the tool being called, if one is."""
    if context.relay:
        params = {**context.relay, **params}
    exchange = _with_new_server if connection.modern else _with_old_server
    try:
        return await exchange(connection, method, params, context, tool)
    except ProtocolError as error:
        if error.code != protocol.URL_ELICITATION_REQUIRED or not isinstance(error.data, dict):
            raise
        host, pages = context.host, error.data.get("elicitations") or []
        if context.direct and not host.modern:
            for page in pages:
                connection.questions.remember_link(page, host)
            raise
        # Only an old-era host knows this error. Anyone else is sent to the pages, and the request is made again.
        refusal = ProtocolError(protocol.SERVER_FAILED, f"{error} Open {', '.join(str(p.get('url')) for p in pages)}")
        for page in pages:
            can_ask = host.can("elicitation/create", page)
            if not can_ask or (await context.ask("elicitation/create", page)).get("action") != "accept":
                raise refusal from error
        try:
            return await exchange(connection, method, params, context, tool)
        except ProtocolError as again:
            raise refusal if again.code == protocol.URL_ELICITATION_REQUIRED else again from error


async def _with_new_server(
    connection: Connection, method: str, params: Json, context: CallContext, tool: Json | None
) -> Result:
    params.pop("task", None)  # The old era's way to ask for a task.
    headers = (
        protocol.parameter_headers(tool, params["arguments"]) if tool and connection.transport.has_exchanges else None
    )
    try:
        result = await connection.request(method, params, context, headers)
    except ProtocolError as error:
        if (
            error.code != MISSING_CAPABILITY
            or protocol.TASKS_EXTENSION not in str(error.data)
            or not tool
            or (context.direct and context.host.modern)
        ):
            raise
        context = context.but(polls_tasks=True)
        result = await connection.request(method, params, context, headers)
    if result.is_complete or (context.direct and context.host.modern):
        return result
    try:
        for _ in range(ROUNDS):
            if result.get("resultType") == "task":
                return await _poll(connection, result, context)
            params = {key: value for key, value in params.items() if key not in ("inputResponses", "requestState")}
            if "requestState" in result.fields:
                params["requestState"] = result.get("requestState")
            if answers := await _answers(connection, result, context):
                params["inputResponses"] = answers
            elif "requestState" in params:
                await asyncio.sleep(0.1)  # It only wants to be asked again.
            else:
                raise OutcomeUnknown(f"it answered with a '{result.get('resultType')}' result that cannot be followed")
            if (result := await connection.request(method, params, context, headers)).is_complete:
                return result
    except Unavailable as error:
        raise OutcomeUnknown(str(error)) from error  # Earlier rounds may have done part of the work.
    raise OutcomeUnknown(f"it still had questions after {ROUNDS} rounds")


async def _answers(connection: Connection, result: Result, context: CallContext) -> Json:
    return {
        key: await connection.questions.ask(question.get("method"), question.get("params"), context)
        for key, question in result.get("inputRequests", {}).items()
    }


async def _poll(connection: Connection, task: Result, context: CallContext) -> Result:
    """Wait for a new-era task, for a caller that knows nothing of them."""
    which, answered = {"taskId": task.get("taskId")}, set[str]()
    try:
        while (task := await connection.request("tasks/get", dict(which), context)).get("status") in (
            "working",
            "input_required",
        ):
            task.fields["inputRequests"] = {
                key: q for key, q in task.get("inputRequests", {}).items() if key not in answered
            }
            if answers := await _answers(connection, task, context):
                await connection.request("tasks/update", {**which, "inputResponses": answers}, context)
                answered.update(answers)
            await asyncio.sleep(min(max(task.get("pollIntervalMs", 500), 50), 5000) / 1000)
    except asyncio.CancelledError:
        connection.request_in_background("tasks/cancel", which, context)
        raise
    if task.get("error"):
        raise RpcMessage(error=task.get("error")).failure()
    return (
        Result(task.get("result"))
        if task.get("result")
        else Result.error(f"The server's task was {task.get('status')}.")
    )


async def _as_old_task(connection: Connection, params: Json, context: CallContext) -> Result:
    """The tool runs only as an old-era task, and the caller asked for none. So the hub starts one and waits for it."""
    started = await _with_old_server(connection, "tools/call", {**params, "task": {}}, context)
    if (task_id := started.get("task", {}).get("taskId")) is None:
        return started
    try:
        return await _with_old_server(connection, "tasks/result", {"taskId": task_id}, context)
    except Unavailable as error:
        raise OutcomeUnknown(str(error)) from error
    except asyncio.CancelledError:
        connection.request_in_background("tasks/cancel", {"taskId": task_id})
        raise


async def _with_old_server(
    connection: Connection, method: str, params: Json, context: CallContext, tool: Json | None = None
) -> Result:
    if (
        tool
        and "execution" in tool
        and (tool["execution"] or {}).get("taskSupport") == "required"
        and "task" not in params
    ):
        return await _as_old_task(connection, params, context)
    questions, host = connection.questions, context.host
    if questions.awaits_roots and host.can("roots/list"):
        await questions.supply_roots(context, lambda: connection.notify("notifications/roots/list_changed"))
    name = params.get("name", method)
    if host.capabilities and not connection.transport.has_exchanges and questions.needs_turn(name, host):
        async with questions.attribution.turn(name, context):
            return await connection.request(method, params, context)
    return await connection.request(method, params, context)
