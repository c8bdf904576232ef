"""What the dashboard keeps between requests. Every hub makes one, so this imports little."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import remember
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.tools import Toolset
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.guard import Guard
from requisite_hub.runs.handle import RunsHandle
from requisite_hub.telemetry.call_log import CallLog
from requisite_hub.upstream.environment import Environment

_STILL_THERE = 10
"""Seconds after its last request for which a page counts as open."""


class Secret:
    """Shows that a person is at the page, and not a model that drives a browser."""

    def __init__(self, text: str | None = None) -> None:
        self.text = self._own = text or secrets.token_urlsafe(18)
        remember(self.text)

    def configure(self, text: str | None) -> None:
        """With None, it is again the one that it began with."""
        self.text = text or self._own
        remember(self.text)

    def matches(self, given: str | None) -> bool:
        return given is not None and secrets.compare_digest(given.encode("latin-1"), self.text.encode())


class Watchers:
    """Who has an unlocked page open."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, bool], float] = {}

    def note(self, context: CallContext) -> None:
        now = time.monotonic()
        self._seen = {who: seen for who, seen in self._seen.items() if now - seen < _STILL_THERE}
        self._seen.pop((context.caller.id, True), None)  # They may have been demoted.
        self._seen[context.caller.id, context.oversees] = now

    def watch(self, caller: str) -> bool:
        """Returns whether this caller's approvals would show on such a page."""
        now = time.monotonic()
        return any(
            now - seen < _STILL_THERE and (oversees or caller == watcher)
            for (watcher, oversees), seen in self._seen.items()
        )


@dataclass(frozen=True)
class Backstage:
    """The parts of a hub that the pages show."""

    environment: Environment
    guard: Guard
    approvals: Approvals
    client: Toolset
    calls: CallLog
    watchers: Watchers
    context: Callable[[Caller], CallContext]
    report: Callable[[CallContext], Awaitable[Json]]
    outages: Callable[[], Awaitable[list[str]]]
    runs: Callable[[CallContext], RunsHandle | None]
    """It gives None for a hub that has nothing to run."""
    metrics: Callable[[], bytes | None]
    """It gives None if they are turned off."""
