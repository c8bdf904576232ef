"""One live conversation with a server, in either protocol era."""

import asyncio
import contextlib
import itertools
from numbers import Number
from typing import Protocol

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, Raw, to_text
from requisite_hub._runtime.redaction import redact_json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import HubError, OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.upstream.questions import Questions
from requisite_hub.upstream.transport import Pending, Transport
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import Id, RpcMessage, Unreadable

OPEN_QUESTIONS = 1000
"""How many of one connection's questions may wait for their answers."""
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_NO_META = (Raw(b"null"), Raw(b"[]"))
"""Slips for which a strict host would refuse the whole result."""
_serials = itertools.count(1)


class Keeper(Protocol):
    """What a connection needs from the link that it serves."""

    def notice(self, method: str, params: Json) -> None:
        """Takes a notice that belongs to no call."""

    def missed_notices(self) -> None: ...

    async def reconnected(self) -> "Connection": ...


class Connection:
    def __init__(self, transport: Transport, questions: Questions, log: ServerLog, keeper: Keeper) -> None:
        self.transport = transport
        self.questions = questions
        self._log = log
        self._keeper = keeper
        self.pending: dict[Id, Pending] = questions.attribution.pending
        self.modern = False
        self.greeting: Json = {}
        """The server's answer to the handshake."""
        self.has_ignored_discovery = False
        self.mirroring: dict[str, Json] = {}
        """The tools that want some of their arguments repeated in HTTP headers, by name."""
        self.ending: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Set to the reason once the connection is of no more use."""
        self.is_renewable = False
        """Whether it ended though the server is well, so that another can be opened at once."""
        self.was_called = False
        """Whether any caller has used it. Until then, what the server lists is what it would list for anyone."""
        self.serial = next(_serials)
        """Tells it from every other connection, even after it has gone."""
        self._ids = itertools.count(1)
        self._answering: dict[Id, asyncio.Task[None]] = {}
        self._log_level: str | None = None
        transport.receiver = self

    async def request(
        self, method: str, params: Json, context: CallContext | None = None, headers: dict[str, str] | None = None
    ) -> Result:
        """Takes over `params`. Raises `ProtocolError`, `Unavailable` or `OutcomeUnknown`."""
        if self.ending.done():
            raise Unavailable(self.ending.result())
        request_id = next(self._ids)
        if context is not None:
            self.was_called = True
            if context.progress is not None:
                params["_meta"] = {**params.get("_meta", {}), "progressToken": request_id}
        if modern := self.modern or method == "server/discover":
            params["_meta"] = {**params.get("_meta", {}), **self._envelope(context)}
            if self.transport.has_exchanges:
                headers = _routing_headers(method, params) | (headers or {})
        elif context is not None and context.host.log_level != self._log_level:
            await self._lower_log_level(context.host.log_level)
        pending = self.pending[request_id] = Pending(context, headers, request_id)
        try:
            self.transport.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}, pending)
            result = Result(await pending.future)
        except asyncio.CancelledError:
            self._abandon(request_id, pending, method)
            raise
        finally:
            del self.pending[request_id]
        if "_meta" in result.fields and result.fields["_meta"] in _NO_META:
            del result.fields["_meta"]
        if modern:
            return _without_envelope(result)
        if "task" in params and context is not None:
            self.questions.tasks.started(result, request_id, context)
        return result

    def request_in_background(self, method: str, params: Json, context: CallContext | None = None) -> None:
        """For tidying up, where the answer changes nothing."""

        async def request() -> None:
            with contextlib.suppress(HubError, TimeoutError):
                await asyncio.wait_for(self.request(method, params, context), 10)

        portal.spawn(request())

    async def successor(self) -> "Connection":
        """Returns this connection, or if it has ended, the one that has taken its place. Raises `Unavailable`."""
        return await self._keeper.reconnected() if self.ending.done() else self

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
        offered: Json | None = self.greeting.get("capabilities", {}).get(capability)
        return offered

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

    def received(self, message: RpcMessage, pending: Pending | None = None) -> bool:
        if message.method is None:
            return self._take_reply(message, pending)
        if message.id is None:
            try:
                self._notice(message.method, message.params or {}, pending)
            except (TypeError, AttributeError, ValueError, KeyError):
                self._log.write(f"[hub] skipped a malformed {message.method[:80]}")
        elif message.method == "ping":
            self._send_quietly(messages.reply(message.id, {}))
        elif len(self._answering) >= OPEN_QUESTIONS:
            too_many = ProtocolError(protocol.LIMIT_REACHED, f"{OPEN_QUESTIONS} questions are open already.")
            self._send_quietly(messages.refusal(message.id, too_many))
        else:
            answer = self.questions.answer(message.method, message.params, pending)
            self._answering[message.id] = portal.spawn(self._reply(message.id, portal.spawn(answer)))
        return False

    def _take_reply(self, message: RpcMessage, carrier: Pending | None) -> bool:
        """A reply counts only for the request that it names, whichever response carries it."""
        if carrier is not None and message.id == carrier.id:
            pending: Pending | None = carrier
        elif carrier is not None and message.result is None and not _number(message.id):
            pending = carrier  # A server that could not read the request cannot name it.
        else:
            pending = self._pending_for(message.id)
        if pending is None:
            if not self.questions.attribution.late_reply(message.id, is_result=message.result is not None):
                self._log.write(f"[hub] skipped a reply to {message.id!r:.60}, which nobody is waiting for")
            return False
        if message.result is None:
            pending.fail(message.failure())
        elif not pending.future.done():
            pending.future.set_result(message.result)
        return True

    def _pending_for(self, request_id: object) -> Pending | None:
        return self.pending.get(request_id if type(request_id) is int else _number(request_id))

    async def _reply(self, request_id: Id, answer: "asyncio.Task[Json | ProtocolError]") -> None:
        try:
            outcome = await answer
        finally:
            self._answering.pop(request_id, None)
        if isinstance(outcome, ProtocolError):
            self._send_quietly(messages.refusal(request_id, outcome))
        else:
            self._send_quietly(messages.reply(request_id, outcome))

    def _notice(self, method: str, params: Json, pending: Pending | None) -> None:
        if method == "notifications/progress":
            self._progress(params)
        elif method == "notifications/cancelled":
            self._cancelled(params.get("requestId"))
        elif method == "notifications/tasks/status":
            self.questions.tasks.relay_status(params)
        elif method in ("notifications/message", "notifications/elicitation/complete"):
            if host := self.questions.audience(method, params, pending):
                host.notify(method, redact_json(params) if method == "notifications/message" else params)
            else:
                self._log.write(f"{params.get('level', method)}: {to_text(params.get('data', ''))[:2000]}")
        elif method != ACKNOWLEDGED or self._is_still_listening(params):
            self._keeper.notice(method, params)

    def _progress(self, params: Json) -> None:
        token = _number(params.get("progressToken"))
        pending = self.pending.get(token)
        context = pending.context if pending else self.questions.tasks.started_by(token)
        done = params.get("progress")
        if context and context.progress and isinstance(done, Number) and not isinstance(done, bool):
            context.progress(params["progress"], params.get("total"), params.get("message"))

    def _cancelled(self, request_id: object) -> None:
        if self.modern:  # It has no requests of its own, so it means one of ours, such as a subscription.
            if pending := self._pending_for(request_id):
                pending.fail(OutcomeUnknown("it cancelled the request"))
        elif isinstance(request_id, Id) and request_id in self._answering:
            self._answering.pop(request_id).cancel()

    def _is_still_listening(self, acknowledgement: Json) -> bool:
        subscription = (acknowledgement.get("_meta") or {}).get(protocol.SUBSCRIPTION_KEY)
        pending = self._pending_for(subscription)
        return subscription is None or (pending is not None and not pending.future.done())

    def unreadable(self, error: Unreadable, data: bytes) -> None:
        self._log.write(
            f"[hub] skipped output that is no usable message ({error}): {data[:200].decode(errors='replace')}"
        )
        if not error.is_request and (pending := self._pending_for(error.id)):
            pending.fail(OutcomeUnknown(f"its answer could not be read. {error}"))

    def missed_notices(self) -> None:
        self._keeper.missed_notices()

    def ended(self, reason: str, *, renewable: bool = False) -> None:
        if not self.ending.done():
            self.is_renewable = renewable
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


def _number(request_id: object) -> int:
    """Returns one of our ids as we wrote it, or 0 for anything else. Some servers echo them as text or as 1.0."""
    if isinstance(request_id, str):
        return int(request_id) if request_id.isdecimal() and len(request_id) < 20 else 0
    if isinstance(request_id, int | float) and request_id > 0 and request_id % 1 == 0:
        return int(request_id)
    return 0


def _routing_headers(method: str, params: Json) -> dict[str, str]:
    headers = {"mcp-protocol-version": protocol.NEW_VERSIONS[-1], "mcp-method": method}
    if name := params.get(protocol.NAMED_BY.get(method, "")):
        if not (name.isascii() and name.isidentifier()):
            from requisite_hub.wire.sdk import inbound

            name = inbound.encode_header_value(name)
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
