"""Sees one caller's request through to its answer, across whatever the server asks on the way."""

import asyncio
import functools
from collections.abc import Coroutine
from typing import Any

from requisite_hub._runtime.arguments import parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import MISSING_CAPABILITY, CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream import polling
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.tasks import RELATED_TASK
from requisite_hub.upstream.transport import HEADER_MISMATCH, HeadersRefused
from requisite_hub.wire import protocol

ROUNDS = 32
"""How often a server may answer one request with more questions."""


async def converse(
    connection: Connection, method: str, params: Json, context: CallContext, tool: Json | None = None
) -> Result:
    """`tool` is the definition of the tool being called, if one is."""
    if traced := context.traced:
        # The span's own context comes back with its `traceparent`, and with `traced` unset.
        inside = functools.partial(converse, connection, method, params, tool=tool)
        result: Result = await traced(connection.questions.server, method, params, context, inside)
        return result
    if context.relay:
        params = {**context.relay, **params}
    exchange = _with_new_server if connection.modern else _with_old_server
    try:
        return await exchange(connection, method, params, context, tool)
    except ProtocolError as error:
        if error.code != protocol.URL_ELICITATION_REQUIRED or not isinstance(error.data, dict):
            raise
        host = context.host
        listed = error.data.get("elicitations") or []
        pages = [connection.questions.for_host("elicitation/create", page) or {} for page in listed]
        if context.direct and not host.modern:
            for page in pages:
                connection.questions.remember_link(page, host)
            error.data["elicitations"] = pages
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
    headers = None
    if tool and tool["name"] in connection.mirroring:
        headers = protocol.parameter_headers(connection.mirroring[tool["name"]], parsed(params["arguments"]))
    try:
        result = await connection.request(method, params, context, headers)
    except ProtocolError as error:
        if error.code == HEADER_MISMATCH:
            raise HeadersRefused(f"it refused the request's headers: {error}") from error
        if (
            error.code != MISSING_CAPABILITY
            or protocol.TASKS_EXTENSION not in str(error.data)
            or not tool
            or (context.direct and context.host.modern)
        ):
            raise
        context = context.but(polls_tasks=True)
        result = await connection.request(method, params, context, headers)
    if result.is_complete and method != "tasks/get":
        return result
    if context.direct and context.host.modern:
        return _name_the_asker(result, connection)
    if result.is_complete:
        return result
    try:
        for _ in range(ROUNDS):
            if result.get("resultType") == "task":
                return await polling.wait_for_task(connection, result, context)
            params = {key: value for key, value in params.items() if key not in ("inputResponses", "requestState")}
            if "requestState" in result.fields:
                params["requestState"] = result.get("requestState")
            if answers := await polling.answers(connection, result.get("inputRequests", {}), context):
                params["inputResponses"] = answers
            elif "requestState" in params:
                await asyncio.sleep(0.1)  # It only wants to be asked again.
            else:
                raise OutcomeUnknown(f"it answered with a '{result.get('resultType')}' result that cannot be followed")
            if (result := await connection.request(method, params, context, headers)).is_complete:
                return result
    except Unavailable as error:
        raise OutcomeUnknown(*error.args) from error  # Earlier rounds may have done part of the work.
    raise OutcomeUnknown(f"it still had questions after {ROUNDS} rounds")


def _name_the_asker(result: Result, connection: Connection) -> Result:
    """Makes the questions in a result that goes straight to a new-era host say which server asks them."""
    questions = result.get("inputRequests")
    for question in questions.values() if isinstance(questions, dict) else ():
        if isinstance(question, dict) and "params" in question:
            question["params"] = connection.questions.for_host(question.get("method"), question["params"])
    return result


async def _as_old_task(connection: Connection, params: Json, context: CallContext) -> Result:
    """The tool runs only as an old-era task, and the caller asked for none. So the hub starts one and waits for it."""
    context = context.but(polls_tasks=True)
    started = await _with_old_server(connection, "tools/call", {**params, "task": {}}, context)
    if (task_id := started.get("task", {}).get("taskId")) is None:
        return started
    try:
        result = await _with_old_server(connection, "tasks/result", {"taskId": task_id}, context)
    except (Unavailable, OutcomeUnknown, asyncio.CancelledError) as error:
        connection.request_in_background("tasks/cancel", {"taskId": task_id})
        if isinstance(error, Unavailable):
            raise OutcomeUnknown(*error.args) from error
        raise
    finally:
        connection.questions.tasks.forget(task_id)
    result.meta.pop(RELATED_TASK, None)  # The caller knows of no task.
    return result


def _with_old_server(
    connection: Connection, method: str, params: Json, context: CallContext, tool: Json | None = None
) -> Coroutine[Any, Any, Result]:
    # Not async, so that a call for a host which cannot be asked anything has one frame less to pass.
    if (
        tool
        and "execution" in tool
        and (tool["execution"] or {}).get("taskSupport") == "required"
        and "task" not in params
    ):
        return _as_old_task(connection, params, context)
    if context.host.capabilities:
        return _open_to_questions(connection, method, params, context)
    return connection.request(method, params, context)


async def _open_to_questions(connection: Connection, method: str, params: Json, context: CallContext) -> Result:
    questions = connection.questions
    host = context.host
    if questions.awaits_roots and host.can("roots/list"):
        await questions.supply_roots(context, lambda: connection.notify("notifications/roots/list_changed"))
    name = params.get("name", method)
    if not connection.transport.has_exchanges and questions.needs_turn(name, host):
        async with questions.attribution.turn(name, context):
            return await connection.request(method, params, context)
    return await connection.request(method, params, context)
