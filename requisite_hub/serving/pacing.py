"""Shares out the loop's time. Whoever takes much of it at a stretch rests, as far as lighter callers use the room.

A request's cost is known only afterwards, so it is the caller's next requests that wait.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Hashable
from functools import partial
from time import monotonic

from requisite_hub._runtime import meter

_TURN = 0.0015
"""Seconds that one caller may take at a stretch."""
_PER_REQUEST = 0.00004
_PER_BYTE = 0.004 / 2**20
"""What a request costs outside its own task: in the listener, and in reading a large message."""
_PER_BRIEF = 0.0001
_MOST_BRIEF = 1000
_STRETCH = 8
"""A turn and the rest after it last at most so many times the turn."""
_ROOM = 8
"""Seconds of rest for each that light callers have taken. So a rest soon ends unless they keep the hub busy."""
_SHORTEST_SLEEP = 0.0005
_LONGEST_SLEEP = 0.02
_RECENTLY = 0.01
"""A caller is light unless they have had to wait within so many seconds."""
_KEPT = 1.0


class _Account:
    """What one caller has taken in their present turn, and their requests that wait."""

    def __init__(self, light_time: float) -> None:
        self.used = 0.0
        self.since = monotonic()
        self.in_pass = -1
        self.expected = 0.0
        """What the next request may cost. Those that wait go this far apart, as their cost shows only later."""
        self.waiting: deque[asyncio.Future[None]] = deque()
        self.admitting: asyncio.Task[None] | None = None
        self.waited_at = 0.0
        self.light_time_seen = light_time

    @property
    def rest_left(self) -> float:
        return self.since + _STRETCH * max(self.used, self.expected) - monotonic()


class Pacing:
    def __init__(self) -> None:
        self._accounts: dict[Hashable, _Account] = {}
        self._light_time = 0.0
        """What light callers have taken, all told."""
        self._pass = 0
        self._is_pass_open = False

    def count(self, payer: Hashable, seconds: float) -> None:
        account = self._accounts.get(payer) or self._open(payer)
        account.used += seconds
        if seconds > account.expected:
            account.expected = seconds

    def count_bytes(self, payer: Hashable, size: int) -> None:
        self.count(payer, size * _PER_BYTE)

    def metered(self, payer: Hashable, request: Awaitable[None]) -> Awaitable[None]:
        count = partial(self.count, payer)
        meter.current.set(count)
        return meter.timed_steps(request, count)

    def must_wait(self, payer: Hashable) -> bool:
        """Takes note of a request, and returns whether it has to `wait` before it is answered."""
        account = self._accounts.get(payer) or self._open(payer)
        if account.waiting or account.used > _TURN:
            return True
        if not self._is_pass_open:
            self._is_pass_open = True
            asyncio.get_running_loop().call_soon(self._end_pass)
        if account.in_pass != self._pass:
            account.in_pass = self._pass
            account.since = now = monotonic()
            if now - account.waited_at > _RECENTLY:
                self._light_time += account.used
            account.light_time_seen = self._light_time
            account.used = account.expected = 0
        account.used += _PER_REQUEST
        return False

    async def wait(self, payer: Hashable) -> None:
        account = self._accounts[payer]
        if not account.waiting:
            account.admitting = asyncio.create_task(self._admit(account))
        turn = asyncio.get_running_loop().create_future()
        account.waiting.append(turn)
        await turn

    async def pace_brief(self, payer: Hashable) -> None:
        """Paces a check, a notice or a refusal. These have a queue apart, as their payer's calls may wait for long."""
        apart = (payer,)
        if self.must_wait(apart):
            if len(self._accounts[apart].waiting) >= _MOST_BRIEF:
                return  # Its sender does not wait for answers, so holding these back would only pile them up.
            await self.wait(apart)
        self.count(apart, _PER_BRIEF)

    async def _admit(self, account: _Account) -> None:
        """Lets a caller's requests through in order, a turn's worth at a time."""
        while account.waiting:
            await self._rest(account)
            account.waited_at = monotonic()
            planned = 0.0
            while account.waiting and planned < _TURN:
                if not (turn := account.waiting.popleft()).cancelled():
                    turn.set_result(None)
                    account.used += _PER_REQUEST
                    planned += _PER_REQUEST + account.expected
            account.expected /= 2  # Or one large result would hold up a whole row of small calls.

    async def _rest(self, account: _Account) -> None:
        await asyncio.sleep(0)
        room = 0.0
        while True:
            room += _ROOM * (self._light_time - account.light_time_seen)
            account.light_time_seen = self._light_time
            if (sleep := min(room, account.rest_left, _LONGEST_SLEEP)) < _SHORTEST_SLEEP:
                break
            room -= sleep
            await asyncio.sleep(sleep)
        account.since = monotonic()
        account.used = 0

    def _end_pass(self) -> None:
        self._pass += 1
        self._is_pass_open = False

    def _open(self, payer: Hashable) -> _Account:
        self._accounts[payer] = account = _Account(self._light_time)
        asyncio.get_running_loop().call_later(_KEPT, self._close_if_settled, payer)
        return account

    def _close_if_settled(self, payer: Hashable) -> None:
        account = self._accounts[payer]
        if account.waiting or account.rest_left > -_KEPT:
            asyncio.get_running_loop().call_later(_KEPT, self._close_if_settled, payer)
        else:
            del self._accounts[payer]
