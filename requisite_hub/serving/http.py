"""Streamable HTTP for both eras, as an ASGI application that runs on the hub's loop."""

import asyncio
from time import monotonic

from starlette.types import Receive, Scope, Send

from requisite_hub._runtime import portal
from requisite_hub._runtime.arguments import parsed
from requisite_hub._runtime.codec import Json, Raw
from requisite_hub._runtime.descriptors import descriptor_limit
from requisite_hub._runtime.shares import Shares
from requisite_hub.core.context import LOCAL, MISSING_CAPABILITY, CallContext, Caller
from requisite_hub.errors import LimitError, ProtocolError
from requisite_hub.policy.guard import Guard
from requisite_hub.serving.buffers import Buffers, is_a_check
from requisite_hub.serving.dispatch import Dispatcher, check_envelope
from requisite_hub.serving.gate import Gate, TurnedAway
from requisite_hub.serving.http_sessions import HttpSessions
from requisite_hub.serving.pacing import Pacing
from requisite_hub.serving.responses import HttpResponse, respond
from requisite_hub.serving.sessions import Session
from requisite_hub.telemetry.observed import Refusals
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import RpcMessage, Unreadable

_NEW_ERA_STATUS = {protocol.METHOD_NOT_FOUND: 404, MISSING_CAPABILITY: 400}
_VERSION_WITHOUT_HEADER = "2025-03-26"
"""What the specification has a server assume."""


def headers_of(scope: Scope) -> dict[str, str]:
    """A repeated header is joined, so that it cannot pass a check by one value and be routed by another."""
    raw = scope["headers"]
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in raw}
    if len(headers) < len(raw):
        repeated: dict[str, list[str]] = {}
        for name, value in raw:
            repeated.setdefault(name.decode("latin-1"), []).append(value.decode("latin-1"))
        headers = {name: ", ".join(values) for name, values in repeated.items()}
    return headers


