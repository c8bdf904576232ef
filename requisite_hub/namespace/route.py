"""What a capability's settings come to for one of its tools."""

from dataclasses import dataclass
from logging import DEBUG
from typing import Literal

from requisite_hub._runtime.codec import Raw, encode
from requisite_hub._runtime.redaction import log
from requisite_hub.core.events import Events
from requisite_hub.core.results import SOURCE_KEY
from requisite_hub.namespace.sources import Source
from requisite_hub.namespace.sticky import Homes


@dataclass(eq=False)
class CapabilityRoute:
    """How calls to one tool of a capability find their source."""

    name: str
    sources: list[Source]
    """Best first."""
    writes: bool
    safe_to_repeat: bool
    on_error: Literal["outage", "next", "return"]
    group: str | None
    """The sticky group that it belongs to."""
    homes: Homes
    events: Events
    binds: bool = True
    """Whether a first write to it keeps the session at the source that took it."""

    def __post_init__(self) -> None:
        self.first: Source | None = None
        """The source that answers while all is well. None if that depends on the call."""
        if not any(source.held_back for source in self.sources):
            self.first = next((source for source in self.sources if source.definition), None)
        if self.first:
            self.prepare_for_first = self.first.shortest_preparation()
            self.meta_of_first = Raw(encode({SOURCE_KEY: self.first.label}))
        self._has_personal = any(source.server and source.server.personal for source in self.sources)

    def may_skip_quietly(self) -> bool:
        """Say whether nothing turns on passing the sources before the first that has the tool."""
        return not (self.writes or self._has_personal or self.events.wants("failover") or log.isEnabledFor(DEBUG))
