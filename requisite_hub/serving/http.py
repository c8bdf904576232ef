"""Streamable HTTP for both eras, as an ASGI application that runs on the hub's loop."""

import asyncio
import secrets
from time import monotonic

from starlette.types import Receive, Scope, Send

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import MISSING_CAPABILITY, CallContext, Caller
from requisite_hub.errors import ProtocolError
from requisite_hub.policy.guard import Guard
from requisite_hub.serving.dispatch import Dispatcher, check_envelope
from requisite_hub.serving.gate import Gate, TurnedAway
from requisite_hub.serving.responses import HttpResponse, respond
from requisite_hub.serving.sessions import Session
from requisite_hub.telemetry.observed import Refusals
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import RpcMessage, Unreadable

_NEW_ERA_STATUS = {protocol.METHOD_NOT_FOUND: 404, MISSING_CAPABILITY: 400}


def headers_of(scope: Scope) -> dict[str, str]:
    """A repeated header is joined, so that it cannot pass a check by one value and be routed by another."""
    raw = scope["headers"]
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in raw}
    if len(headers) < len(raw):
        headers = {
            name: ", ".join(v.decode("latin-1") for n, v in raw if n.decode("latin-1") == name) for name in headers
        }
    return headers


class McpEndpoint:
    def __init__(self, dispatcher: Dispatcher, guard: Guard, gate: Gate) -> None:
        self._dispatcher, self._guard, self._gate = dispatcher, guard, gate
        self._sessions: dict[str, Session] = {}
        self._streams: dict[Session, asyncio.Event] = {}
        self._refusals = Refusals(guard.namespace.pool.environment.events)
        self._sweeper: asyncio.TimerHandle | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = headers_of(scope)
        try:
            caller = await self._gate.admit(scope, headers)
            if scope["method"] == "POST":
                await self._post(caller, headers, receive, send)
            elif scope["method"] not in ("GET", "DELETE") or "mcp-session-id" not in headers:
                raise TurnedAway(405, "This is an MCP endpoint. Give its address to an MCP client.", {"allow": "POST"})
            elif scope["method"] == "GET":
                await self._stream(self._session(caller, headers), receive, send)
            else:
                self._session(caller, headers)
                self._end(headers["mcp-session-id"])
                await respond(send, 200)
        except TurnedAway as error:
            if error.status in (401, 403):
                self._refusals.note(error.status, str(error), scope.get("client"))
            refusal = messages.refusal(None, ProtocolError(protocol.INVALID_REQUEST, str(error)))
            await respond(send, error.status, refusal, error.headers)
        except Unreadable as error:
            status = 413 if error.code == protocol.LIMIT_REACHED else 400
            await respond(send, status, messages.refusal(error.id, error))

    async def _post(self, caller: Caller, headers: dict[str, str], receive: Receive, send: Send) -> None:
        # A web page can send other types without asking the browser's leave.
        if not headers.get("content-type", "").lower().startswith("application/json"):
            raise TurnedAway(415, "Send the body as application/json.")
        body = await self._body(headers, receive)
        if body is None:
            return
        message = self._dispatcher.read(body)
        version = headers.get("mcp-protocol-version")
        meta = (message.params or {}).get("_meta")
        modern = (version is not None and version not in protocol.OLD_VERSIONS) or (
            type(meta) is dict and protocol.VERSION_KEY in meta
        )
        if modern and (version in protocol.NEW_VERSIONS or "mcp-session-id" not in headers):
            await self._post_new(caller, message, headers, receive, send)
        elif modern:
            raise TurnedAway(400, f"Unsupported protocol version. A session speaks {', '.join(protocol.OLD_VERSIONS)}.")
        elif message.method == "initialize" and message.id is not None:
            await self._initialize(caller, message, send)
        elif message.id is None or message.method is None:
            self._dispatcher.accept(self._session(caller, headers), message)
            await respond(send, 202)
        else:
            # In the old era a lost connection is no cancellation.
            await self._answer(self._session(caller, headers), message, headers, receive, send, modern=False)

    async def _body(self, headers: dict[str, str], receive: Receive) -> bytes | None:
        limit, chunks, size = self._dispatcher.limits.message_bytes, [], 0
        declared = headers.get("content-length", "")
        while True:
            event = await receive()
            if event["type"] == "http.disconnect":
                return None
            chunks.append(event.get("body", b""))
            size += len(chunks[-1])
            if size > limit or (event.get("more_body") and declared.isdecimal() and int(declared) > limit):
                raise messages.too_large(limit, chunks[0])
            if not event.get("more_body"):
                return b"".join(chunks)

    async def _post_new(
        self, caller: Caller, message: RpcMessage, headers: dict[str, str], receive: Receive, send: Send
    ) -> None:
        if message.id is None or message.method is None:
            await respond(send, 202)
            return
        try:
            check_envelope(message.method, message.params or {}, headers)
            if message.method == "tools/call":
                self._check_parameter_headers(caller, message.params or {}, headers)
        except ProtocolError as error:
            await respond(send, 400, messages.refusal(message.id, error))
            return
        await self._answer(Session(caller, lasting=False), message, headers, receive, send, modern=True)

    def _check_parameter_headers(self, caller: Caller, params: Json, headers: dict[str, str]) -> None:
        entry = self._guard.view(CallContext(caller, self._dispatcher.profile_of(caller))).entries.get(
            str(params.get("name"))
        )
        arguments = params.get("arguments") or {}
        if entry and entry.mirrors_arguments and isinstance(arguments, dict):
            from mcp.shared.inbound import validate_mcp_param_headers

            if fault := validate_mcp_param_headers(entry.definition["inputSchema"], arguments, headers):
                raise ProtocolError(fault.code, fault.message, fault.data)

    async def _answer(
        self,
        session: Session,
        message: RpcMessage,
        headers: dict[str, str],
        receive: Receive,
        send: Send,
        *,
        modern: bool,
    ) -> None:
        task, accept = asyncio.current_task(), headers.get("accept", "*/*")
        assert task is not None and message.id is not None
        response = HttpResponse(
            receive, send, task.cancel if modern else None, may_stream="event-stream" in accept or "*/*" in accept
        )
        session.running[message.id] = task
        reply = None
        try:
            reply = await self._dispatcher.answer(session, message, response.emit)
        except asyncio.CancelledError:
            task.uncancel()  # The request was cancelled, and its response still has to end.
        except BaseException:
            response.abandon()
            raise
        finally:
            session.used_at = monotonic()
            if session.running.get(message.id) is task:
                del session.running[message.id]
        failed = modern and reply is not None and "error" in reply
        await response.finish(reply, _NEW_ERA_STATUS.get(reply["error"]["code"], 200) if failed and reply else 200)

    async def _initialize(self, caller: Caller, message: RpcMessage, send: Send) -> None:
        if len(self._sessions) >= self._dispatcher.limits.sessions:
            # Hosts often leave without a word. One that comes back after all is told so, and starts anew.
            idle = [key for key, session in self._sessions.items() if self._is_idle(session, 60)]
            if not idle:
                raise TurnedAway(503, "The hub has no room for another session. Try again, or raise limits.sessions.")
            self._end(min(idle, key=lambda key: self._sessions[key].used_at))
        session, key = Session(caller), secrets.token_hex(16)
        reply = await self._dispatcher.answer(session, message, lambda _: None)
        if "error" in reply:
            await respond(send, 400, reply)
            return
        self._sessions[key] = session
        self._sweeper = self._sweeper or asyncio.get_running_loop().call_later(self._sweep_interval, self._sweep)
        await respond(send, 200, reply, [(b"mcp-session-id", key.encode())])

    def _session(self, caller: Caller, headers: dict[str, str]) -> Session:
        if (key := headers.get("mcp-session-id")) is None:
            raise TurnedAway(400, "The Mcp-Session-Id header is missing. Send initialize first.")
        session = self._sessions.get(key)
        if session is None or session.caller.id != caller.id:
            raise TurnedAway(404, "Session not found. Send initialize to start a new one.")
        session.caller, session.used_at = caller, monotonic()
        return session

    async def _stream(self, session: Session, receive: Receive, send: Send) -> None:
        """The stream for what belongs to no request. A new one replaces the last, which may have died unnoticed."""
        if previous := self._streams.get(session):
            previous.set()
        self._streams[session] = ended = asyncio.Event()
        response = HttpResponse(receive, send, ended.set, may_stream=True)
        session.send = response.emit
        response.open()
        try:
            await ended.wait()
        except asyncio.CancelledError:
            response.abandon()
            raise
        finally:
            if self._streams.get(session) is ended:
                del self._streams[session]
                session.detach()
                session.used_at = monotonic()
        await response.finish(None)

    def _is_idle(self, session: Session, seconds: float) -> bool:
        return not session.running and session not in self._streams and monotonic() - session.used_at >= seconds

    @property
    def _sweep_interval(self) -> float:
        return min(self._dispatcher.limits.session_idle / 2, 60)

    def _sweep(self) -> None:
        for key in [
            key
            for key, session in self._sessions.items()
            if self._is_idle(session, self._dispatcher.limits.session_idle)
        ]:
            self._end(key)
        self._sweeper = (
            asyncio.get_running_loop().call_later(self._sweep_interval, self._sweep) if self._sessions else None
        )

    def _end(self, key: str) -> None:
        session = self._sessions.pop(key)
        if stream := self._streams.get(session):
            stream.set()
        self._dispatcher.end(session)

    def end_streams(self) -> None:
        """End the responses that never would, so that only calls in flight hold up a shutdown."""
        self._dispatcher.end_streams()
        for stream in self._streams.values():
            stream.set()

    def close(self) -> None:
        for key in list(self._sessions):
            self._end(key)