class McpEndpoint:
    def __init__(self, dispatcher: Dispatcher, guard: Guard, gate: Gate) -> None:
        self._dispatcher = dispatcher
        self._guard = guard
        self._gate = gate
        self._sessions = HttpSessions(dispatcher)
        self.pacing = Pacing()
        self._buffers = Buffers(lambda: dispatcher.limits, self.pacing)
        self._requests = Shares("open requests", "the system's limit on open files (ulimit -n)")
        self._most_requests = descriptor_limit() // 2
        self._refusals = Refusals(guard.namespace.pool.environment.events)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = headers_of(scope)
        caller = None
        try:
            caller = await self._gate.admit(scope, headers)
            self._requests.take(caller.id, self._most_requests, alone=caller is LOCAL)
            try:
                if scope["method"] != "POST":
                    await self._pace_brief(caller)
                    await self._get_or_delete(scope["method"], caller, headers, receive, send)
                elif caller is LOCAL:
                    await self._post(caller, headers, receive, send)
                else:
                    await self.pacing.metered(caller.id, self._post(caller, headers, receive, send))
            finally:
                self._requests.give_back(caller.id)
            return
        except TurnedAway as error:
            if error.status in (401, 403):
                self._refusals.note(error.status, str(error), scope.get("client"))
            refusal = messages.refusal(None, ProtocolError(protocol.INVALID_REQUEST, str(error)))
            status, more = error.status, error.headers
        except LimitError as error:
            refusal = messages.refusal(None, ProtocolError(protocol.LIMIT_REACHED, str(error)))
            status, more = 429, [(b"retry-after", b"1"), (b"connection", b"close")]
        except Unreadable as error:
            refusal = messages.refusal(error.id, error)
            status, more = 413 if error.code == protocol.LIMIT_REACHED else 400, []
        await self._pace_brief(caller)
        await respond(send, status, refusal, more)

    async def _pace_brief(self, caller: Caller | None) -> None:
        """Strangers all count as one."""
        if caller is not LOCAL:
            await self.pacing.pace_brief(caller and caller.id)

    async def _get_or_delete(
        self, method: str, caller: Caller, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        if method not in ("GET", "DELETE") or "mcp-session-id" not in headers:
            raise TurnedAway(405, "This is an MCP endpoint. Give its address to an MCP client.", {"allow": "POST"})
        session = self._sessions.find(headers["mcp-session-id"], caller)
        if method == "GET":
            ended = asyncio.Event()
            response = HttpResponse(receive, send, ended.set, True, caller, self._buffers)
            await self._sessions.stream(session, response, ended)
        else:
            self._sessions.end(headers["mcp-session-id"])
            await respond(send, 200)

    async def _post(self, caller: Caller, headers: dict[str, str], receive: Receive, send: Send) -> None:
        # A web page can send other types without asking the browser's leave.
        if not headers.get("content-type", "").lower().startswith("application/json"):
            raise TurnedAway(415, "Send the body as application/json.")
        event = await receive()
        if event["type"] == "http.disconnect":
            return
        body = event.get("body", b"")
        limit = self._dispatcher.limits.message_bytes
        if len(body) > limit:
            raise messages.too_large(limit, body)
        if not event.get("more_body"):
            await self._route(caller, self._dispatcher.read(messages.on_one_line(body)), headers, receive, send)
            return
        declared = headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > limit:
            raise messages.too_large(limit, body)
        with self._buffers.holding(caller) as count:
            if message := await self._buffers.read(caller, body, receive, count):
                self._dispatcher.check_nesting(message)
                await self._route(caller, message, headers, receive, send)

    async def _route(
        self, caller: Caller, message: RpcMessage, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        version = headers.get("mcp-protocol-version")
        meta = message.params and message.params.get("_meta")
        modern = (version is not None and version not in protocol.OLD_VERSIONS) or (
            type(meta) is dict and protocol.VERSION_KEY in meta
        )
        key = headers.get("mcp-session-id")
        if modern and key is not None and version not in protocol.NEW_VERSIONS:
            raise TurnedAway(400, f"Unsupported protocol version. A session speaks {', '.join(protocol.OLD_VERSIONS)}.")
        if message.id is None or message.method is None:
            if key is not None and not modern:
                self._dispatcher.accept(self._sessions.find(key, caller), message)
            await self._pace_brief(caller)
            await respond(send, 202)
            return
        if modern:
            try:
                self._check_new_request(caller, message.method, message.params or {}, headers)
            except ProtocolError as error:
                await self._pace_brief(caller)
                await respond(send, 400, messages.refusal(message.id, error))
                return
            session = Session(caller, lasting=False)
        elif message.method == "initialize":
            await self._initialize(caller, message, send)
            return
        elif key is None:
            # Some hosts were written against servers that keep no sessions. They are served, and asked nothing.
            session = Session(caller, lasting=False)
            session.version = version or _VERSION_WITHOUT_HEADER
        else:
            session = self._sessions.find(key, caller)
        if self._buffers.shares.total and self._buffers.has_no_room_for(caller, message):
            raise self._buffers.refusal(caller)
        await self._answer(session, message, headers, receive, send, modern)

    def _check_new_request(self, caller: Caller, method: str, params: Json, headers: dict[str, str]) -> None:
        check_envelope(method, params, headers)
        if method != "tools/call":
            return
        view = self._guard.view(CallContext(caller, self._dispatcher.profile_of(caller)))
        entry = view.entries.get(str(params.get("name")))
        arguments = params.get("arguments") or {}
        if entry and entry.mirrors_arguments and isinstance(arguments, dict | Raw):
            from requisite_hub.wire.sdk import inbound

            if fault := inbound.validate_mcp_param_headers(entry.definition["inputSchema"], parsed(arguments), headers):
                raise ProtocolError(fault.code, fault.message, fault.data)

    async def _answer(
        self, session: Session, message: RpcMessage, headers: dict[str, str], receive: Receive, send: Send, modern: bool
    ) -> None:
        task = asyncio.current_task(portal.loop())
        assert task is not None and message.id is not None
        accept = headers.get("accept", "*/*")
        may_stream = "event-stream" in accept or "*/*" in accept
        on_leave = task.cancel if modern else None  # In the old era a lost connection is no cancellation.
        response = HttpResponse(receive, send, on_leave, may_stream, session.caller, self._buffers)
        session.running[message.id] = task
        reply = None
        caller = session.caller
        try:
            if caller is not LOCAL:
                if is_a_check(message):
                    await self._pace_brief(caller)
                elif self.pacing.must_wait(caller.id):
                    reply = await self._buffers.wait(caller, message)
            reply = reply or await self._dispatcher.answer(session, message, response.emit)
        except asyncio.CancelledError:
            task.uncancel()  # The request was cancelled, and its response still has to end.
        except BaseException:
            response.abandon()
            raise
        finally:
            session.used_at = monotonic()
            if session.running.get(message.id) is task:
                del session.running[message.id]
        status = 200
        if modern and reply is not None and "error" in reply:
            status = _NEW_ERA_STATUS.get(reply["error"]["code"], 200)
        await response.finish(reply, status)

    async def _initialize(self, caller: Caller, message: RpcMessage, send: Send) -> None:
        if caller is not LOCAL and self.pacing.must_wait(caller.id):
            await self.pacing.wait(caller.id)
        session = Session(caller)
        key = self._sessions.add(session)
        reply = await self._dispatcher.answer(session, message, lambda _: None)
        if "error" in reply:
            self._sessions.end(key)
            await respond(send, 400, reply)
        else:
            await respond(send, 200, reply, [(b"mcp-session-id", key.encode())])

    def end_streams(self) -> None:
        """Ends the responses that never would, so that only calls in flight hold up a shutdown."""
        self._dispatcher.end_streams()
        self._sessions.end_streams()

    def close(self) -> None:
        self._sessions.close()
