"""HTTP requests to one remote server, and what its statuses say about a request's outcome.

This uses aiohttp, at about a sixth of the processor time that httpx2 takes for a request.
"""

import contextlib
import math
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

import aiohttp
import httpx2
from yarl import URL

from requisite_hub._runtime.backoff import retry_after_seconds
from requisite_hub.errors import OutcomeUnknown, Unavailable
from requisite_hub.upstream.network import proxy_for, trusted_certificates
from requisite_hub.upstream.problems import Detailed, quoting
from requisite_hub.upstream.sockets import Sockets
from requisite_hub.wire.messages import too_large

Headers = dict[str, str]
Body = bytes | list[bytes | memoryview]
"""A large one stays in its parts, since joining them would hold it in memory several times."""
Send = Callable[[str, URL, Headers, Body | None], Awaitable[aiohttp.ClientResponse]]
"""One HTTP request: method, address, headers and body."""
_SLICE = 2**18
EVENTS = "text/event-stream"
BROKEN = (aiohttp.ClientError, OSError, httpx2.SSEError)
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ClientHttpProxyError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.InvalidURL,
    ValueError,
)
_HEADER_BYTES = 2**17
_HEADERS = 512
_REDIRECTS = 5


class HttpClient:
    def __init__(
        self,
        url: str,
        limit: int,
        ca_file: Path | None,
        authorize: Callable[[Send], Send] | None = None,
        *,
        keeps_cookies: bool = True,
    ) -> None:
        """`limit` is the bytes of one answer. Raises `Unavailable`."""
        try:
            # Written ready to send, it goes as it is, since a signature may cover its escapes.
            self.url = URL(url, encoded=url.isascii() and " " not in url)
            self._proxies = {self.url.scheme: proxy_for(url)}
        except ValueError as error:
            raise Unavailable(f"its url is no address: {error}") from error
        self._limit = limit
        self._ca_file = ca_file
        self.request = authorize(self._send) if authorize else self._send
        self._sockets = Sockets.join(url)
        self._session = aiohttp.ClientSession(
            connector=self._sockets.connector,
            connector_owner=False,
            timeout=aiohttp.ClientTimeout(sock_connect=10),
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False)
            if keeps_cookies
            else aiohttp.DummyCookieJar(),
            skip_auto_headers=["content-type"],  # A POST without a body would get one, which APIs answer with 415.
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
            max_headers=_HEADERS,
        )
        # aiohttp would send a PUT or DELETE again when a connection drops, and has no public switch for that.
        self._session._retry_connection = False
        self._trusted: ssl.SSLContext | bool = True

    async def _send(self, method: str, url: URL, headers: Headers, body: Body | None) -> aiohttp.ClientResponse:
        for _ in range(_REDIRECTS):
            response = await self._send_once(method, url, headers, body)
            # Followed by hand, since the headers hold credentials that must not reach another origin.
            if response.status < 300 or (target := _moved_to(response)) is None:
                break
            response.release()
            url = target
        return response

    async def _send_once(self, method: str, url: URL, headers: Headers, body: Body | None) -> aiohttp.ClientResponse:
        if url.scheme not in self._proxies:
            self._proxies[url.scheme] = proxy_for(str(url))
        proxy = self._proxies[url.scheme]
        if self._trusted is True and (proxy or url.scheme == "https"):
            self._trusted = trusted_certificates(self._ca_file)
        data: object = body
        if isinstance(body, list):
            data = _slices(body)
            headers = {**headers, "content-length": str(sum(map(len, body)))}
        try:
            return await self._session.request(
                method, url, headers=headers, data=data, proxy=proxy, ssl=self._trusted, allow_redirects=False
            )
        except _NEVER_SENT as error:
            cause = str(error)
            if isinstance(error, aiohttp.ClientHttpProxyError):  # Its own words hold the proxy's password.
                cause = f"the proxy answered HTTP {error.status} {error.message}"
            problem = f"it cannot be reached{self._by_way_of(url)}: {cause}"
            if isinstance(error, aiohttp.ClientConnectorCertificateError):
                problem += ". If your company signed its certificate, give the server a ca_file."
            raise Unavailable(Detailed(problem, "it cannot be reached")) from error

    def _by_way_of(self, url: URL) -> str:
        proxy = self._proxies.get(url.scheme)
        return f" through the proxy {proxy.rpartition('@')[2]} (see NO_PROXY)" if proxy else ""

    async def body(self, response: aiohttp.ClientResponse) -> bytes:
        chunks = []
        size = response.content_length or 0
        if size <= self._limit:
            size = 0
            while size <= self._limit and (chunk := await response.content.readany()):
                chunks.append(chunk)
                size += len(chunk)
        if size > self._limit:
            raise OutcomeUnknown(too_large(self._limit, b"").message)
        return b"".join(chunks)

    def events(self, response: aiohttp.ClientResponse) -> httpx2.EventSource:
        stream = httpx2.Response(
            200, headers={"content-type": EVENTS}, stream=_EventBytes(response), default_encoding="utf-8-sig"
        )
        stream.request = httpx2.Request("GET", "http://server")
        return httpx2.EventSource(stream, max_event_size=self._limit)

    def failure(self, response: aiohttp.ClientResponse, body: bytes) -> Unavailable | OutcomeUnknown:
        """Returns the error for a status that came in place of an answer."""
        status = response.status
        summary = f"it answered HTTP {status}"
        wait = retry_after(response)
        if wait is not None:
            summary += f", and asks to be left alone for {math.ceil(wait)} s"
        if status in (401, 403) and wait is None:
            problem = f"{summary}. Check its headers, or sign in with `requisite-hub login`."
        elif 300 <= status < 400 and (target := _location(response)):
            problem = Detailed(f"{summary}. If you trust {target}, make that its url.", summary)
        else:
            words = body[:200].decode(errors="replace").strip() or response.reason or ""
            problem = quoting(summary, words + self._by_way_of(response.url))
        # After a 5xx the server may have done the work. Proxies answer 503 when it drops a request that it has got.
        error = Unavailable(problem) if 300 <= status < 500 and status != 303 else OutcomeUnknown(problem)
        error.status = status
        error.retry_after = wait
        return error

    async def close(self) -> None:
        if not self._session.closed:
            await self._session.close()
            await self._sockets.leave()


