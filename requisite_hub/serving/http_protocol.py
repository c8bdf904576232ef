"""uvicorn's HTTP protocol, less two costs that were a third of a call: a second write, and a timer for each request."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from starlette.types import Receive, Scope
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from requisite_hub.errors import LimitError
from requisite_hub.serving.responses import JSON

_HEAD = b"HTTP/1.1 200 OK\r\ndate: %b\r\ncontent-length: %d\r\ncontent-type: application/json\r\n\r\n%b"
_LONGEST_HEAD = 2**20
_MOST_HEADERS = 1000
_MOST_PIPELINED = 100
"""uvicorn keeps all that a connection sends of these three, before anyone has asked whose it is."""
_FREE_CHUNKS = 200
_BYTES_PER_CHUNK = 128
"""A body may have so many chunks, and one more for so many bytes. Each costs the loop more than a kilobyte does."""
_TOO_MANY_CHUNKS = "The body comes in too many small chunks. Send it with a Content-Length, or in chunks of 1 KB."


class _Response:
    """Sends a plain JSON reply in one write, and leaves any other response to uvicorn."""

    __slots__ = ("_cycle", "_start")

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._start: Any = None

    async def send(self, message: Any) -> None:
        cycle = self._cycle
        if (start := self._start) is None:
            if message.get("status") == 200 and len(message["headers"]) == 2 and message["headers"][1] is JSON:
                self._start = message
                return
        else:
            self._start = None
            is_whole = "more_body" not in message
            if is_whole and cycle.keep_alive and cycle.default_headers and not cycle.flow.write_paused:
                body = message["body"]
                if not cycle.transport.is_closing():
                    cycle.transport.write(_HEAD % (cycle.default_headers[0][1], len(body), body))
                cycle.response_started = cycle.response_complete = True
                cycle.message_event.set()
                cycle.on_response()
                return
            await cycle.send(start)
        await cycle.send(message)


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._application = self.app
        self.app = self._serve
        self._head_size = 0
        self._received = 0
        self._chunks = 0

    def data_received(self, data: bytes) -> None:
        HttpToolsProtocol.data_received(self, data)
        self._received += len(data)
        self._head_size = 0 if self.scope and "method" in self.scope else self._head_size + len(data)
        if (
            self._head_size > _LONGEST_HEAD
            or len(self.headers or ()) > _MOST_HEADERS
            or len(self.pipeline) > _MOST_PIPELINED
        ):
            self.transport.abort()

    def on_chunk_header(self) -> None:
        self._chunks += 1
        if self._has_too_many_chunks():
            raise LimitError(_TOO_MANY_CHUNKS)  # This stops the parser, and uvicorn sends a 400.

    def _has_too_many_chunks(self) -> bool:
        size = self._received + (len(self.cycle.body) if self.cycle else 0)
        return self._chunks > _FREE_CHUNKS + size // _BYTES_PER_CHUNK

    def send_400_response(self, msg: str) -> None:
        super().send_400_response(_TOO_MANY_CHUNKS if self._has_too_many_chunks() else msg)

    def _serve(self, scope: Scope, receive: Receive, send: Any) -> Awaitable[None]:
        if scope["method"] == "POST":
            send = _Response(send.__self__).send
        work: Awaitable[None] = self._application(scope, receive, send)
        return work

    def on_response_complete(self) -> None:
        """It sets no timer, since `connections.sweep` closes a connection that stays idle."""
        self._received = self._chunks = 0
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()
