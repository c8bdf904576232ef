"""The one stream of what happens in a hub."""

import asyncio
import inspect
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Self

import msgspec

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log

BACKLOG = 10_000
"""Events that a stream holds for a reader who has fallen behind."""


class Event(msgspec.Struct, frozen=True):
    """One thing that happened in a hub."""

    kind: str
    """Such as `call`, `failover`, `server` or `step`."""
    time: float
    data: Json


Subscriber = Callable[[Event], Any]


class Events:
    """Hands what happens in a hub to whoever has subscribed."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._subscriptions: dict[object, tuple[Subscriber, frozenset[str], bool]] = {}
        self._of_kind: dict[str, list[tuple[Subscriber, bool]]] = {}
        self._of_all: list[tuple[Subscriber, bool]] = []
        self.wants_arguments = False

    def subscribe(self, subscriber: Subscriber, *kinds: str, arguments: bool = False) -> Callable[[], None]:
        """Call `subscriber` on the hub's loop for each event of these kinds, or of all. It must not block.

        It is given a call's arguments only with `arguments`. Returns a function that ends the subscription.
        """
        deliver = (lambda e: portal.spawn(subscriber(e))) if inspect.iscoroutinefunction(subscriber) else subscriber
        key = object()

        def end() -> None:
            with self._lock:
                self._subscriptions.pop(key, None)
                self._index()

        with self._lock:
            self._subscriptions[key] = deliver, frozenset(kinds or ["*"]), arguments
            self._index()
        return end

    def stream(self, *kinds: str, arguments: bool = False) -> "Stream":
        """The events from now on, for `for` or `async for`. A slow reader holds up no call."""
        return Stream(self, kinds, arguments)

    def _index(self) -> None:
        everyone = list(self._subscriptions.values())
        of_kind = {
            kind: [(deliver, arguments) for deliver, kinds, arguments in everyone if kind in kinds or "*" in kinds]
            for kind in {kind for _, kinds, _ in everyone for kind in kinds}
        }
        self._of_kind = of_kind
        self._of_all = of_kind.get("*", [])
        self.wants_arguments = any(arguments for _, _, arguments in everyone)

    def wants(self, kind: str) -> bool:
        """Returns whether anyone listens for this kind, so that an event need not be built for nobody."""
        return bool(self._of_all) or kind in self._of_kind

    def emit(self, kind: str, /, **data: object) -> None:
        """Sends an event whose data is given as keywords."""
        self.publish(kind, data)

    def publish(self, kind: str, data: Json) -> None:
        """Sends an event to its subscribers. One that fails is logged, and the others still get it."""
        if subscribers := self._of_kind.get(kind, self._of_all):
            bare = whole = Event(kind, time.time(), data)
            if "arguments" in data:
                bare = Event(kind, whole.time, {key: value for key, value in data.items() if key != "arguments"})
            for subscriber, arguments in subscribers:
                try:
                    subscriber(whole if arguments else bare)
                except Exception:
                    log.exception("An event subscriber failed")


class Stream:
    """Events in order, for `for` or `async for`."""

    def __init__(self, events: Events, kinds: tuple[str, ...], arguments: bool) -> None:
        self.dropped = 0
        """How many of the oldest events were let go because the reader fell behind."""
        self._queue = deque[Event](maxlen=BACKLOG)
        self._arrived = asyncio.Event()
        self._closed = False
        self._unsubscribe = events.subscribe(self._put, *kinds, arguments=arguments)

    def _put(self, event: Event) -> None:
        self.dropped += len(self._queue) == BACKLOG
        self._queue.append(event)
        self._arrived.set()

    async def _wait(self) -> None:
        while not (self._queue or self._closed):
            self._arrived.clear()
            await self._arrived.wait()

    def close(self) -> None:
        """Take no more. A loop over the stream ends after the events that it already holds."""
        self._unsubscribe()
        self._closed = True
        portal.loop().call_soon_threadsafe(self._arrived.set)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if not self._queue:
            portal.run(self._wait())
        if not self._queue:
            raise StopIteration
        return self._queue.popleft()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._queue:
            await portal.hop(self._wait())
        if not self._queue:
            raise StopAsyncIteration
        return self._queue.popleft()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
