"""What the run machinery is given by the hub that it serves."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from requisite_hub._runtime.seal import Seal
from requisite_hub.config.loading import Config
from requisite_hub.namespace.local import LocalItems
from requisite_hub.policy.approvals import Approvals
from requisite_hub.policy.callers import Callers
from requisite_hub.policy.guard import Guard
from requisite_hub.policy.quotas import Quotas
from requisite_hub.upstream.environment import Environment


@dataclass(frozen=True)
class RunNeeds:
    environment: Environment
    guard: Guard
    quotas: Quotas
    approvals: Approvals
    callers: Callers
    seal: Seal
    local: LocalItems
    start: Callable[[], Awaitable[None]]
    """Starts the hub, unless it has started."""
    started: Callable[[], bool]

    @property
    def config(self) -> Config:
        return self.environment.config

    @property
    def schedules_marker(self) -> Path:
        """A file that says that the store has schedules. A hub whose config has lost them all then deletes them."""
        return self.config.state / "schedules"
