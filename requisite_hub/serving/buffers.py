"""Large HTTP bodies, in and out. Each caller has a share of the memory that they hold, and of the loop's time."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter

from starlette.types import Receive, Send

from requisite_hub._runtime import portal
from requisite_hub._runtime.shares import Shares
from requisite_hub.config.limits import Limits
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.errors import LimitError
from requisite_hub.wire import messages
from requisite_hub.wire.messages import RpcMessage
from requisite_hub.wire.parse_apart import parse_apart

_SLICE = 2**19
_UNREAD = 30
_UNREAD_OVER_SHARE = 2
"""Seconds in which a host has to read one slice of a result, and those once its caller is past their share."""
_APART = 2**23
"""Bytes from which parsing a request would hold up other callers noticeably."""
_PACED = 2**20
_REST = 3
"""After a request of `_PACED` bytes, the caller's next one waits this many times as long as reading it took."""


class Buffers:
    def __init__(self, limits: Callable[[], Limits]) -> None:
        self._limits = limits
        self.shares = Shares("bytes of large requests and unread results", "limits.buffered_mb")
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    def is_full(self, caller: Caller) -> bool:
        """Results arrive whole, so one caller can pass the limit for a moment. That refuses nobody who holds little."""
        limit = self._limits().buffered_bytes
        if self.shares.held_by(caller.id) < limit // 16:
            return False
        return self.shares.is_full(caller.id, limit, alone=caller is LOCAL)

    def refusal(self, caller: Caller) -> LimitError:
        megabytes = self.shares.held_by(caller.id) // 2**20
        return LimitError(
            f"Caller '{caller.id}' holds {megabytes} MB in large requests and unread results, which is their share. "
            "Read those results first, or raise limits.buffered_mb."
        )

    @contextlib.contextmanager
    def holding(self, caller: Caller) -> Iterator[Callable[[int], None]]:
        """Gives a function that counts bytes against the caller until the block ends."""
        held = 0

        def count(size: int) -> None:
            nonlocal held
            if size:
                held += size
                self.shares.add(caller.id, size)

        try:
            yield count
        finally:
            if held:
                self.shares.give_back(caller.id, held)

    async def read(
        self, caller: Caller, start: bytes, receive: Receive, count: Callable[[int], None]
    ) -> RpcMessage | None:
        """Reads the rest of a body that came in pieces. Returns None if its host has left."""
        limit = self._limits().message_bytes
        body = bytearray(messages.on_one_line(start))
        more = True
        while more:
            event = await receive()
            if event["type"] == "http.disconnect":
                return None
            piece = event.get("body", b"")
            more = event.get("more_body", False)
            body += messages.on_one_line(piece)
            count(len(piece))
            if len(body) > limit:
                raise messages.too_large(limit, bytes(body[: messages.ENDS]))
            if len(body) > messages.LARGE and self.is_full(caller):
                raise self.refusal(caller)
        if len(body) < _PACED or caller is LOCAL:
            return messages.parse(body)
        turn = self._turns.setdefault(caller.id, asyncio.Lock())
        await turn.acquire()
        started = perf_counter()
        try:
            return messages.parse(body) if len(body) < _APART else await portal.in_thread(parse_apart, body)
        finally:
            asyncio.get_running_loop().call_later(_REST * (perf_counter() - started), turn.release)

    async def write(self, caller: Caller, send: Send, pieces: list[bytes | memoryview]) -> bool:
        """Sends pieces of a body. Returns False if the host has stopped reading, and the response is to be left."""
        with self.holding(caller) as count:
            count(sum(map(len, pieces)))
            for piece in pieces:
                # Middleware may count on bytes, and slices let other responses go out between them.
                for start in range(0, len(piece), _SLICE):
                    body = bytes(piece[start : start + _SLICE])
                    try:
                        async with asyncio.timeout(_UNREAD_OVER_SHARE if self.is_full(caller) else _UNREAD):
                            await send({"type": "http.response.body", "body": body, "more_body": True})
                    except TimeoutError:
                        return False
        return True
