"""The Streamable HTTP transport, in both eras."""

import asyncio
import contextlib
import re
from dataclasses import dataclass
from typing import Any

import aiohttp

from requisite_hub._runtime import portal
from requisite_hub._runtime.backoff import Reopening
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import HubError, OutcomeUnknown, Unavailable
from requisite_hub.upstream import salvage
from requisite_hub.upstream.http_client import BROKEN, EVENTS, Body, Headers, retry_after
from requisite_hub.upstream.probes import POSTING, HttpRefusal, Probes, refusal_in
from requisite_hub.upstream.problems import quoting
from requisite_hub.upstream.remote import RemoteTransport, encoded
from requisite_hub.upstream.transport import UNSUPPORTED_VERSION, Pending, SessionLost, SignInNeeded
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import RpcMessage, Unreadable, on_one_line, parse

_RESUMPTIONS = 3
"""Attempts in a row that bring nothing new, before a cut response stream is given up."""
_PASSING = frozenset({408, 413, 425, 429, 502, 503, 504})
"""Statuses that say nothing about the session."""
_ABOUT_THE_CONNECTION = re.compile(rb"(?i)session|initiali[sz]|protocol.?version").search


@dataclass
class _Cursor:
    """Where to pick up an event stream, and how many seconds the server wants to pass first."""

    last_id: str = ""
    retry: float = 1.0


