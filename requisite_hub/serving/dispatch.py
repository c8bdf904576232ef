"""Answers one request of either era, whatever transport brought it."""

import functools
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any

from requisite_hub._runtime.codec import Json, Raw
from requisite_hub._runtime.redaction import log, redact
from requisite_hub._runtime.seal import Seal
from requisite_hub.config.limits import Limits
from requisite_hub.config.loading import Config
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import NOTICE_FIELD, Result
from requisite_hub.errors import HubError, LimitError, ProtocolError
from requisite_hub.policy.callers import Callers
from requisite_hub.serving import input_required
from requisite_hub.serving.sessions import NewRequest, OldRequest, Send, Session
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import Id, RpcMessage

Handler = Callable[[Json, CallContext], Coroutine[None, None, Result]]

_OLD_ONLY = frozenset({"initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"})
_OLD_ONLY |= {"tasks/list", "tasks/result"}
_NEW_ONLY = frozenset({"server/discover", "subscriptions/listen", "tasks/update"})
_CACHEABLE = frozenset(
    {"server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"}
)
_READ_HERE = frozenset({"name", "uri", "arguments", "_meta"})
_THIS_HOP = frozenset(
    {protocol.VERSION_KEY, protocol.CLIENT_INFO_KEY, protocol.CAPABILITIES_KEY, protocol.LOG_LEVEL_KEY, "progressToken"}
)
_NO_META: Json = {}


class Dispatcher:
    def __init__(
        self,
        methods: Mapping[str, Handler],
        *,
        notices: Mapping[str, Callable[[Session], None]],
        callers: Callers,
        seal: Seal,
        on_session_end: Sequence[Callable[[Session], None]],
        end_streams: Callable[[], None],
    ) -> None:
        self._methods = methods
        self._notices = notices
        self._on_session_end = on_session_end
        self.profile_of = callers.profile_of
        self._context_of = callers.context
        self.limits = Limits()
        self.end_streams = end_streams
        """Ends the requests that would never end by themselves, before the hub stops."""
        self.input_required = input_required.InputRequired(seal, lambda: self.limits)

    def configure(self, config: Config) -> None:
        self.limits = config.settings.limits

    def read(self, data: bytes | bytearray | memoryview) -> RpcMessage:
        """Raises `Unreadable`."""
        message = messages.parse(data)
        if len(data) > 2 * self.limits.nesting:
            self.check_nesting(message)
        return message

    def check_nesting(self, message: RpcMessage) -> None:
        limit = self.limits.nesting
        if message.params and messages.deeper_than(limit, message.params):
            text = f"The request is nested more than {limit} levels deep. Flatten it, or raise limits.nesting."
            raise messages.Unreadable(protocol.LIMIT_REACHED, text, b"", known=message)

    def accept(self, session: Session, message: RpcMessage) -> None:
        """Take in a notice, or the answer to a question."""
        if message.method is None:
            session.answered(message)
        elif message.method == "notifications/cancelled":
            request_id = (message.params or {}).get("requestId")
            if isinstance(request_id, Id) and (task := session.running.get(request_id)):
                task.cancel()
        elif handle := self._notices.get(message.method):
            handle(session)

    async def answer(self, session: Session, message: RpcMessage, send: Send) -> Json:
        """The reply to a request. `send` takes whatever belongs to the request and comes before the reply."""
        method = message.method or ""
        params = message.params or {}
        try:
            context = self._context(session, message, send)
            if type(context.host) is NewRequest:
                result = await self._new_result(method, params, context.host, context)
            else:
                result = _for_old_host(await self._methods[method](params, context))
            return {"jsonrpc": "2.0", "id": message.id, "result": result}
        except ProtocolError as error:
            return messages.refusal(message.id, error)
        except HubError as error:
            code = protocol.LIMIT_REACHED if isinstance(error, LimitError) else protocol.SERVER_FAILED
            return messages.refusal(message.id, ProtocolError(code, redact(str(error))))
        except Exception:
            log.exception("Answering %s failed", message.method)
            return messages.refusal(
                message.id, ProtocolError(protocol.INTERNAL_ERROR, "The hub failed. Its log says why.")
            )

    def _context(self, session: Session, message: RpcMessage, send: Send) -> CallContext:
        """Raises `ProtocolError` for a request that its era does not allow."""
        method, params = message.method or "", message.params or {}
        meta = params.get("_meta") or _NO_META
        if type(meta) is not dict:
            raise ProtocolError(protocol.INVALID_PARAMS, "_meta must be an object.")
        modern = protocol.VERSION_KEY in meta
        if modern:
            check_envelope(method, params)
        if method not in self._methods or method in (_OLD_ONLY if modern else _NEW_ONLY):
            raise ProtocolError(protocol.METHOD_NOT_FOUND, f"Method not found: {method[:200]}", method[:200])
        context = self._context_of(session.caller)
        context.direct = True
        context.request_id = message.id
        if meta or not _READ_HERE.issuperset(params):
            context.relay = _relayed(params, meta)
        if modern:
            context.host = NewRequest(session, send, meta)
            return context
        if session.version is None and method not in ("initialize", "ping"):
            raise ProtocolError(
                protocol.INVALID_PARAMS, "Send initialize first, or put the 2026-07-28 envelope in _meta."
            )
        context.host = session if send is session.send else OldRequest(session, send)
        if meta and isinstance(token := meta.get("progressToken"), Id):
            # A task's progress comes after its request has been answered, so it takes the session's stream.
            to_host = (lambda notice: session.send(notice)) if "task" in params else send
            context.progress = functools.partial(_report, to_host, token)
        return context

    async def _new_result(self, method: str, params: Json, host: NewRequest, context: CallContext) -> Json:
        handle = self._methods[method]
        if host.token is not None:
            context.progress = host.progress
        try:
            if method in input_required.METHODS:
                result = await self.input_required.run(handle, method, params, host, context)
            else:
                result = await handle(params, context)
        except ProtocolError as error:
            if error.code == protocol.RESOURCE_NOT_FOUND:  # The new era forbids this code.
                raise ProtocolError(protocol.INVALID_PARAMS, error.message, error.data) from error
            raise
        fields = result.note(protocol.SERVER_INFO_KEY, protocol.INFO).fields
        if method in _CACHEABLE and result.is_complete:
            fields.setdefault("ttlMs", 0)
            fields["cacheScope"] = "private"  # What a caller sees depends on their profile.
        fields.setdefault("resultType", "complete")
        return fields

    def end(self, session: Session) -> None:
        session.close()
        for forget in self._on_session_end:
            forget(session)


