"""The response to one HTTP request: plain JSON, unless the call turns out to stream."""

import asyncio
import contextlib
from collections.abc import Callable

from starlette.types import Receive
from starlette.types import Send as AsgiSend

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, encode
from requisite_hub.wire import messages

Headers = list[tuple[bytes, bytes]]
_BACKLOG = 2**18
"""Bytes queued for a host that is not reading, beyond which it goes without progress and logs."""
_WATCH_AFTER = 0.05
"""Most calls are over sooner, and never pay for a task that watches for the host's leaving."""
_KEEP_ALIVE = 15
_SLICE = 2**19
_JSON = (b"content-type", b"application/json")
_EVENTS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


async def respond(send: AsgiSend, status: int, message: Json | None = None, headers: Headers | None = None) -> None:
    *first, body = [b""] if message is None else messages.pieces(message)
    fixed = [(b"content-length", b"%d" % sum(map(len, first), len(body))), *([_JSON] if body else ()), *(headers or ())]
    await send({"type": "http.response.start", "status": status, "headers": fixed})
    for piece in first:
        # Middleware may count on bytes, and slices let other responses go out between them.
        for start in range(0, len(piece), _SLICE):
            await send({"type": "http.response.body", "body": bytes(piece[start : start + _SLICE]), "more_body": True})
    await send({"type": "http.response.body", "body": body})


class HttpResponse:
    __slots__ = (
        "_may_stream",
        "_on_leave",
        "_over",
        "_queue",
        "_queued",
        "_receive",
        "_send",
        "_timer",
        "_wake",
        "_watcher",
        "_writer",
        "headers",
    )

    def __init__(
        self, receive: Receive, send: AsgiSend, on_leave: Callable[[], object] | None, *, may_stream: bool
    ) -> None:
        self._receive, self._send, self._on_leave, self._may_stream = receive, send, on_leave, may_stream
        self.headers: Headers | None = None
        self._over = False
        self._watcher: asyncio.Task[None] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(_WATCH_AFTER, self._start_watching)

    def emit(self, message: Json) -> None:
        """Send something ahead of the reply, which makes the response an event stream."""
        if self._may_stream and not self._over:
            self.open()
            if self._queued < _BACKLOG or not (messages.is_expendable(message) or "id" not in message):
                self._put(b"event: message\ndata: %b\n\n" % encode(message))

    def open(self) -> None:
        if self._writer is None:
            self._queue: list[bytes] = []
            self._queued, self._wake = 0, asyncio.Event()
            self._writer = asyncio.create_task(self._write())

    def _put(self, event: bytes) -> None:
        self._queue.append(event)
        self._queued += len(event)
        self._wake.set()

    async def _write(self) -> None:
        with contextlib.suppress(OSError):
            await self._send({"type": "http.response.start", "status": 200, "headers": _EVENTS + (self.headers or [])})
            while True:
                body, self._queue, self._queued = b"".join(self._queue), [], 0
                self._wake.clear()
                last = self._over
                await self._send({"type": "http.response.body", "body": body, "more_body": not last})
                if last:
                    return
                await self._wake.wait()

    def _start_watching(self) -> None:
        self._watcher = asyncio.create_task(self._watch())
        self._timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE, self._keep_alive)

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._may_stream = False
        if self._on_leave and not self._over:
            self._on_leave()

    def _keep_alive(self) -> None:
        """Proxies cut a response that stays silent."""
        if self._may_stream:
            self.open()
            if not self._queue:
                self._put(b": ping\n\n")
            self._timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE, self._keep_alive)

    async def finish(self, reply: Json | None, status: int = 200) -> None:
        """Without a reply, the request was cancelled and the response only ends."""
        self._timer.cancel()
        try:
            if self._writer is None and reply is not None:
                self._over = True
                await respond(self._send, status, reply, self.headers)
                return
            self.open()
            self._put(b"event: message\ndata: %b\n\n" % encode(reply) if reply else b"")
            self._over = True
            assert self._writer is not None
            await self._writer
        finally:
            if self._watcher:
                await portal.stop(self._watcher)

    def abandon(self) -> None:
        self._over = True
        for work in (self._timer, self._watcher, self._writer):
            if work:
                work.cancel()
