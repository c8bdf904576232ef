"""The part of the namespace that a caller may see and use."""

from dataclasses import dataclass, field

from requisite_hub.core.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Profile:
    name: str | None = None
    allow: Patterns | None = None
    """None allows everything that is not denied."""
    deny: Patterns = field(default_factory=Patterns)
    approve: Patterns = field(default_factory=Patterns)
    read_only: bool = False
    search: bool = False
    admin: bool = False
    """May watch every caller: their calls, runs and approvals, the logs and the metrics."""

    def permits(self, *names: str) -> bool:
        """Whether something known by these names may be used."""
        return (self.allow is None or self.allow.match(*names)) and not self.deny.match(*names)

    def knows(self, server: str) -> bool:
        """Whether it allows a server as a whole, and so may be told of it even while it lists no tools."""
        return self.permits(server, f"{server}_", f"{server}.")


EVERYTHING = Profile()
NOTHING = Profile(allow=Patterns())
