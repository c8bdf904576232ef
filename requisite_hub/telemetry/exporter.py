"""Carries events out of the process. A call pays for one append, however the far end is doing."""

import asyncio
import contextlib
import json
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, encode
from requisite_hub._runtime.redaction import log, redact, redact_json
from requisite_hub.core.events import Event, Events
from requisite_hub.errors import describe

T = TypeVar("T")
LINGER = 0.025
"""Seconds for which events gather into one batch."""
BATCH = 2000
LONGEST_PAUSE = 10.0

Line = tuple[str, bytes]
"""An event's kind, and its JSON."""


async def off_loop(work: Callable[[], T]) -> T:
    """In a thread, or on the spot once the interpreter is exiting and starts no more of them."""
    try:
        # Not the tools' threads, which slow tools may all have taken.
        working = asyncio.get_running_loop().run_in_executor(None, work)
    except RuntimeError:
        return work()
    return await working


class Sink(ABC):
    name: str
    max_bytes = 16 * 2**20
    """Bytes kept while it cannot be written to. Beyond them the oldest events go."""
    timeout: float | None = 10
    """Seconds for one batch."""
    close_timeout = 3.0
    """Seconds that a closing hub waits for it."""
    complaint: str | None = None
    """What is wrong although it takes events."""

    def line(self, record: Json) -> bytes:
        try:
            return encode(record)
        except (TypeError, ValueError):  # Anyone may emit an event, with anything in it.
            return redact(json.dumps(record, default=str, skipkeys=True)).encode()

    @abstractmethod
    async def send(self, lines: Sequence[Line]) -> None:
        """Connects if need be. After a failure comes `close`, and then the same lines again."""

    async def close(self) -> None:  # noqa: B027
        pass


class RedactedNames(dict[str | None, str | None]):
    """The names in a batch repeat, so each is searched for secrets once."""

    def __missing__(self, text: str | None) -> str | None:
        self[text] = clean = text and redact(text)
        return clean


def record_of(event: Event, names: RedactedNames, arguments: bool) -> Json:
    record = {"time": datetime.fromtimestamp(event.time, UTC), "event": event.kind, **event.data}
    if event.kind == "call" and not arguments:
        record.pop("reason", None)  # An error's text may quote the arguments.
        for key in ("tool", "caller", "source", "outcome"):
            record[key] = names[record.get(key)]
        return record
    if event.kind == "failover" and not arguments and str(record.get("reason")).startswith("it answered"):
        record["reason"] = str(record["reason"]).partition(":")[0]  # A server's complaint may quote the arguments.
    if event.kind == "run_ended":
        record.pop("content", None)  # The answer leaves only as a `message`, which an outlet can go without.
    return redact_json(record)  # type: ignore[no-any-return]


class Exporter:
    def __init__(
        self, sink: Sink, events: Events, kinds: Sequence[str], problems: dict[str, str], *, arguments: bool
    ) -> None:
        self.sink = sink
        self._problems = problems
        self._arguments = arguments
        self.sent = self.dropped = 0
        self._fresh: list[Event] = []
        self._lines = deque[Line]()
        self._size = 0
        self._untold = 0
        """Events that were dropped since the record last said so."""
        self._sending: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._unsubscribe = events.subscribe(self._put, *kinds, arguments=arguments)

    def _put(self, event: Event) -> None:
        if not self._fresh:
            self._loop.call_soon_threadsafe(self._loop.call_later, LINGER, self._encode)
        self._fresh.append(event)

    def _encode(self) -> None:
        fresh = self._fresh
        self._fresh = []
        names = RedactedNames()
        line = self.sink.line
        lines = [(event.kind, line(record_of(event, names, self._arguments))) for event in fresh]
        self._lines.extend(lines)
        self._size += sum([len(data) for _, data in lines])
        while self._size > self.sink.max_bytes and len(self._lines) > 1:
            self._size -= len(self._lines.popleft()[1])
            self.dropped += 1
            self._untold += 1
        if self._lines and (self._sending is None or self._sending.done()):
            self._sending = portal.spawn(self._send_all())

    async def _send_all(self) -> None:
        while self._lines:
            batch = [self._lines.popleft() for _ in range(min(BATCH, len(self._lines)))]
            self._size -= sum([len(data) for _, data in batch])
            if self._untold:  # A gap must show in the record itself.
                gap = Event("dropped", time.time(), {"events": self._untold})
                batch.insert(0, (gap.kind, self.sink.line(record_of(gap, RedactedNames(), False))))
                self._untold = 0
            pause = 0.1
            while not await self._sent(batch):
                if self._closing.is_set():
                    log.error("%d events never reached the %s", len(batch) + len(self._lines), self.sink.name)
                    return
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), pause)
                pause = min(2 * pause, LONGEST_PAUSE)

    async def _sent(self, batch: list[Line]) -> bool:
        name = self.sink.name
        try:
            await asyncio.wait_for(self.sink.send(batch), self.sink.timeout)
        except Exception as error:
            self._report(f"The {name} cannot be written to, so its events wait: {describe(error)}")
            await self._disconnect()
            return False
        self.sent += len(batch)
        if self.sink.complaint:
            self._report(self.sink.complaint)
        else:
            self._problems.pop(name, None)
        return True

    def _report(self, problem: str) -> None:
        if self.sink.name not in self._problems:
            log.warning("%s", problem)
        self._problems[self.sink.name] = redact(problem)

    async def _disconnect(self) -> None:
        with contextlib.suppress(Exception):
            await asyncio.wait_for(self.sink.close(), 1)

    def close(self) -> "asyncio.Task[None]":
        """Take no more events from this moment. The task ends when those that were taken have gone out."""
        self._unsubscribe()
        self._encode()
        self._closing.set()
        return portal.spawn(self._finish())

    async def _finish(self) -> None:
        if self._sending and (await asyncio.wait([self._sending], timeout=self.sink.close_timeout))[1]:
            log.error("The %s did not take its last events in time", self.sink.name)
            await portal.stop(self._sending)
        await self._disconnect()
        self._problems.pop(self.sink.name, None)
