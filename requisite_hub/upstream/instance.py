"""Keeps one connection to a server alive: starts it, notices its end, and brings it back."""

import asyncio
import contextlib
from collections.abc import Callable
from time import monotonic
from typing import Protocol

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.errors import HubError, ProtocolError, Unavailable, describe
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.server import State

GRACE = 3.0
"""Seconds that a first start is given by callers who have somewhere else to go."""
STRIKES = 3
"""Time-outs in a row after which a server is passed over."""
_FIRST_DELAY, _LONGEST_DELAY = 0.1, 10.0
_WORTH_WAITING = 2.0
"""A caller with nowhere else to go waits for a retry that is due this soon."""
_STABLE = 10.0
_PROBE_TIMEOUT = 3.0


class Connector(Protocol):
    async def connect(self) -> Connection:
        """A connection that is ready for calls."""

    def idle_seconds(self) -> float | None: ...


class Instance:
    def __init__(self, connector: Connector, announce: Callable[[State, str | None], None], *, remote: bool) -> None:
        self._connector, self._announce, self._remote = connector, announce, remote
        self.state: State = "stopped"
        self.problem: str | None = None
        self.connection: Connection | None = None
        self.starts = 0
        """How many connections it has had. A change means that the server has lost its state."""
        self.used_at = self._started_at = self._retry_at = monotonic()
        self.calls = 0
        self._failures = self._strikes = 0
        self._suspect = False
        self._supervisor: asyncio.Task[None] | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._attempt_ended, self._wake = asyncio.Event(), asyncio.Event()

    def start(self) -> None:
        if self.state == "stopped":
            self._started_at = self.used_at = monotonic()
            self._set("starting")
            self._supervisor = portal.spawn(self._supervise())

    def stop(self) -> None:
        """Give up an idle connection. The next call starts another."""
        if self._supervisor:
            self._supervisor.cancel()
        self.connection = None
        self._set("stopped")

    def _set(self, state: State, problem: str | None = None) -> None:
        problem = problem and redact(problem)
        news = (state, problem) != (self.state, self.problem)
        self.state, self.problem = state, problem
        if state != "starting":
            self._attempt_ended.set()
            self._attempt_ended = asyncio.Event()
        if news:
            self._announce(state, problem)

    async def settled(self, grace: float | None = None) -> None:
        if grace is not None:
            if self.state == "starting" and (left := self._started_at + grace - monotonic()) > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._attempt_ended.wait(), left)
            return
        if self.connection and self.connection.ending.done():
            await self._attempt_ended.wait()  # The supervisor is about to notice.
        if self.state in ("starting", "down") and self.connection is None:
            if self._remote:
                self._wake.set()  # Trying an address costs next to nothing.
            elif self._retry_at - monotonic() > _WORTH_WAITING:
                return
            await self._attempt_ended.wait()

    async def connected(self, *, wait_for_start: bool) -> Connection:
        self.start()
        await self.settled(None if wait_for_start else GRACE)
        # One that keeps timing out still has a connection, for callers with no other source.
        if self.connection is None or not (wait_for_start or self.state == "ready"):
            raise Unavailable(self.problem or "it is still starting")
        return self.connection

    def answered(self) -> None:
        self._strikes = self._failures = 0

    def went_unanswered(self) -> None:
        self._strikes += 1
        self._suspect = True
        if self._strikes >= STRIKES and self.state == "ready":
            self._set("down", "its calls keep timing out")
        self._wake.set()

    async def _supervise(self) -> None:
        while True:
            try:
                connection = await self._connector.connect()
            except Exception as error:
                if not isinstance(error, HubError):
                    log.exception("A server's start failed unexpectedly")
                problem = describe(error)
            else:
                if (ended := await self._use(connection)) is None:
                    self._set("stopped")
                    return
                problem = ended
            delay = self._next_delay()
            self._retry_at = monotonic() + delay
            self._set("down", problem)
            await self._sleep(delay)
            if self._is_idle():  # Nobody wants it back, such as a caller who never signed in and has left.
                self._set("stopped")
                return

    def _is_idle(self) -> bool:
        idle = self._connector.idle_seconds()
        return idle is not None and not self.calls and monotonic() - self.used_at >= idle

    def _next_delay(self) -> float:
        self._failures += 1
        return min(_FIRST_DELAY * 2.0 ** min(self._failures - 1, 20), _LONGEST_DELAY)

    async def _sleep(self, seconds: float | None) -> None:
        self._wake.clear()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._wake.wait(), seconds)

    async def _use(self, connection: Connection) -> str | None:
        """Serve calls until the connection ends. Returns why, or None if it was only idle."""
        self.connection, self._strikes, since = connection, 0, monotonic()
        self.starts += 1
        self._suspect = False
        self.used_at = since
        connection.ending.add_done_callback(lambda _: self._wake.set())
        self._set("ready")
        try:
            while not connection.ending.done():
                if self._is_idle():
                    return None
                idle = self._connector.idle_seconds()
                if self._suspect:
                    self._suspect = False
                    await self._examine(connection)
                else:
                    await self._sleep(idle and max(self.used_at + idle - monotonic(), min(idle, 1) / 4))
            if monotonic() - since > _STABLE:
                self._failures = 0
            return connection.ending.result()
        finally:
            if self.connection is connection:
                self.connection = None
            self._dispose(connection)

    async def _examine(self, connection: Connection) -> None:
        """After a time-out: pass the server over while it does not answer, and replace it if it never does."""
        probe = asyncio.create_task(_probe(connection))
        try:
            await asyncio.wait([probe], timeout=0.25)
            if not probe.done():
                self._set("down", "it has stopped answering")
            await asyncio.wait([probe], timeout=_PROBE_TIMEOUT)
            # A server that does one thing at a time may only be busy with a call that is still within its time.
            while not probe.done() and self._strikes < STRIKES and self.calls:
                await asyncio.wait([probe], timeout=0.25)
            if not probe.done():
                connection.ended("it stopped answering, so it was restarted")
                return
            if self._strikes >= STRIKES:
                await asyncio.wait([connection.ending], timeout=min(10 * self._next_delay(), 3 * _LONGEST_DELAY))
                self._strikes = STRIKES - 1  # One more time-out, and it is passed over again, for longer.
            if not connection.ending.done():
                self._set("ready")
        finally:
            probe.cancel()

    def _dispose(self, connection: Connection) -> None:
        async def dispose() -> None:
            try:
                if connection.ending.done():
                    await connection.drain()
            finally:
                await connection.close()

        task = portal.spawn(dispose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    async def close(self, *, drain: bool = False) -> None:
        try:
            while drain and self.calls:
                await asyncio.sleep(0.05)
        finally:
            await portal.stop(self._supervisor)
            self._set("stopped", "it has been stopped")
            if self._closing:
                await asyncio.wait(self._closing)


async def _probe(connection: Connection) -> None:
    """Any answer will do, even an error. It never calls a tool."""
    try:
        await connection.request("server/discover" if connection.modern else "ping", {})
    except ProtocolError:
        pass
    except HubError as error:
        connection.ended(str(error))
