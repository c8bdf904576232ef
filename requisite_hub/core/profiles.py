"""The part of the namespace that a caller may see and use."""

import functools
from dataclasses import dataclass, field

from requisite_hub.core.patterns import Patterns


@dataclass(frozen=True, eq=False)
class Profile:
    """The rules for one kind of caller, or for one agent."""

    name: str | None = None
    allow: Patterns | None = None
    """None allows everything that is not denied."""
    deny: Patterns = field(default_factory=Patterns)
    approve: Patterns = field(default_factory=Patterns)
    read_only: bool = False
    search: bool = False
    admin: bool = False
    """May watch every caller: their calls, runs and approvals, the logs and the metrics."""
    code: bool = False
    """Is offered `hub_code`."""
    approved_by: str | None = None
    """The profile whose callers answer this one's approvals. With None, callers answer their own."""
    from_config: bool = False
    """It is looked up again by its name at each step of a run."""
    parts: "tuple[Profile, Profile] | None" = None
    """For one that `narrowed` made, the caller's profile and the policy that narrows it."""

    def permits(self, *names: str) -> bool:
        """Returns whether something known by these names may be used."""
        if self.parts:
            return self.parts[0].permits(*names) and self.parts[1].permits(*names)
        return (self.allow is None or self.allow.match(*names)) and not self.deny.match(*names)

    def knows(self, server: str) -> bool:
        """Returns whether it allows a server as a whole, and so may be told of it even while it lists no tools."""
        return self.permits(server, f"{server}_", f"{server}.")


EVERYTHING = Profile()
NOTHING = Profile(allow=Patterns(), deny=Patterns(["*"]))
"""What is left of a profile or a caller that has been removed. It denies too, as an agent's own tools need no allow."""
READ_ONLY = Profile(read_only=True)


@functools.lru_cache(4096)  # Views are kept by a profile's identity.
def narrowed(callers: Profile, policy: Profile) -> Profile:
    """Returns what both allow. A policy takes away from what its caller may do, and never adds to it."""
    return Profile(
        name=callers.name,
        allow=policy.allow if callers.allow is None else callers.allow,
        deny=Patterns(callers.deny.written + policy.deny.written),
        approve=Patterns(callers.approve.written + policy.approve.written),
        read_only=callers.read_only or policy.read_only,
        search=callers.search,
        admin=callers.admin,
        code=callers.code,
        approved_by=callers.approved_by or policy.approved_by,
        parts=(callers, policy),
    )
