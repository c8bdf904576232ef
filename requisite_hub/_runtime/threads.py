"""Threads for blocking work. Unlike an executor's, they do not keep the process from ending, and one tool that hangs
cannot use them up for the others."""

import queue
import threading
from collections.abc import Callable

from requisite_hub._runtime.shares import Shares
from requisite_hub.errors import LimitError

_IDLE = 60
"""Seconds after which a thread with nothing to do ends."""
TOOL_THREADS = 1024
"""Threads that tools' functions may hold at once."""
HUNG_CALLS = 32
"""One caller's calls of one tool that may go on after nobody waits for them."""


class Threads:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._free = 0
        self._lock = threading.Lock()

    def start(self, job: Callable[[], None]) -> None:
        """Runs `job`, which must not raise. Raises `LimitError` if the system has no thread to give."""
        if self._claim_free_thread():
            self._jobs.put(job)
            return
        try:
            threading.Thread(target=self._work, args=[job], name="requisite-hub-work", daemon=True).start()
        except RuntimeError as error:
            if threading.main_thread().is_alive():
                raise LimitError("The system has no thread to spare. Try again when other calls have ended.") from error
            job()  # No thread can start while Python exits, which is when hubs close.

    def _claim_free_thread(self) -> bool:
        with self._lock:
            if not self._free:
                return False
            self._free -= 1
            return True

    def _work(self, job: Callable[[], None] | None) -> None:
        while True:
            if job:
                job()
                job = None
                with self._lock:
                    self._free += 1
            try:
                job = self._jobs.get(timeout=_IDLE)
            except queue.Empty:
                if self._claim_free_thread():  # Otherwise a job for this thread is on its way.
                    return


class ToolThreads:
    """Counts the threads that tools' functions hold. A thread cannot be stopped, so it counts until it returns."""

    def __init__(self) -> None:
        self._by_caller = Shares("functions running on threads", None)
        self._by_tool = Shares("calls running on threads", None, "tool")
        self._hung: dict[tuple[str, str], int] = {}

    def take(self, tool: str, caller: str) -> None:
        if self._hung.get((tool, caller), 0) >= HUNG_CALLS:
            raise LimitError(
                f"{HUNG_CALLS} earlier calls of '{tool}' are still running, past their time-out or cancellation. "
                "Give whatever it waits for a time-out of its own."
            )
        if self._by_tool.is_full(tool, TOOL_THREADS):
            raise self._by_tool.refusal(tool, TOOL_THREADS)
        self._by_caller.take(caller, TOOL_THREADS)
        self._by_tool.add(tool, 1)

    def abandon(self, tool: str, caller: str) -> None:
        self._count_hung((tool, caller), 1)

    def give_back(self, tool: str, caller: str, *, abandoned: bool = False) -> None:
        self._by_caller.give_back(caller)
        self._by_tool.give_back(tool)
        if abandoned:
            self._count_hung((tool, caller), -1)

    def _count_hung(self, key: tuple[str, str], change: int) -> None:
        # The thread may return before its cancelled caller has been woken, so the count can be -1 for a moment.
        if count := self._hung.pop(key, 0) + change:
            self._hung[key] = count
