"""Threads for blocking work. Unlike an executor's, they do not keep the process from ending, and one tool that hangs
cannot use them up for the others."""

import queue
import threading
from collections.abc import Callable

_IDLE = 60
"""Seconds after which a thread with nothing to do ends."""


class Threads:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._free = threading.Semaphore(0)

    def start(self, job: Callable[[], None]) -> None:
        """`job` must not raise."""
        if self._free.acquire(blocking=False):
            self._jobs.put(job)
            return
        try:
            threading.Thread(target=self._work, args=[job], name="requisite-hub-work", daemon=True).start()
        except RuntimeError:  # No thread can start while Python exits, which is when hubs close.
            job()

    def _work(self, job: Callable[[], None] | None) -> None:
        while True:
            if job:
                job()
                self._free.release()
            try:
                job = self._jobs.get(timeout=_IDLE)
            except queue.Empty:
                job = None
                if self._free.acquire(blocking=False):  # Otherwise a job for this thread is on its way.
                    return
