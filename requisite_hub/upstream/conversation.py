"""Sees one caller's request through to its answer, across whatever the server asks on the way."""

import asyncio

from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.core.results import Result
from requisite_hub.upstream.connection import Connection
from requisite_hub.wire import protocol

ROUNDS = 32
"""How often a server may answer one request with more questions."""


async def converse(
    connection: Connection, method: str, params: Json, context: CallContext, headers: dict[str, str] | None = None
) -> Result:
    if context.relay:
        params = {**context.relay, **params}
    if not connection.modern:
        return await _with_old_server(connection, method, params, context)
    params.pop("task", None)  # The old era's way to ask for a task.
    result = await connection.request(method, params, context, headers)
    if result.is_complete or (context.direct and context.host.modern):
        return result
    for _ in range(ROUNDS):
        if result.get("resultType") != "input_required":
            raise OutcomeUnknown(f"it answered with a '{result.get('resultType')}' result, which nobody asked for")
        params = {key: value for key, value in params.items() if key not in ("inputResponses", "requestState")}
        if questions := result.get("inputRequests"):
            params["inputResponses"] = {
                key: await connection.questions.ask(question.get("method"), question.get("params"), context)
                for key, question in questions.items()
            }
        else:
            await asyncio.sleep(0.1)  # It only wants to be asked again.
        if "requestState" in result.fields:
            params["requestState"] = result.get("requestState")
        try:
            result = await connection.request(method, params, context, headers)
        except Unavailable as error:
            raise OutcomeUnknown(str(error)) from error  # Earlier rounds may have done part of the work.
        if result.is_complete:
            return result
    raise OutcomeUnknown(f"it still had questions after {ROUNDS} rounds")


async def _with_old_server(connection: Connection, method: str, params: Json, context: CallContext) -> Result:
    questions, host = connection.questions, context.host
    if questions.awaits_roots and host.can("roots/list"):
        await questions.supply_roots(context, lambda: connection.notify("notifications/roots/list_changed"))
    try:
        name = params.get("name", method)
        if host.capabilities and not connection.transport.has_exchanges and questions.needs_turn(name, host):
            async with questions.turn(name, host):
                return await connection.request(method, params, context)
        return await connection.request(method, params, context)
    except ProtocolError as error:
        if error.code != protocol.URL_ELICITATION_REQUIRED or not isinstance(error.data, dict):
            raise
        pages = error.data.get("elicitations") or []
        if context.direct and not host.modern:
            for page in pages:
                questions.remember_link(page, host)
            raise
        # Only an old-era host knows this error. Anyone else is sent to the pages, and the request is made again.
        refusal = ProtocolError(protocol.SERVER_FAILED, f"{error} Open {', '.join(str(p.get('url')) for p in pages)}")
        for page in pages:
            can_ask = host.can("elicitation/create", page)
            if not can_ask or (await context.ask("elicitation/create", page)).get("action") != "accept":
                raise refusal from error
        try:
            return await connection.request(method, params, context)
        except ProtocolError as again:
            raise refusal if again.code == protocol.URL_ELICITATION_REQUIRED else again from error
