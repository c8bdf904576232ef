"""The response to one HTTP request: plain JSON, unless the call turns out to stream."""

import asyncio
import contextlib
from collections.abc import Callable

from starlette.types import Receive
from starlette.types import Send as AsgiSend

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, encode
from requisite_hub._runtime.lingering import Lingering
from requisite_hub.core.context import Caller
from requisite_hub.serving.buffers import Buffers
from requisite_hub.wire import messages

Headers = list[tuple[bytes, bytes]]
_BACKLOG = 2**18
"""Bytes queued for a host that is not reading, beyond which it goes without progress and logs."""
_KEEP_ALIVE = 15
_lingering = Lingering()
"""Most calls are over at once, and never pay for a task that watches for the host's leaving."""
JSON = (b"content-type", b"application/json")
_EVENTS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


async def respond(send: AsgiSend, status: int, message: Json | None = None, headers: Headers | None = None) -> None:
    body = b"" if message is None else encode(message)
    fixed = [(b"content-length", b"%d" % len(body)), *([JSON] if body else ()), *(headers or ())]
    await send({"type": "http.response.start", "status": status, "headers": fixed})
    await send({"type": "http.response.body", "body": body})


class HttpResponse:
    __slots__ = (
        "_buffers",
        "_caller",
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
    )

    def __init__(
        self,
        receive: Receive,
        send: AsgiSend,
        on_leave: Callable[[], object] | None,
        may_stream: bool,
        caller: Caller,
        buffers: Buffers,
    ) -> None:
        self._receive = receive
        self._send = send
        self._on_leave = on_leave
        self._may_stream = may_stream
        self._caller = caller
        self._buffers = buffers
        self._over = False
        self._watcher: asyncio.Task[None] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        _lingering.add(self, portal.loop())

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
            await self._send({"type": "http.response.start", "status": 200, "headers": _EVENTS})
            while True:
                body, self._queue, self._queued = b"".join(self._queue), [], 0
                self._wake.clear()
                last = self._over
                await self._send({"type": "http.response.body", "body": body, "more_body": True})
                if last:
                    return
                await self._wake.wait()

    def linger(self) -> None:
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
        self._stop_timer()
        pieces = [] if reply is None else messages.pieces(reply)
        try:
            if self._writer is None and pieces:
                self._over = True
                headers = [(b"content-length", b"%d" % sum(map(len, pieces))), JSON]
                await self._send({"type": "http.response.start", "status": status, "headers": headers})
            else:
                self.open()
                self._over = True
                self._wake.set()
                assert self._writer is not None
                await self._writer
                if pieces:
                    pieces = [b"event: message\ndata: ", *pieces, b"\n\n"]
            if len(pieces) == 1 and len(pieces[0]) <= messages.LARGE:
                await self._send({"type": "http.response.body", "body": pieces[0]})
            elif await self._buffers.write(self._caller, self._send, pieces):
                await self._send({"type": "http.response.body", "body": b""})
        finally:
            if self._watcher:
                await portal.stop(self._watcher)

    def abandon(self) -> None:
        self._over = True
        self._stop_timer()
        for work in (self._watcher, self._writer):
            if work:
                work.cancel()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        else:
            _lingering.waiting.discard(self)