class StreamableHttp(RemoteTransport):
    has_exchanges = True
    has_session = False
    hears_notices = False
    _session: str | None = None
    _listening: asyncio.Task[None] | None = None
    _doubting: asyncio.Task[None] | None = None

    def send(self, message: Json, pending: Pending | None = None) -> None:
        self._start(self._post(message, pending), pending)

    async def deliver(self, message: Json) -> None:
        try:
            await self._post(message, None)
        except BROKEN as error:
            raise Unavailable(quoting("the connection broke", str(error))) from error

    async def _request(self, method: str, headers: Headers, body: Body | None = None) -> aiohttp.ClientResponse:
        headers = {**self._headers, **headers}
        if self.version:
            headers.setdefault("mcp-protocol-version", self.version)
        if self._session:
            headers["mcp-session-id"] = self._session
        return await self._client.request(method, self._client.url, headers, body)

    async def _post(self, message: Json, pending: Pending | None) -> None:
        headers = POSTING | pending.headers if pending and pending.headers else POSTING
        try:
            response = await self._request("POST", headers, encoded(message))
        except SignInNeeded:
            # Some servers say 401 for a lost session.
            if self._session and await self._probes().are_refused_alike(HttpRefusal(401)):
                raise SessionLost("its session has ended") from None
            raise
        async with response:
            if response.status < 300 and message.get("method") == "initialize":
                self._session = response.headers.get("mcp-session-id")
                self.has_session = self._session is not None
            is_stream = response.status < 300 and response.headers.get("content-type", "").lower().startswith(EVENTS)
            if pending is None:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):  # No answer is due, and a server need never end its response.
                        await (self._drain(response, _Cursor(), None) if is_stream else self._client.body(response))
            elif is_stream:
                await self._follow(response, pending)
            else:
                await self._read_reply(response, await self._client.body(response), pending)
        if pending and not pending.future.done():
            if response.status == 202 and self._listening:  # The answer may come on the other stream.
                either: list[asyncio.Future[Any]] = [pending.future, self._listening]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            error = OutcomeUnknown("its response ended without an answer")
            error.status = response.status
            pending.fail(error)

    async def _read_reply(self, response: aiohttp.ClientResponse, body: bytes, pending: Pending) -> None:
        status = response.status
        try:
            reply = parse(on_one_line(body))
        except Unreadable as error:
            found = salvage.messages_in(on_one_line(body), error)
            if not found and status == 202:
                return
            if not found and status < 300:
                unreadable = OutcomeUnknown(f"its answer could not be read. {error}")
                unreadable.status = status
                raise unreadable from error
            *others, reply = found or [RpcMessage()]
            for message in others:
                self.receiver.received(message, pending)
            if pending.future.done():
                self.receiver.received(reply, pending)
                return
        if status < 300 and reply.error is None:
            self.receiver.received(reply, pending)
            return
        refusal = refusal_in(status, reply, pending.id)
        failure = self._client.failure(response, body)
        if await self._is_lost(refusal, body):
            if status < 500:
                raise SessionLost("its session has ended" if self._session else failure.args[0])
            self.receiver.ended("its session has ended", renewable=True)
            raise failure
        is_answer = refusal.words is not None and status not in (401, 403, *_PASSING)
        if is_answer or (refusal.code is not None and status in (200, 400, 404)):
            self.receiver.received(reply, pending)
        else:
            raise failure

    async def _examine(self, reply: RpcMessage, data: bytes, pending: Pending) -> None:
        if await self._is_lost(refusal_in(200, reply, pending.id), data):
            raise SessionLost("its session has ended")

    async def _is_lost(self, refusal: HttpRefusal, body: bytes) -> bool:
        """Returns whether a refusal means that our session, or our era, is no longer known.

        A handler's own error never passes for this, so no write is repeated.
        """
        status = refusal.status
        if self.version is None or status in _PASSING or refusal.code == protocol.METHOD_NOT_FOUND:
            return False
        if self._session and status == 404 and refusal.words is None:  # This is how the specification has it.
            return True
        if refusal.code == UNSUPPORTED_VERSION or _ABOUT_THE_CONNECTION(body[:2000]):
            is_suspect = True
        elif refusal.words is not None and not self.has_session:
            is_suspect = False  # There is no session to lose, and everyday errors come with 400 or 404 too.
        else:
            is_suspect = status in (400, 404, 405) or (self.has_session and 400 <= status < 500)
        if is_suspect:
            return await self._probes().are_refused_alike(refusal)
        if self._session and refusal.code != protocol.INVALID_PARAMS and (not self._doubting or self._doubting.done()):
            self._doubting = self._start(self._doubt_session(refusal), None)
        return False

    async def _doubt_session(self, refusal: HttpRefusal) -> None:
        """An error that looks like any other goes to its caller at once. If it was the session's, later calls mend."""
        probes = self._probes()
        if await probes.are_refused_alike(refusal) and await probes.can_open_another_session():
            raise SessionLost("its session has ended")

    def _probes(self) -> Probes:
        return Probes(self._client, self._headers, self.version, self._session)

    async def _follow(self, response: aiohttp.ClientResponse, pending: Pending) -> None:
        """Reads a response stream. An old-era server may cut it and expect us back with the last event's id."""
        cursor = _Cursor()
        await self._drain(response, cursor, pending)
        fruitless = 0
        least_delay = 0.05
        while not pending.future.done() and cursor.last_id and fruitless < _RESUMPTIONS:
            before = cursor.last_id
            await asyncio.sleep(max(cursor.retry, least_delay))
            least_delay = min(2 * least_delay, 2)
            try:
                async with await self._get(cursor) as resumed:
                    if resumed.status == 200:
                        await self._drain(resumed, cursor, pending, until_answered=True)
                    elif resumed.status not in _PASSING:
                        return
            except Unavailable as error:
                raise OutcomeUnknown(quoting("the connection broke", str(error))) from error
            fruitless = fruitless + 1 if cursor.last_id == before else 0

    async def _get(self, cursor: _Cursor) -> aiohttp.ClientResponse:
        headers = {"accept": EVENTS}
        if cursor.last_id:
            headers["last-event-id"] = cursor.last_id
        return await self._request("GET", headers)

    async def _drain(
        self,
        response: aiohttp.ClientResponse,
        cursor: _Cursor,
        pending: Pending | None,
        *,
        until_answered: bool = False,
    ) -> None:
        is_unbegun = not until_answered  # A request that the server has said anything about has been run.
        with contextlib.suppress(aiohttp.ClientPayloadError, aiohttp.ClientConnectionError):
            async for event in self._client.events(response):
                cursor.last_id = event.id or cursor.last_id
                if event.retry is not None:
                    cursor.retry = max(min(event.retry, 86_400_000), 0) / 1000
                if event.event == "endpoint" and self.version is None:
                    older = Unavailable("it speaks only the older SSE transport. Give it type: sse.")
                    older.status = response.status
                    raise older
                if event.data and event.event == "message":
                    await self._read_event(event.data, pending, self._examine if is_unbegun else None)
                    is_unbegun = False
                if pending and pending.future.done():
                    if until_answered:
                        return
                    # Reading to the end keeps the connection for reuse, but a server need never end the stream.
                    asyncio.get_running_loop().call_later(1, response.close)
                    pending = None

    def listen(self) -> None:
        self._listening = self._start(self._listen(), None)

    async def _listen(self) -> None:
        """Keeps the optional stream open. Only what a POST meets with can end the session."""
        cursor = _Cursor()
        has_worked = False
        reopening = Reopening()
        while True:
            reopening.opening()
            status = None
            asked_wait = None
            with contextlib.suppress(*BROKEN, HubError):
                async with await self._get(cursor) as response:
                    status = response.status
                    asked_wait = retry_after(response)
                    if status == 200 and response.content_type == EVENTS:
                        if has_worked and not cursor.last_id:  # Nothing will be replayed.
                            self.receiver.missed_notices()
                        has_worked = True
                        await self._hear(response, cursor)
            if not has_worked and status is not None and status < 500 and status not in _PASSING:
                return
            if has_worked and status != 200:
                cursor.last_id = "" if status in (400, 404, 410) else cursor.last_id  # It may be what is refused.
                await self._check_session()
            await asyncio.sleep(max(reopening.next_pause(), cursor.retry, asked_wait or 0))

    async def _hear(self, response: aiohttp.ClientResponse, cursor: _Cursor) -> None:
        self.hears_notices = True
        try:
            await self._drain(response, cursor, None)
        finally:
            self.hears_notices = False

    async def _check_session(self) -> None:
        """A ping goes the way of any request, which ends the connection if the server or its session is gone."""
        ping = Pending(None, None)
        exchange = self._start(self._post(messages.request(ping.id, "ping", {}), ping), ping)
        await asyncio.wait([exchange], timeout=10)
        exchange.cancel()
        if ping.future.done():
            ping.future.exception()  # It has been acted on.

    async def close(self) -> None:
        await portal.stop(*self._tasks)
        if self._session:
            with contextlib.suppress(*BROKEN, HubError):
                async with asyncio.timeout(1):
                    (await self._request("DELETE", {})).release()
        await super().close()
