"""Serves the host that started the hub, over stdin and stdout."""

import asyncio
import functools
import os
import stat
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ProtocolError
from requisite_hub.serving.dispatch import Dispatcher
from requisite_hub.serving.sessions import Session
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.line_writer import LineWriter
from requisite_hub.wire.lines import Line, Lines, widen
from requisite_hub.wire.messages import Id, RpcMessage, Unreadable

_BACKLOG = 2**20
"""Bytes that the host may leave unread before the hub stops taking its requests and drops progress and logs."""
_LAST_ANSWERS = 2.0
"""Seconds for calls in flight after the host has closed stdin, which is also how `echo … | hub` gets its replies."""


@functools.cache
def claim_stdio() -> tuple[int, int]:
    """Take stdin and stdout for the protocol alone. From here on, a stray `print` or child process gets stderr."""
    claimed = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return claimed


def _pollable(descriptor: int) -> bool:
    """Files, terminals and Windows' anonymous pipes cannot join the event loop, and get a thread."""
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


class Stdio(asyncio.Protocol):
    """As a protocol, it is the one of stdout, and so learns when the host stops reading."""

    def __init__(self, dispatcher: Dispatcher, meet: Callable[[Session], None]) -> None:
        """`meet` is called with the first request, once the host's era and capabilities are known."""
        self._dispatcher, self._meet = dispatcher, meet
        self._session = Session(send=self._send)
        self._met = self._blocked = False
        self._ended = asyncio.Event()
        self._tasks: set[asyncio.Task[object]] = set()
        self._input: asyncio.ReadTransport | None = None
        self._output: asyncio.WriteTransport | None = None
        self._writer: LineWriter

    async def serve(self, stop: asyncio.Event) -> None:
        self._loop = loop = asyncio.get_running_loop()
        incoming, outgoing = claim_stdio()
        self._lines = lines = Lines(
            self._dispatcher.limits.message_bytes, self._read, self._overflowed, self._ended.set
        )
        thread = ThreadPoolExecutor(1)
        if _pollable(outgoing):
            self._output, _ = await loop.connect_write_pipe(lambda: self, os.fdopen(outgoing, "wb", 0))
            widen(outgoing)
            self._output.set_write_buffer_limits(_BACKLOG)
            self._writer = LineWriter(self._write)
        else:
            self._writer = LineWriter(lambda data: thread.submit(_write_all, outgoing, data))
        if _pollable(incoming):
            self._input, _ = await loop.connect_read_pipe(lambda: lines, os.fdopen(incoming, "rb", 0))
        else:
            threading.Thread(target=_pump, args=(incoming, loop, lines), daemon=True).start()
        ends = [asyncio.create_task(event.wait()) for event in (self._ended, stop)]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await self._finish(0 if stop.is_set() else _LAST_ANSWERS)
        finally:
            self._dispatcher.end(self._session)
            await portal.stop(*ends, *self._tasks)
            self._writer.flush()
            thread.shutdown()

    async def _finish(self, seconds: float) -> None:
        self._dispatcher.end_streams()
        deadline = asyncio.get_running_loop().time() + seconds
        while (
            self._tasks or (self._output and self._output.get_write_buffer_size())
        ) and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(0.005)
        for request_id in self._session.running:
            words = "Outcome unknown: the hub stopped before this request was answered. Keep stdin open until it is."
            self._send(messages.refusal(request_id, ProtocolError(protocol.SERVER_FAILED, words)))
        await asyncio.sleep(0.005)

    def _read(self, line: Line) -> None:
        try:
            message = self._dispatcher.read(line)
        except Unreadable as error:
            self._refuse(error)
            return
        if message.id is None or message.method is None:
            self._dispatcher.accept(self._session, message)
            # A task that is cancelled before it has begun does not get to remove itself.
            request_id = (message.params or {}).get("requestId")
            if isinstance(request_id, Id) and (cancelled := self._session.running.get(request_id)):
                cancelled.add_done_callback(functools.partial(self._forget, request_id))
            return
        if not self._met:
            self._size_up(message)
        running = self._session.running
        work = self._respond(message, running.get(message.id))
        task = running[message.id] = asyncio.Task(work, loop=self._loop, name=message.method)
        self._tasks.add(task)

    def _size_up(self, message: RpcMessage) -> None:
        params, session = message.params or {}, self._session
        meta = params.get("_meta")
        session.modern = isinstance(meta, dict) and protocol.VERSION_KEY in meta
        offered = (
            meta.get(protocol.CAPABILITIES_KEY)
            if isinstance(meta, dict) and session.modern
            else params.get("capabilities")
        )
        if isinstance(offered, dict):
            self._met, session.capabilities = True, offered
            self._meet(session)

    async def _respond(self, message: RpcMessage, same_id: "asyncio.Task[object] | None") -> None:
        session = self._session
        try:
            reply = await self._dispatcher.answer(session, message, session.send)
            if same_id:
                await asyncio.wait([same_id])  # Order is all that tells two such replies apart.
            self._send(reply)
        finally:
            self._forget(message.id, asyncio.current_task(self._loop))

    def _forget(self, request_id: Any, task: Any) -> None:
        self._tasks.discard(task)
        if self._session.running.get(request_id) is task:
            del self._session.running[request_id]

    def _overflowed(self, head: bytes, tail: bytes) -> None:
        self._refuse(messages.too_large(self._lines.limit, head, tail))

    def _refuse(self, error: Unreadable) -> None:
        self._send(messages.refusal(error.id, error))

    def _send(self, message: Json) -> None:
        if not (self._blocked and messages.is_expendable(message)):
            self._writer.send(message)

    def _write(self, data: bytes | memoryview) -> None:
        if self._output and not self._output.is_closing():
            self._output.write(data)

    def pause_writing(self) -> None:
        self._blocked = True
        if self._input and not self._input.is_closing():
            self._input.pause_reading()

    def resume_writing(self) -> None:
        self._blocked = False
        if self._input and not self._input.is_closing():
            self._input.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended.set()


def _pump(descriptor: int, loop: asyncio.AbstractEventLoop, lines: Lines) -> None:
    while data := os.read(descriptor, 2**16):
        loop.call_soon_threadsafe(lines.feed, data)
    loop.call_soon_threadsafe(lines.connection_lost, None)


def _write_all(descriptor: int, data: bytes | memoryview) -> None:
    with open(descriptor, "wb", closefd=False) as file:
        file.write(data)
