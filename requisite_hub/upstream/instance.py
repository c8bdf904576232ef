"""Keeps one connection to a server alive: starts it, notices its end, and brings it back."""

import asyncio
import contextlib
import math
from time import monotonic
from typing import Protocol

from requisite_hub._runtime import portal
from requisite_hub._runtime.backoff import doubling
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.errors import HubError, ProtocolError, Unavailable
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.problems import Detailed, problem_of
from requisite_hub.upstream.server import State

GRACE = 3.0
"""Seconds that a first start is given by callers who have somewhere else to go."""
STRIKES = 3
"""Time-outs in a row after which a server is passed over."""
_FIRST_DELAY = 0.1
_LONGEST_DELAY = 10.0
_WORTH_WAITING = 2.0
"""A caller with nowhere else to go waits for a retry that is due this soon."""
_STABLE = 10.0
_PROBE_TIMEOUT = 3.0
LONGEST_HOLD = 300.0
"""The most seconds for which a Retry-After keeps calls from a server."""


class Connector(Protocol):
    async def connect(self) -> Connection:
        """A connection that is ready for calls."""

    def idle_seconds(self) -> float | None:
        """Returns how long it may go unused before it stops, or None if it stays."""

    def state_changed(self, state: State, problem: str | None) -> None: ...

    def restarted(self) -> None:
        """Is told when a connection has taken the place of one that was lost."""