def retry_after(response: aiohttp.ClientResponse) -> float | None:
    """Returns the seconds for which a server asks to be left alone, if it does."""
    if response.status not in (403, 408, 429, 503):
        return None
    return retry_after_seconds(response.headers.get("retry-after", "")) or None


def _location(response: aiohttp.ClientResponse) -> URL | None:
    with contextlib.suppress(KeyError, ValueError):
        return response.url.join(URL(response.headers["location"]))
    return None


def _moved_to(response: aiohttp.ClientResponse) -> URL | None:
    """Returns where to send a request again, if that is the same server. After 302 or 303 a POST may have been run."""
    if response.status not in (301, 307, 308) and not (response.status in (302, 303) and response.method == "GET"):
        return None
    source = response.url
    target = _location(response)
    if target is None or target.host != source.host:
        return None
    is_upgrade = (source.scheme, source.port, target.scheme, target.port) == ("http", 80, "https", 443)
    return target if is_upgrade or (target.scheme, target.port) == (source.scheme, source.port) else None


class _EventBytes(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        ending = b""
        async for chunk in self._response.content.iter_any():
            ending = chunk[-3:].rstrip() or ending
            yield chunk
        if ending.endswith(b"}"):  # Some servers leave out the blank line after their last message.
            yield b"\n\n"


async def _slices(parts: list[bytes | memoryview]) -> AsyncIterator[bytes]:
    for part in parts:
        for start in range(0, len(part), _SLICE):
            yield bytes(part[start : start + _SLICE])
