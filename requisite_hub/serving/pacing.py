"""Slows down a caller who takes much of the hub's time, for as long as others want some of it.

A result has cost its time when its size is known, so it is the caller's next requests that wait.
"""

import asyncio
import math
from time import monotonic

from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.upstream.throttle import BURST, MESSAGE_BYTES, Throttle

CROWD = 32
"""Open requests of one caller, beyond which even their small ones count."""
_REQUEST = MESSAGE_BYTES
"""A request that is paced counts as two messages: itself and its reply."""
_QUIET = 0.05
"""Seconds without a request from anyone else, after which a caller is alone."""
_LONGEST_GAP = 1.0


class _Account:
    """What one caller has taken of late, and their requests that wait."""

    def __init__(self) -> None:
        self.throttle = Throttle()
        self.turn = asyncio.Lock()
        self.waiting = 0
        self.gap = 0.0
        """Seconds between two requests that have waited, in which the first can turn out to be large."""
        self.next_at = 0.0


class Pacing:
    def __init__(self) -> None:
        self._accounts: dict[str, _Account] = {}
        # The two callers who last made a light request. One of them is someone else, whoever asks.
        self._latest = ""
        self._latest_at = -math.inf
        self._previous_at = -math.inf

    def count(self, caller: Caller, size: int) -> None:
        """Counts the bytes of a large request or result."""
        if caller is not LOCAL:
            account = self._account(caller.id)
            account.throttle.count(size)
            account.gap = min(account.throttle.owed, _LONGEST_GAP)

    def must_wait(self, caller: Caller, open_requests: int = 0) -> bool:
        """Takes note of a request, and returns whether it has to `wait` before it is answered."""
        account = self._accounts.get(caller.id)
        if open_requests > CROWD:
            account = account or self._account(caller.id)
        elif account is None or not (account.waiting or account.throttle.owed):
            self._note_light_request(caller.id)
            return False
        if account.waiting or (account.throttle.owed and self._has_company(caller.id, account)):
            return True
        self._admit(account)
        return False

    async def wait(self, caller: Caller) -> None:
        """Lets a caller's requests through one by one, as what they owe is paid off."""
        account = self._account(caller.id)
        account.waiting += 1
        try:
            async with account.turn:
                while self._has_company(caller.id, account):
                    rest = max(account.throttle.owed, account.next_at - monotonic())
                    if rest <= 0:
                        break
                    await asyncio.sleep(min(rest, _QUIET))
                self._admit(account)
                # The gap shrinks until the next large result, so that it does not hold up a row of small calls.
                account.gap /= 2
                account.next_at = monotonic() + account.gap if account.waiting > 1 else 0
        finally:
            account.waiting -= 1

    def _admit(self, account: _Account) -> None:
        account.throttle.forgive()  # Whatever is still owed was taken from nobody.
        account.throttle.count(_REQUEST)

    def _note_light_request(self, caller_id: str) -> None:
        if caller_id != self._latest:
            self._latest = caller_id
            self._previous_at = self._latest_at
        self._latest_at = monotonic()

    def _has_company(self, caller_id: str, account: _Account) -> bool:
        others_at = self._previous_at if caller_id == self._latest else self._latest_at
        # Others cannot be heard while a large result is read, so their silence has to last longer after one.
        return monotonic() - others_at < max(_QUIET, account.gap)

    def _account(self, caller_id: str) -> _Account:
        if caller_id not in self._accounts:
            self._accounts[caller_id] = _Account()
            asyncio.get_running_loop().call_later(BURST, self._close_if_settled, caller_id)
        return self._accounts[caller_id]

    def _close_if_settled(self, caller_id: str) -> None:
        account = self._accounts[caller_id]
        if account.waiting or not account.throttle.is_rested:
            asyncio.get_running_loop().call_later(BURST, self._close_if_settled, caller_id)
        else:
            del self._accounts[caller_id]
