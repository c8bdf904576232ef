"""Finds out whether a Streamable HTTP server refused a request for its own sake, or has forgotten the connection.

Servers word that in every way, so they are sent requests that cannot fail, and the refusals are compared.
"""

import asyncio
import contextlib
import secrets
from dataclasses import dataclass

import aiohttp

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.errors import HubError
from requisite_hub.upstream.http_client import BROKEN, EVENTS, Headers, HttpClient
from requisite_hub.upstream.transport import SignInNeeded
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import RpcMessage, Unreadable, on_one_line, parse

POSTING = {"content-type": "application/json", "accept": f"application/json, {EVENTS}"}
_TIMEOUT = 5


@dataclass(frozen=True)
class HttpRefusal:
    status: int
    code: int | None = None
    words: str | None = None
    """The message of a JSON-RPC error that names the request. One that names none was not a handler's."""


def refusal_in(status: int, reply: RpcMessage, request_id: object) -> HttpRefusal:
    if reply.error is None or "code" not in reply.error:
        return HttpRefusal(status)
    error = reply.failure()
    return HttpRefusal(status, error.code, error.message if str(reply.id) == str(request_id) else None)


class Probes:
    def __init__(self, client: HttpClient, headers: Headers, version: str | None, session: str | None) -> None:
        self._client = client
        self._version = version
        self._headers = {**headers, **POSTING}
        self._connection = {"mcp-protocol-version": version} if version else {}
        if session:
            self._connection["mcp-session-id"] = session

    async def are_refused_alike(self, refusal: HttpRefusal) -> bool:
        """A server with no `ping` may refuse one just as it reports a failed write, so it must refuse its list too."""
        if self._version in protocol.NEW_VERSIONS:
            envelope = {protocol.VERSION_KEY: self._version, protocol.CAPABILITIES_KEY: {}}
            return await self._try("server/discover", {"_meta": envelope}, {"mcp-method": "server/discover"}) == refusal
        return await self._try("ping", {}, {}) == refusal and await self._try("tools/list", {}, {}) == refusal

    async def can_open_another_session(self) -> bool:
        """Tells a lost session from an outage, after which the session may still be there."""
        params = {"protocolVersion": self._version, "capabilities": {}, "clientInfo": protocol.INFO}
        session = None
        with contextlib.suppress(*BROKEN, HubError):
            async with asyncio.timeout(_TIMEOUT):
                async with await self._post(messages.request(1, "initialize", params), {}) as response:
                    if response.status < 300 and (await self._reply_in(response)).result:
                        session = response.headers.get("mcp-session-id")
                if session:
                    headers = {**self._headers, **self._connection, "mcp-session-id": session}
                    (await self._client.request("DELETE", self._client.url, headers, None)).release()
        return session is not None

    async def _try(self, method: str, params: Json, headers: Headers) -> HttpRefusal | None:
        """Returns how the server refuses a request, or None if it does not."""
        request_id = f"hub-probe-{secrets.token_hex(4)}"
        message = messages.request(request_id, method, params)
        try:
            async with asyncio.timeout(_TIMEOUT), await self._post(message, self._connection | headers) as response:
                reply = await self._reply_in(response)
        except SignInNeeded:
            return HttpRefusal(401)
        except (*BROKEN, HubError):
            return None
        return refusal_in(response.status, reply, request_id) if reply.error or response.status >= 300 else None

    async def _post(self, message: Json, headers: Headers) -> aiohttp.ClientResponse:
        return await self._client.request("POST", self._client.url, self._headers | headers, encode(message))

    async def _reply_in(self, response: aiohttp.ClientResponse) -> RpcMessage:
        with contextlib.suppress(Unreadable):
            if response.status >= 300 or response.content_type != EVENTS:
                return parse(on_one_line(await self._client.body(response)))
            async for event in self._client.events(response):
                if event.data and (message := parse(on_one_line(event.data.encode()))).method is None:
                    return message
        return RpcMessage()
