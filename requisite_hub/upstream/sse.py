"""The older HTTP+SSE transport. The server sends everything on one stream, whose first event says where to post."""

import asyncio
import contextlib
import re
from collections.abc import Callable

from yarl import URL

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import Unavailable
from requisite_hub.upstream.http_client import BROKEN, EVENTS, Headers, HttpClient
from requisite_hub.upstream.remote import RemoteTransport, encoded
from requisite_hub.upstream.transport import Pending, SessionLost

_MENTIONS_SESSION = re.compile(rb"(?i)session|transport|connection").search


class Sse(RemoteTransport):
    def __init__(self, make_client: Callable[[], HttpClient], headers: Headers, *, timeout: float | None) -> None:
        """`timeout` is the seconds to wait for the first event, where it is only a guess that one will come."""
        super().__init__(make_client, headers)
        self._timeout = timeout

    async def open(self) -> None:
        await super().open()
        opening = Pending(None, None)
        self._start(self._stream(opening), opening)
        try:
            opened = await asyncio.wait_for(opening.future, self._timeout)
            self._endpoint = self._client.url.join(URL(opened["endpoint"]))
        except (TimeoutError, ValueError):
            raise Unavailable("its event stream does not say where to send messages") from None
        if self._endpoint.origin() != self._client.url.origin():
            raise Unavailable(f"it asks for messages at another origin, {self._endpoint.origin()}")

    async def _stream(self, opening: Pending) -> None:
        client = self._client
        async with await client.request("GET", client.url, {**self._headers, "accept": EVENTS}, None) as response:
            if response.status >= 300:
                raise client.failure(response, b"")
            with contextlib.suppress(*BROKEN):
                async for event in client.events(response):
                    if event.event == "endpoint" and not opening.future.done():
                        opening.future.set_result({"endpoint": event.data.strip()})
                    elif event.data and event.event == "message":
                        await self._read_event(event.data, None)
        raise Unavailable("its event stream has ended")

    def send(self, message: Json, pending: Pending | None = None) -> None:
        self._start(self.deliver(message), pending)

    async def deliver(self, message: Json) -> None:
        headers = {**self._headers, "content-type": "application/json"}
        async with await self._client.request("POST", self._endpoint, headers, encoded(message)) as response:
            body = await self._client.body(response)
        # Answers come on the stream, so a refusal here is never a handler's.
        if response.status in (404, 410) or (response.status == 400 and _MENTIONS_SESSION(body)):
            raise SessionLost("its session has ended")
        if response.status >= 300:
            raise self._client.failure(response, body)
