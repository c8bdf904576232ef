"""Remote servers: Streamable HTTP, and the older HTTP+SSE.

These use aiohttp, at about a sixth of the processor time that httpx2 takes for a request.
"""

import asyncio
import contextlib
import functools
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable

import aiohttp
import httpx2
from yarl import URL

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, encode
from requisite_hub.errors import HubError, OutcomeUnknown, Unavailable, describe
from requisite_hub.upstream.transport import Pending, SessionLost, Transport
from requisite_hub.wire.messages import RpcMessage, Unreadable, on_one_line, parse, too_large

Headers = dict[str, str]
Send = Callable[[str, URL, Headers, bytes | None], Awaitable[aiohttp.ClientResponse]]
"""One HTTP request: method, address, headers and body."""
_EVENTS = "text/event-stream"
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
_BROKEN = (aiohttp.ClientError, OSError, httpx2.SSEError)
_RESUMPTIONS = 3
"""Attempts in a row that bring nothing new, before a cut response stream is given up."""


class Refused(Unavailable):
    """An HTTP status which says that the request was turned away unread."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@functools.cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._response.content.iter_any():
            yield chunk


class _Http(Transport):
    def __init__(self, url: str, headers: Headers, limit: int, authorize: Callable[[Send], Send] | None = None) -> None:
        # Written ready to send, it goes as it is, since a signature may cover its escapes.
        self._url, self._limit = URL(url, encoded=url.isascii() and " " not in url), limit
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._request = authorize(self._send) if authorize else self._send
        self._tasks: set[asyncio.Task[None]] = set()
        host = self._url.host or ""
        self._proxy = None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(self._url.scheme)

    async def open(self) -> None:
        # Idle connections go before the 5 s at which Node and uvicorn drop them: a request that meets one as it
        # closes has an unknown outcome.
        secure = self._url.scheme == "https"
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4, ssl=_trust() if secure else True)
        self._client = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(sock_connect=10))

    async def _send(self, method: str, url: URL, headers: Headers, body: bytes | None) -> aiohttp.ClientResponse:
        for _ in range(5):
            try:
                response = await self._client.request(
                    method, url, headers=headers, data=body, proxy=self._proxy, allow_redirects=False
                )
            except (*_NEVER_SENT, ValueError) as error:
                raise Unavailable(f"it cannot be reached: {error}") from error
            if response.status not in (307, 308):
                break
            # Followed by hand, since the headers hold credentials that must not reach another origin.
            target = url.join(URL(response.headers.get("location", "")))
            if target.origin() != url.origin():
                break
            response.release()
            url = target
        return response

    def _start(self, work: Awaitable[None], pending: Pending | None) -> None:
        async def guarded() -> None:
            try:
                await work
            except (*_BROKEN, HubError) as error:
                broken = OutcomeUnknown(f"the connection broke: {describe(error)}")
                failure = error if isinstance(error, HubError) else broken
                if pending:
                    pending.fail(failure)
                if type(failure) in (Unavailable, SessionLost):
                    self.receiver.ended(str(failure))

        task = asyncio.create_task(guarded())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if pending:
            pending.task = task

    def _events(self, response: aiohttp.ClientResponse) -> httpx2.EventSource:
        stream = httpx2.Response(200, headers={"content-type": _EVENTS}, stream=_Body(response))
        stream.request = httpx2.Request("GET", "http://server")
        return httpx2.EventSource(stream, max_event_size=self._limit)

    def _read(self, data: bytes, pending: Pending | None) -> None:
        try:
            self.receiver.received(parse(on_one_line(data)), pending)
        except Unreadable as error:
            self.receiver.unreadable(error, data)

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        chunks, size = [], response.content_length or 0
        if size <= self._limit:
            size = 0
            while size <= self._limit and (chunk := await response.content.readany()):
                chunks.append(chunk)
                size += len(chunk)
        if size > self._limit:
            raise OutcomeUnknown(too_large(self._limit, b"").message)
        return b"".join(chunks)

    @staticmethod
    def _failure(response: aiohttp.ClientResponse, body: bytes) -> HubError:
        status = response.status
        message = f"it answered HTTP {status} {response.reason}"
        if status in (401, 403):
            return Refused(status, f"{message}. Check its headers, or sign in with `requisite-hub login`.")
        if 300 <= status < 400:
            return Refused(status, f"{message}. If you trust {response.headers.get('location')}, make that its url.")
        message += f": {body[:200].decode(errors='replace').strip()}" if body else ""
        # After any other 5xx, such as a proxy's 502, the server may have done the work.
        return Refused(status, message) if 400 <= status < 500 or status == 503 else OutcomeUnknown(message)

    async def close(self) -> None:
        await portal.stop(*self._tasks)
        await self._client.close()


class StreamableHttp(_Http):
    has_exchanges = True
    _session: str | None = None

    def send(self, message: Json, pending: Pending | None = None) -> None:
        self._start(self._post(message, pending), pending)

    async def deliver(self, message: Json) -> None:
        await self._post(message, None)

    def _headers_with(self, headers: Headers) -> Headers:
        headers = {**self._headers, **headers}
        if self.version:
            headers.setdefault("mcp-protocol-version", self.version)
        if self._session:
            headers["mcp-session-id"] = self._session
        return headers

    async def _post(self, message: Json, pending: Pending | None) -> None:
        headers = {"content-type": "application/json", "accept": f"application/json, {_EVENTS}"}
        if pending and pending.headers:
            headers |= pending.headers
        async with await self._request("POST", self._url, self._headers_with(headers), encode(message)) as response:
            if message.get("method") == "initialize":
                self._session = response.headers.get("mcp-session-id")
            if response.status == 200 and response.headers.get("content-type", "").startswith(_EVENTS):
                await self._follow(response, pending)
            else:
                self._read_reply(response, await self._body(response), pending)
        if pending:
            pending.fail(OutcomeUnknown("its response ended without an answer"))

    def _read_reply(self, response: aiohttp.ClientResponse, body: bytes, pending: Pending | None) -> None:
        status = response.status
        if self._session and _says_session_lost(status, body):
            raise SessionLost("its session has ended")
        if pending is None:
            return
        try:
            message = parse(on_one_line(body))
        except Unreadable as error:
            raise OutcomeUnknown(error.message) if status < 300 else self._failure(response, body) from error
        if status < 300 or (status in (400, 404) and message.error and "code" in message.error):
            self.receiver.received(message, pending)
        else:
            raise self._failure(response, body)

    async def _follow(self, response: aiohttp.ClientResponse, pending: Pending | None) -> None:
        """Read a response stream. An old-era server may cut it and expect us back with the last event's id."""
        cursor = _Cursor()
        await self._drain(response, cursor, pending)
        fruitless = 0
        while pending and not pending.future.done() and cursor.last_id and fruitless < _RESUMPTIONS:
            before = cursor.last_id
            await asyncio.sleep(cursor.retry)
            try:
                async with await self._get(cursor) as resumed:
                    if resumed.status != 200:
                        return
                    await self._drain(resumed, cursor, pending, until_answered=True)
            except Unavailable as error:
                raise OutcomeUnknown(f"the connection broke, and then {error}") from error
            fruitless = fruitless + 1 if cursor.last_id == before else 0

    def _get(self, cursor: "_Cursor") -> Awaitable[aiohttp.ClientResponse]:
        headers = {"accept": _EVENTS} | ({"last-event-id": cursor.last_id} if cursor.last_id else {})
        return self._request("GET", self._url, self._headers_with(headers), None)

    async def _drain(
        self,
        response: aiohttp.ClientResponse,
        cursor: "_Cursor",
        pending: Pending | None,
        *,
        until_answered: bool = False,
    ) -> None:
        with contextlib.suppress(aiohttp.ClientPayloadError, aiohttp.ClientConnectionError):
            async for event in self._events(response):
                cursor.last_id = event.id or cursor.last_id
                cursor.retry = cursor.retry if event.retry is None else min(event.retry / 1000, 30)
                if event.data and event.event == "message":
                    self._read(event.data.encode(), pending)
                if pending and pending.future.done():
                    if until_answered:
                        return
                    # Reading to the end keeps the connection for reuse, but a server need never end the stream.
                    asyncio.get_running_loop().call_later(1, response.close)
                    pending = None

    def listen(self) -> None:
        self._start(self._listen(), None)

    async def _listen(self) -> None:
        cursor, worked, failures = _Cursor(), False, 0
        while True:
            failures += 1
            with contextlib.suppress(*_BROKEN):
                async with await self._get(cursor) as response:
                    if response.status == 200 and response.content_type == _EVENTS:
                        if worked and not cursor.last_id:  # Nothing will be replayed, so a change may have been missed.
                            self.receiver.received(RpcMessage(method="notifications/tools/list_changed"))
                        worked, failures = True, 0
                        await self._drain(response, cursor, None)
                    elif worked and response.status in (400, 404):
                        raise SessionLost("its session has ended")
                    elif not worked and response.status < 500:
                        return  # The stream is optional.
            await asyncio.sleep(min(cursor.retry + failures, 30))

    async def close(self) -> None:
        await portal.stop(*self._tasks)
        if self._session:
            with contextlib.suppress(*_BROKEN, HubError):
                async with asyncio.timeout(1):
                    (await self._request("DELETE", self._url, self._headers_with({}), None)).release()
        await super().close()


