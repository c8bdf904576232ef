"""`limits`: how much of anything the hub takes before it refuses."""

from pydantic import Field, PositiveFloat, PositiveInt

from requisite_hub.config.section import Seconds, Section


class Limits(Section):
    message_mb: PositiveFloat = 64
    nesting: int = Field(default=128, ge=8, le=800)
    """Levels of JSON in a request."""
    tools_per_server: PositiveInt = 10_000
    calls_in_flight: PositiveInt = 4096
    sessions: PositiveInt = 10_000
    session_idle: Seconds = 1800
    connections: PositiveInt = 256
    """Processes and sessions of servers, over all callers."""
    subscriptions: PositiveInt = 10_000
    """Listen streams and subscribed resources, over all callers."""
    buffered_mb: PositiveFloat = 512
    """Large requests being read, and large results that their hosts have yet to read, over all callers."""
    timeout: Seconds = 300
    """For a call to a server or function that sets none."""
    run_timeout: Seconds = 3600
    question_timeout: Seconds = 3600
    depth: PositiveInt = 8
    """Runs inside runs."""

    @property
    def message_bytes(self) -> int:
        return int(self.message_mb * 2**20)

    @property
    def buffered_bytes(self) -> int:
        return max(int(self.buffered_mb * 2**20), 2 * self.message_bytes)
