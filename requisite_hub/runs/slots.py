"""The room that one hub has for runs and items, shared fairly between callers."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable


class Slots:
    """A slot that comes free goes to the waiting caller who has the fewest, and among equals to each in turn."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._taken: Counter[str] = Counter()
        self._total = 0
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    @property
    def free(self) -> int:
        return self._limit() - self._total

    def try_take(self, caller: str) -> bool:
        self.grant()
        if self.free <= 0:
            return False
        self._count(caller, 1)
        return True

    async def take(self, caller: str) -> None:
        if self.try_take(caller):
            return
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(caller, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.give_back(caller)
            raise

    def give_back(self, caller: str) -> None:
        self._count(caller, -1)
        self.grant()

    def take_anyway(self, caller: str) -> None:
        """Takes a slot even if none is free. No other is then handed out until there is room again."""
        self._count(caller, 1)

    def grant(self) -> None:
        """Hands out the slots that are free, of which a reloaded config may have made more."""
        while self._waiting and self.free > 0:
            caller = min(self._waiting, key=self._taken.__getitem__)
            line = self._waiting.pop(caller)
            while line and line[0].cancelled():
                line.popleft()
            if line:
                line.popleft().set_result(None)
                self._count(caller, 1)
            if line:
                self._waiting[caller] = line

    def _count(self, caller: str, change: int) -> None:
        self._total += change
        self._taken[caller] += change
        if not self._taken[caller]:
            del self._taken[caller]
