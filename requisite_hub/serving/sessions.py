"""The hosts that the hub serves: a session, and each era's view of one request."""

import asyncio
import itertools
import secrets
from collections.abc import Callable
from time import monotonic

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import LOCAL, CallContext, Caller, Host
from requisite_hub.errors import InputPending, ProtocolError
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import Id, RpcMessage

Send = Callable[[Json], None]
"""Queues one message for the host. It never waits."""


def _nowhere(message: Json) -> None:
    """An HTTP host that has opened no stream for notices has chosen to go without them."""


class Session(Host):
    """One host's connection: stdio, an old-era HTTP session, or a single new-era HTTP request."""

    def __init__(self, caller: Caller = LOCAL, send: Send = _nowhere, *, lasting: bool = True) -> None:
        self.caller = caller
        self.send = send
        self.client = ""
        """The name that the host gave for itself."""
        self._lasting = lasting
        self._missed: tuple[str, ...] = ()
        self.version: str | None = None
        """The old-era version, once agreed."""
        self.running: dict[Id, asyncio.Task[object]] = {}
        self.subscriptions: dict[str, Callable[[], None]] = {}
        """For each resource, what ends the subscription."""
        self.used_at = monotonic()
        self.question_timeout = 3600.0
        self.ready = asyncio.Event() if lasting else None
        self._answers: dict[Id, asyncio.Future[RpcMessage]] = {}
        self._ids = itertools.count(1)

    @property
    def lasting_session(self) -> Host | None:
        return self if self._lasting else None

    def initialized(self) -> None:
        if self.ready:
            self.ready.set()

    def announce(self, method: str) -> None:
        """Says that a list has changed: now, or when the host's stream is back."""
        if self.send is not _nowhere:
            self.send(messages.notice(method))
        elif method not in self._missed:
            self._missed += (method,)

    def attach(self, send: Send) -> None:
        self.send = send
        for method in self._missed:
            send(messages.notice(method))
        self._missed = ()

    def detach(self) -> None:
        self.send = _nowhere

    async def ask(self, method: str, params: Json | None, send: Send | None = None) -> Json:
        if params and params.get("mode") == "url":
            params = {"elicitationId": secrets.token_hex(16), **params}  # The new era has none.
        elif params and self.version and self.version < "2025-11-25":
            params = {key: value for key, value in params.items() if key != "mode"}
        if send is None and self.ready:
            await self.ready.wait()  # Outside a call, nothing may be asked before the handshake has ended.
        question_id = f"hub-{next(self._ids)}"
        self._answers[question_id] = answer = asyncio.get_running_loop().create_future()
        try:
            (send or self.send)(messages.request(question_id, method, params))
            async with asyncio.timeout(self.question_timeout):
                message = await answer
        except TimeoutError:
            raise ProtocolError(
                protocol.INTERNAL_ERROR, f"Nobody answered within {self.question_timeout:g} s."
            ) from None
        finally:
            if self._answers.pop(question_id, None):
                (send or self.send)(messages.notice("notifications/cancelled", {"requestId": question_id}))
        if message.result is None:
            raise message.failure()
        return messages.plain(message.result)

    def answered(self, message: RpcMessage) -> None:
        if (answer := self._answers.pop(message.id or "", None)) and not answer.done():
            answer.set_result(message)

    def notify(self, method: str, params: Json, send: Send | None = None) -> None:
        if not self.modern and _wanted(method, params, self.log_level or "debug"):
            (send or self.send)(messages.notice(method, params))

    def close(self) -> None:
        for task in self.running.values():
            task.cancel()
        while self.subscriptions:
            self.subscriptions.popitem()[1]()
        self.detach()


class OldRequest(Host):
    """Questions and notices go out on the stream of the request that caused them."""

    def __init__(self, session: Session, send: Send) -> None:
        self._session, self.send = session, send
        self.capabilities, self.log_level = session.capabilities, session.log_level

    @property
    def session(self) -> Session:
        return self._session

    lasting_session = session

    async def ask(self, method: str, params: Json | None) -> Json:
        return await self._session.ask(method, params, self.send)

    def notify(self, method: str, params: Json) -> None:
        # A page may be finished with long after the call that led to it.
        self._session.notify(method, params, self.send if method == "notifications/message" else None)


class NewRequest(Host):
    """A new-era host cannot be sent a question. The call is parked, and its questions are returned as the result."""

    modern = True

    def __init__(self, session: Session, send: Send, envelope: Json) -> None:
        self._session, self.send = session, send
        self.capabilities = envelope[protocol.CAPABILITIES_KEY]
        self.log_level = envelope.get(protocol.LOG_LEVEL_KEY)
        if self.log_level is not None and self.log_level not in protocol.LOG_LEVELS:
            raise ProtocolError(
                protocol.INVALID_PARAMS, f"The log level must be one of {', '.join(protocol.LOG_LEVELS)}."
            )
        self._envelope = envelope
        self.confirmed: Json = {}
        """The answers that earlier rounds gave to `confirm`, by the fingerprint of their question."""
        self.to_confirm: Json | None = None
        """The question at which this round has ended."""
        self.token = envelope.get("progressToken")
        self.questions: dict[str, tuple[Json, asyncio.Future[Json]]] = {}
        self.on_question: Callable[[], None] | None = None
        self._asked = 0

    @property
    def session(self) -> Session:
        return self._session

    @property
    def lasting_session(self) -> Host | None:
        return self._session.lasting_session

    async def ask(self, method: str, params: Json | None) -> Json:
        if self.on_question is None:
            raise self.cannot(method)
        self._asked += 1
        key = f"question-{self._asked}"
        kept = {name: value for name, value in (params or {}).items() if name not in ("elicitationId", "task")}
        answer: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.questions[key] = {"method": method, "params": kept}, answer
        self.on_question()
        try:
            return await answer
        finally:
            self.questions.pop(key, None)

    async def confirm(self, params: Json) -> Json:
        """Nothing is parked for this question, so any replica can take its answer."""
        answer: Json | None = self.confirmed.get(files.fingerprint(params))
        if answer is None:
            self.to_confirm = params
            raise InputPending
        return answer

    @property
    def client(self) -> str:
        info = self._envelope.get(protocol.CLIENT_INFO_KEY)
        return str(info.get("name", "")) if isinstance(info, dict) else ""

    def notify(self, method: str, params: Json) -> None:
        if method == "notifications/message" and self.log_level and _wanted(method, params, self.log_level):
            self.send(messages.notice(method, params))

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        if self.token is not None:
            self.send(messages.progress(self.token, done, total, message))

    def mute(self) -> None:
        """Its request has been answered, and the retry has yet to come."""
        self.send = _nowhere


def client_of(context: CallContext) -> str:
    """Returns the name that the call's host gave for itself, if it gave one."""
    host = context.host
    if isinstance(host, NewRequest):
        return host.client
    return host.session.client if isinstance(host.session, Session) else ""


def _wanted(method: str, params: Json, lowest: str) -> bool:
    levels = protocol.LOG_LEVELS
    return method != "notifications/message" or params.get("level") in levels[levels.index(lowest) :]