def _says_session_lost(status: int, body: bytes) -> bool:
    """The specification says 404, and servers made from the TypeScript examples say 400.

    The request is then sent again, so a handler's own error must never pass for this, whatever its status and words.
    """
    if status != 404 and not (status == 400 and re.search(rb"(?i)\bsession[ -]?(id|not found|has|expired)", body)):
        return False
    with contextlib.suppress(Unreadable):
        message = parse(on_one_line(body))
        if isinstance(message.id, int) and message.error:
            return message.error.get("code") in (-32000, -32001, -32600) and b"session" in body.lower()
    return True


class _Cursor:
    """Where to pick up an event stream, and how many seconds to wait first."""

    last_id = ""
    retry = 1.0


class Sse(_Http):
    """Everything from the server comes on one stream, whose first event says where to post."""

    async def open(self) -> None:
        await super().open()
        opening = Pending(None, None)
        self._start(self._stream(opening), opening)
        self._endpoint = self._url.join(URL((await opening.future)["endpoint"]))
        if self._endpoint.origin() != self._url.origin():
            raise Unavailable(f"it asks for messages at another origin, {self._endpoint.origin()}")

    async def _stream(self, opening: Pending) -> None:
        async with await self._request("GET", self._url, {**self._headers, "accept": _EVENTS}, None) as response:
            if response.status != 200:
                raise self._failure(response, b"")
            with contextlib.suppress(*_BROKEN):
                async for event in self._events(response):
                    if event.event == "endpoint" and not opening.future.done():
                        opening.future.set_result({"endpoint": event.data})
                    elif event.data and event.event == "message":
                        self._read(event.data.encode(), None)
        raise Unavailable("its event stream has ended")

    def send(self, message: Json, pending: Pending | None = None) -> None:
        self._start(self.deliver(message), pending)

    async def deliver(self, message: Json) -> None:
        headers = {**self._headers, "content-type": "application/json"}
        async with await self._request("POST", self._endpoint, headers, encode(message)) as response:
            body = await self._body(response)
            if response.status == 404:
                raise SessionLost("its session has ended")
            if response.status >= 300:
                raise self._failure(response, body)
