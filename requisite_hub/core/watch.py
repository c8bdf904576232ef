"""The link from a run back to the Python code that started it. It travels in a context variable."""

import contextvars
from typing import Protocol

from requisite_hub.core.run_results import RunControl


class Watch(Protocol):
    """What a runner may tell whoever holds a run. The handle in `agents/handle.py` is the other side."""

    def begin(self, run_id: str, control: RunControl | None = None) -> None:
        """The run has its id. A durable one is in the store, and brings its control. Only the first call counts."""


WATCH = contextvars.ContextVar[Watch | None]("watch", default=None)
