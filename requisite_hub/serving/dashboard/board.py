"""What the dashboard keeps between requests. It is made when serving begins, so it imports little."""

import itertools
import secrets
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal, Protocol

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import remember
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.events import Event, Events
from requisite_hub.core.tools import Toolset
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.guard import Guard

RECENT = 1000
"""How many of the latest calls are kept."""
_STILL_THERE = 10
"""Seconds after its last request for which a page counts as open."""


class RunRecords(Protocol):
    async def alist(self, limit: int, *, status: Literal["waiting"] | None = None) -> list[Json]: ...
    async def ashow(self, run_id: str, /) -> Json: ...
    async def aapprove(self, run_id: str, answer: Json | None, /, *, question: str) -> Json: ...
    async def adeny(self, run_id: str, /, *, question: str) -> Json: ...
    async def acancel(self, run_id: str, /) -> Json: ...


@dataclass(frozen=True)
class Backstage:
    """The parts of a hub that the pages show."""

    events: Events
    guard: Guard
    approvals: Approvals
    client: Toolset
    context: Callable[[Caller], CallContext]
    report: Callable[[CallContext], Awaitable[Json]]
    runs: Callable[[CallContext], RunRecords | None]
    metrics: Callable[[], bytes | None]
    """None if they are turned off."""
    largest_request: Callable[[], int]


def may_see(context: CallContext, caller: str) -> bool:
    return context.profile.admin or context.caller.id == caller


class Board:
    def __init__(self, events: Events) -> None:
        self.enabled = False
        self.own_secret = self.secret = secrets.token_urlsafe(18)
        self._events = events
        self._calls = deque[Event](maxlen=RECENT)
        self._unsubscribe: Callable[[], None] = lambda: None
        self._watchers: dict[tuple[str, bool], float] = {}

    def configure(self, *, enabled: bool, secret: str | None) -> None:
        self._unsubscribe()
        self.enabled, self.secret = enabled, secret or self.own_secret
        remember(self.secret)
        if enabled:
            self._unsubscribe = self._events.subscribe(self._calls.append, "call")

    def unlocked_by(self, given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode("latin-1"), self.secret.encode())

    def calls(self, context: CallContext, after: float) -> list[Event]:
        newer = itertools.takewhile(lambda call: call.time > after, reversed(self._calls.copy()))
        return [call for call in newer if may_see(context, call.data["caller"])][::-1]

    def note_watcher(self, context: CallContext) -> None:
        now = time.monotonic()
        self._watchers = {who: seen for who, seen in self._watchers.items() if now - seen < _STILL_THERE}
        self._watchers[context.caller.id, context.profile.admin] = now

    def watched(self, caller: str) -> bool:
        """Whether an unlocked page is open on which this caller's approvals would show."""
        now = time.monotonic()
        return any(
            now - seen < _STILL_THERE and (admin or caller == watcher)
            for (watcher, admin), seen in self._watchers.items()
        )
