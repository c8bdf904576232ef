"""`runs`: how long runs are kept, and when they change hands."""

from pydantic import Field, PositiveInt

from requisite_hub.config.section import Section


class RunSettings(Section):
    keep_days: float = Field(default=30, gt=0, allow_inf_nan=False)
    """After a run has ended. One that has not is never pruned."""
    at_once: PositiveInt = 1000
    """Durable runs and `Map` items executing in one hub. More wait in the queue."""
    takeover: float = Field(default=15, ge=2, allow_inf_nan=False)
    """Seconds without a heartbeat after which a hub counts as dead."""
    hold_approvals: float = Field(default=0, ge=0, allow_inf_nan=False)
    """Seconds that a plain run with nobody to ask waits for `runs approve`."""


class RunKeys(Section):
    """The top-level keys about runs."""

    runs: RunSettings = RunSettings()
