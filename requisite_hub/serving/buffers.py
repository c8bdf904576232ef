"""Large HTTP bodies, in and out. Each caller has a share of the memory that they hold, and of the loop's time."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterator

from starlette.types import Receive, Send

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.shares import Shares
from requisite_hub.config.limits import Limits
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.errors import LimitError, ProtocolError
from requisite_hub.serving.pacing import Pacing
from requisite_hub.wire import messages, protocol
from requisite_hub.wire.messages import RpcMessage
from requisite_hub.wire.parse_apart import parse_apart

_SLICE = 2**19
_UNREAD = 30
_UNREAD_OVER_SHARE = 2
"""Seconds in which a host has to read one slice of a result, and those once its caller is past their share."""
_APART = 2**23
_KEYS_APART = 200_000
"""Bytes, and keys of objects, from which parsing a request would hold up other callers noticeably."""


class Buffers:
    def __init__(self, limits: Callable[[], Limits], pacing: Pacing) -> None:
        self._limits = limits
        self.shares = Shares("bytes of large requests and unread results", "limits.buffered_mb")
        self._pacing = pacing
        self._parsing: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    def is_full(self, caller: Caller) -> bool:
        """Results arrive whole, so one caller can pass the limit for a moment. That refuses nobody who holds little."""
        limit = self._limits().buffered_bytes
        if self.shares.held_by(caller.id) < limit // 16:
            return False
        return self.shares.is_full(caller.id, limit, alone=caller is LOCAL)

    def has_no_room_for(self, caller: Caller, request: RpcMessage) -> bool:
        may_be_large = request.method in ("tools/call", "resources/read") and not is_a_check(request)
        return may_be_large and self.is_full(caller)

    async def wait(self, caller: Caller, request: RpcMessage) -> Json | None:
        """Waits for the caller's turn. Returns the request's refusal, if their share has filled up meanwhile."""
        await self._pacing.wait(caller.id)
        if self.has_no_room_for(caller, request):
            return messages.refusal(request.id, ProtocolError(protocol.LIMIT_REACHED, str(self.refusal(caller))))
        return None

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
        if caller is LOCAL or len(body) <= messages.LARGE:
            return messages.parse(body)
        if self._pacing.must_wait(caller.id):
            await self._pacing.wait(caller.id)
        self._pacing.count_bytes(caller.id, len(body))
        if len(body) < _APART and body.count(b":") < _KEYS_APART:
            return messages.parse(body)
        async with self._parsing.setdefault(caller.id, asyncio.Lock()):
            return await portal.in_thread(parse_apart, body)

    async def write(self, caller: Caller, send: Send, pieces: list[bytes | memoryview]) -> bool:
        """Sends pieces of a body. Returns False if the host has stopped reading, and the response is to be left."""
        size = sum(map(len, pieces))
        if caller is not LOCAL:
            self._pacing.count_bytes(caller.id, size)
        with self.holding(caller) as count:
            count(size)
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


def is_a_check(request: RpcMessage) -> bool:
    """Whether it asks how the hub is. That is answered whatever else its caller has asked for."""
    return request.method == "ping" or (request.params or {}).get("name") == "hub_status"