def check_envelope(method: str, params: Json, headers: dict[str, str] | None = None) -> None:
    """Raises the SDK's verdict on a new-era request. Plainly good ones pass without the 0.7 s of importing it."""
    meta = params.get("_meta")
    if (
        type(meta) is dict
        and (version := meta.get(protocol.VERSION_KEY)) in protocol.NEW_VERSIONS
        and type(meta.get(protocol.CAPABILITIES_KEY)) is dict
        and (
            headers is None
            or (headers.get("mcp-protocol-version"), headers.get("mcp-method"), headers.get("mcp-name"))
            == (version, method, params.get(protocol.NAMED_BY.get(method, "")))
        )
    ):
        return
    from requisite_hub.wire.sdk import inbound

    verdict = inbound.classify_inbound_request(
        {"method": method, "params": params}, headers=headers, name_param=protocol.NAMED_BY.get(method)
    )
    if isinstance(verdict, inbound.InboundLadderRejection):
        raise ProtocolError(verdict.code, verdict.message, verdict.data)
    if not isinstance(verdict.client_capabilities, dict):
        raise ProtocolError(protocol.INVALID_PARAMS, f"{protocol.CAPABILITIES_KEY} must be an object.")


def needed(params: Json, key: str, kind: type[Any] = str) -> Any:
    if not isinstance(value := params.get(key), kind):
        raise ProtocolError(protocol.INVALID_PARAMS, f"'{key}' must be {'a string' if kind is str else 'an object'}.")
    return value


def refuse_cursor(params: Json) -> None:
    if params.get("cursor"):
        raise ProtocolError(protocol.INVALID_PARAMS, "Invalid cursor: the hub's lists have one page.")


def _relayed(params: Json, meta: Json) -> Json:
    relay = {key: value for key, value in params.items() if key not in _READ_HERE}
    if not _THIS_HOP.issuperset(meta):
        relay["_meta"] = {key: value for key, value in meta.items() if key not in _THIS_HOP}
    return relay


def _report(send: Send, token: Id, done: float, total: float | None, message: str | None) -> None:
    send(messages.progress(token, done, total, message))


def _for_old_host(result: Result) -> Json:
    """The old era's structured results are objects. Anything else is wrapped, as its schema is in the list."""
    fields = result.fields
    if "ttlMs" in fields:
        del fields["ttlMs"]
        fields.pop("cacheScope", None)
    if "structuredContent" in fields:
        value = fields["structuredContent"]
        if not (memoryview(value)[0] == ord("{") if type(value) is Raw else isinstance(value, dict)):
            fields["structuredContent"] = {"result": value}
            if result.get("structuredContent")["result"] in (None, Raw(b"null")):
                del fields["structuredContent"]
            elif result.has_news and result.notice:
                fields["structuredContent"][NOTICE_FIELD] = result.notice
    return fields