class Instance:
    def __init__(self, connector: Connector, *, remote: bool) -> None:
        self._connector = connector
        self._remote = remote
        self.state: State = "stopped"
        self.problem: str | None = None
        self.connection: Connection | None = None
        self.starts = 0
        """How many connections it has had."""
        self.used_at = self._started_at = self._retry_at = monotonic()
        self.held_until = 0.0
        """When the server will take calls again, if it has asked to be left alone."""
        self.calls = 0
        self._failures = self._strikes = 0
        self._struck_at = -math.inf
        self._suspect = False
        self._was_asleep = False
        """It is starting only because it is wanted, so even a caller with another source waits for it."""
        self._was_lost = False
        self._supervisor: asyncio.Task[None] | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._attempt_ended = asyncio.Event()
        self._wake = asyncio.Event()

    def start(self, *, was_asleep: bool) -> None:
        if self.state == "stopped":
            self._started_at = self.used_at = monotonic()
            self._was_asleep = was_asleep
            self._set("starting")
            self._supervisor = portal.spawn(self._supervise())

    def stop(self) -> None:
        """Gives up an idle connection. The next call starts another."""
        self._let_go()
        self._set("stopped")

    def restart(self) -> None:
        """Opens a new connection now, however often that has failed. The old one ends first."""
        self._was_lost = self.starts > 0
        self._let_go()
        self._failures = 0
        self.held_until = 0
        self._started_at = self.used_at = monotonic()
        self._was_asleep = True
        self._set("starting")
        self._supervisor = portal.spawn(self._supervise(after=self._supervisor))

    def _let_go(self) -> None:
        if self._supervisor:
            self._supervisor.cancel()
        self.connection = None

    def _set(self, state: State, problem: str | None = None) -> None:
        if problem and not isinstance(problem, Detailed):
            problem = redact(problem)
        news = (state, problem) != (self.state, self.problem)
        self.state = state
        self.problem = problem
        self._attempt_ended.set()
        self._attempt_ended = asyncio.Event()
        if news:
            self._connector.state_changed(state, problem)

    async def settled(self, grace: float | None = None) -> None:
        """Waits for a start that is under way or due. With `grace`, only until a first start is that old."""
        if grace is not None:
            if self.state == "starting" and (left := self._started_at + grace - monotonic()) > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._attempt_ended.wait(), left)
            return
        if self.connection and self.connection.ending.done():
            await self._attempt_ended.wait()  # The supervisor is about to notice.
        if self.state == "down" and self.connection is None:
            if self._remote and not self.is_held:
                self._wake.set()  # Trying an address costs next to nothing.
            elif self._retry_at - monotonic() > _WORTH_WAITING:
                return
            await self._attempt_ended.wait()
        while self.state == "starting":
            await self._attempt_ended.wait()

    async def connected(self, *, wait_for_start: bool) -> Connection:
        """Returns the connection of an instance that has been started. Raises `Unavailable`."""
        is_waking = self.state == "starting" and self._was_asleep
        is_renewing = self.connection is not None and self.connection.is_renewable
        await self.settled(None if wait_for_start or is_waking or is_renewing else GRACE)
        # One that keeps timing out still has a connection, for callers with no other source.
        if self.connection is None or not (wait_for_start or self.state == "ready"):
            self.check_hold()
            raise Unavailable(self.problem or "it is still starting")
        return self.connection

    def hold(self, seconds: float) -> None:
        """Obeys a Retry-After."""
        self.held_until = monotonic() + min(seconds, LONGEST_HOLD)

    @property
    def is_held(self) -> bool:
        return self.held_until > monotonic()

    def check_hold(self) -> None:
        """Raises `Unavailable` while the server wants to be left alone."""
        left = self.held_until - monotonic()
        if left <= 0:
            self.held_until = 0
            return
        error = Unavailable(f"it has asked to be left alone for {math.ceil(left)} s more")
        error.retry_after = left
        raise error

    def answered(self) -> None:
        self._strikes = self._failures = 0

    def went_unanswered(self, timeout: float) -> None:
        # Calls that were in flight together met with one stall, and count once.
        if not self._strikes or monotonic() - self._struck_at > 0.9 * timeout:
            self._strikes += 1
            self._struck_at = monotonic()
        self._suspect = True
        if self._strikes >= STRIKES and self.state == "ready":
            self._set("down", "its calls keep timing out")
        self._wake.set()

    async def _supervise(self, after: asyncio.Task[None] | None = None) -> None:
        if after:  # The old process may hold a port or a lock that the new one needs.
            await asyncio.wait([after])
            await self._closed()
        while True:
            try:
                connection = await self._connector.connect()
            except Exception as error:
                problem = self._failed_to_start(error)
            else:
                ended = await self._use(connection)
                if ended is None:
                    self._set("stopped")
                    return
                problem = ended
                self._was_lost = True
                if connection.is_renewable and not self._failures:
                    self._failures = 1  # If the next session is lost before it has answered, back off.
                    self._was_asleep = True
                    self._set("starting")
                    continue
            delay = max(self._next_delay(), self.held_until - monotonic())
            self._retry_at = monotonic() + delay
            self._set("down", problem)
            await self._sleep(delay)
            if self._is_idle():  # Nobody wants it back, such as a caller who never signed in and has left.
                self._set("stopped")
                return

    def _failed_to_start(self, error: Exception) -> str:
        if not isinstance(error, HubError):
            log.exception("A server's start failed unexpectedly")
            return Detailed(problem_of(error), "it could not start")
        if seconds := getattr(error, "retry_after", None):
            self.hold(seconds)
        return problem_of(error)

    def _is_idle(self) -> bool:
        idle = self._connector.idle_seconds()
        return idle is not None and not self.calls and monotonic() - self.used_at >= idle

    def _next_delay(self) -> float:
        self._failures += 1
        return doubling(self._failures, _FIRST_DELAY, _LONGEST_DELAY)

    async def _sleep(self, seconds: float | None) -> None:
        self._wake.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):  # wait_for would keep a second task for each connection.
                await self._wake.wait()

    async def _use(self, connection: Connection) -> str | None:
        """Serve calls until the connection ends. Returns why, or None if it was only idle."""
        self.connection = connection
        self.starts += 1
        self._strikes = 0
        self._suspect = False
        self.used_at = since = monotonic()
        if self._was_lost:
            self._was_lost = False
            self._connector.restarted()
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
            await self._closed()

    async def _closed(self) -> None:
        if self._closing:
            await asyncio.wait(self._closing)


async def _probe(connection: Connection) -> None:
    """Any answer will do, even an error. It never calls a tool."""
    try:
        await connection.request("server/discover" if connection.modern else "ping", {})
    except ProtocolError:
        pass
    except HubError as error:
        if not getattr(error, "retry_after", None):
            connection.ended(problem_of(error))
