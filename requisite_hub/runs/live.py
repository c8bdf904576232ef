"""The runs that are going on in this hub, and who here is waiting for which."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from requisite_hub.core.context import Progress
from requisite_hub.core.runs import RunResult
from requisite_hub.runs.starts import Start
from requisite_hub.runs.transitions import Claim
from requisite_hub.runs.waits import Waits


@dataclass
class LiveRun:
    claim: Claim
    waits: Waits
    stop: Callable[[], object]
    """Is called when the run has been cancelled or taken over."""


@dataclass
class Audience:
    """Those who wait for one run in this process."""

    start: Start | None = None
    """The objects that the run was started with, if one of them has those."""
    within: contextvars.Context | None = None
    """The latest one's context, which says on what loop their async functions run, and who listens."""
    listeners: dict[asyncio.Event, Progress] = field(default_factory=dict)
    outcome: "asyncio.Task[RunResult] | None" = None
    """Has what the store cannot: the objects of the result, and the very exception."""


class LiveRuns:
    def __init__(self) -> None:
        self.here: dict[str, LiveRun] = {}
        """By the id of the run or item."""
        self.audiences: dict[str, Audience] = {}
        """By the id of the run."""
        self.consulting: dict[tuple[str, str], asyncio.Task[None]] = {}
        """The approvals that the hub's callback is deciding, by run and question."""
        self.closing = False

    def changed(self, root: str) -> None:
        if audience := self.audiences.get(root):
            for event in audience.listeners:
                event.set()

    def report(self, root: str, done: float, total: float | None, message: str | None) -> None:
        if audience := self.audiences.get(root):
            for progress in audience.listeners.values():
                progress(done, total, message)

    @contextlib.contextmanager
    def attending(self, root: str, progress: Progress) -> Iterator[tuple[Audience, asyncio.Event]]:
        """Gives an event that is set when this hub changes the run. Other hubs' changes have to be looked for."""
        audience = self.audiences.setdefault(root, Audience())
        changed = asyncio.Event()
        audience.listeners[changed] = progress
        try:
            yield audience, changed
        finally:
            del audience.listeners[changed]
            if not audience.listeners:
                del self.audiences[root]
