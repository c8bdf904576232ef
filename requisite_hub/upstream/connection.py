"""One live conversation with a server, in either protocol era."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, Raw, to_text
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError, OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.upstream.questions import Questions
from requisite_hub.upstream.transport import Pending, Transport
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import Id, RpcMessage, Unreadable


class Connection:
    def __init__(
        self, transport: Transport, questions: Questions, log: ServerLog, on_notice: Callable[[str, Json], None]
    ) -> None:
        self.transport, self.questions, self._log, self._on_notice = transport, questions, log, on_notice
        self.pending: dict[Id, Pending] = {}
        self.modern = False
        self.greeting: Json = {}
        """The server's answer to the handshake."""
        self.ending: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Set to the reason once the connection is of no more use."""
        self._ids = itertools.count(1)
        self._answering: dict[Id, asyncio.Task[None]] = {}
        self._log_level: str | None = None
        transport.receiver, questions.attribution.pending = self, self.pending

    async def request(
        self, method: str, params: Json, context: CallContext | None = None, headers: dict[str, str] | None = None
    ) -> Result:
        """Takes over `params`. Raises `ProtocolError`, `Unavailable` or `OutcomeUnknown`."""
        if self.ending.done():
            raise Unavailable(self.ending.result())
        request_id = next(self._ids)
        if context is not None and context.progress is not None:
            params["_meta"] = {**params.get("_meta", {}), "progressToken": request_id}
        if modern := self.modern or method == "server/discover":
            params["_meta"] = {**params.get("_meta", {}), **self._envelope(context)}
            if self.transport.has_exchanges:
                headers = _routing_headers(method, params) | (headers or {})
        elif context is not None and context.host.log_level != self._log_level:
            await self._lower_log_level(context.host.log_level)
        pending = self.pending[request_id] = Pending(context, headers)
        try:
            self.transport.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}, pending)
            result = Result(await pending.future)
        except asyncio.CancelledError:
            self._abandon(request_id, pending, method)
            raise
        finally:
            del self.pending[request_id]
        return _without_envelope(result) if modern else result

    def request_in_background(self, method: str, params: Json, context: CallContext | None = None) -> None:
        """For tidying up, where the answer changes nothing."""

        async def request() -> None:
            with contextlib.suppress(HubError, TimeoutError):
                await asyncio.wait_for(self.request(method, params, context), 10)

        portal.spawn(request())

    def _envelope(self, context: CallContext | None) -> Json:
        envelope: Json = {
            protocol.VERSION_KEY: protocol.NEW_VERSIONS[-1],
            protocol.CLIENT_INFO_KEY: protocol.INFO,
            protocol.CAPABILITIES_KEY: self.questions.capabilities_for(context),
        }
        # An old-era host that set no level expects the server's usual messages; a new-era one expects none.
        if context and (level := context.host.log_level or (context.direct and not context.host.modern and "info")):
            envelope[protocol.LOG_LEVEL_KEY] = level
        return envelope

    async def _lower_log_level(self, wanted: str | None) -> None:
        """An old-era server has one level for all callers. It gets the lowest, and each host's session filters."""
        levels = protocol.LOG_LEVELS
        if wanted is None or (self._log_level and levels.index(self._log_level) <= levels.index(wanted)):
            return
        self._log_level = wanted
        if self.offers("logging") is not None:
            with contextlib.suppress(HubError):
                await self.request("logging/setLevel", {"level": wanted})

    def offers(self, capability: str) -> Json | None:
        offered = (self.greeting.get("capabilities") or {}).get(capability)
        return offered if isinstance(offered, dict) else None

    def _abandon(self, request_id: Id, pending: Pending, method: str) -> None:
        if pending.task:
            pending.task.cancel()
        if pending.context and not (self.modern or self.transport.has_exchanges):
            self.questions.attribution.abandon(request_id, pending)
        closing_says_it = self.modern and self.transport.has_exchanges
        if not closing_says_it and method not in ("initialize", "server/discover"):
            self.notify("notifications/cancelled", {"requestId": request_id})

    def notify(self, method: str, params: Json | None = None) -> None:
        self._send_quietly(messages.notice(method, params))

    def _send_quietly(self, message: Json) -> None:
        if not self.ending.done():
            with contextlib.suppress(Unavailable):
                self.transport.send(message)

    def received(self, message: RpcMessage, pending: Pending | None = None) -> None:
        if message.method is None:
            pending = pending or self._pending_for(message.id)
            if pending is None:
                if not self.questions.attribution.late_reply(message.id, is_result=message.result is not None):
                    self._log.write(f"[hub] skipped a reply to {message.id!r:.60}, which nobody is waiting for")
            elif message.result is None:
                pending.fail(message.failure())
            elif not pending.future.done():
                pending.future.set_result(message.result)
        elif message.id is not None:
            answer = self.questions.answer(message.method, message.params, pending)
            self._answering[message.id] = portal.spawn(self._reply(message.id, portal.spawn(answer)))
        else:
            self._notice(message.method, message.params or {}, pending)

    def _pending_for(self, request_id: object) -> Pending | None:
        if isinstance(request_id, str) and request_id.isdecimal() and len(request_id) < 20:
            request_id = int(request_id)  # Some servers echo numbers as text.
        return self.pending.get(request_id) if isinstance(request_id, int) else None

    async def _reply(self, request_id: Id, answer: "asyncio.Task[Json | ProtocolError]") -> None:
        try:
            outcome = await answer
        finally:
            self._answering.pop(request_id, None)
        failed = isinstance(outcome, ProtocolError)
        self._send_quietly((messages.refusal if failed else messages.reply)(request_id, outcome))  # type: ignore[arg-type]

    def _notice(self, method: str, params: Json, pending: Pending | None) -> None:
        if method == "notifications/progress":
            pending = self._pending_for(params.get("progressToken"))
            if (
                pending
                and pending.context
                and pending.context.progress
                and type(params.get("progress")) in (int, float)
            ):
                pending.context.progress(params["progress"], params.get("total"), params.get("message"))
        elif method == "notifications/cancelled":
            if isinstance(request_id := params.get("requestId"), Id) and request_id in self._answering:
                self._answering.pop(request_id).cancel()
        elif method in ("notifications/message", "notifications/elicitation/complete"):
            if host := self.questions.audience(method, params, pending):
                host.notify(method, params)
            else:
                self._log.write(f"{params.get('level', method)}: {to_text(params.get('data', ''))[:2000]}")
        else:
            self._on_notice(method, params)

    def unreadable(self, error: Unreadable, data: bytes) -> None:
        self._log.write(
            f"[hub] skipped output that is no usable message ({error}): {data[:200].decode(errors='replace')}"
        )
        if not error.is_request and (pending := self._pending_for(error.id)):
            pending.fail(OutcomeUnknown(f"its answer could not be read. {error}"))

    def ended(self, reason: str) -> None:
        if not self.ending.done():
            self.ending.set_result(reason)
        if not self.transport.has_exchanges:  # Exchanges fail one by one, and some may still be answered.
            self._fail_pending(reason)

    def _fail_pending(self, reason: str) -> None:
        for pending in self.pending.values():
            pending.fail(OutcomeUnknown(reason))

    async def drain(self) -> None:
        """Wait until no caller's request is in flight."""
        while calls := [pending.future for pending in self.pending.values() if pending.context]:
            await asyncio.wait(calls)
            await asyncio.sleep(0)

    async def close(self) -> None:
        self.ended("the hub closed the connection")
        self._fail_pending(self.ending.result())
        await portal.stop(*self._answering.values())
        await self.transport.close()


def _routing_headers(method: str, params: Json) -> dict[str, str]:
    headers = {"mcp-protocol-version": protocol.NEW_VERSIONS[-1], "mcp-method": method}
    if name := params.get(protocol.NAMED_BY.get(method, "")):
        if not (name.isascii() and name.isidentifier()):
            from mcp.shared.inbound import encode_header_value

            name = encode_header_value(name)
        headers["mcp-name"] = name
    return headers


def _without_envelope(result: Result) -> Result:
    """Drop what concerns this hop alone."""
    fields = result.fields
    if result.is_complete:
        fields.pop("resultType", None)
    meta = fields.get("_meta")
    if type(meta) is Raw and result.meta.pop(protocol.SERVER_INFO_KEY, None) is not None and not fields["_meta"]:
        del fields["_meta"]
    return result
