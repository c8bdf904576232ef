"""Who may do what: `profiles`."""

from typing import Literal

from pydantic import Field

from requisite_hub.config.section import Names, Section
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile


class ProfileSettings(Section):
    allow: Names | None = None
    deny: Names = Field(default_factory=list)
    approve: Names = Field(default_factory=list)
    read_only: bool = False
    search: bool = False
    admin: bool = False

    def build(self, name: str) -> Profile:
        allow = None if self.allow is None else Patterns(self.allow)
        return Profile(name, allow, Patterns(self.deny), Patterns(self.approve), self.read_only, self.search, self.admin)


class AccessKeys(Section):
    """The top-level keys about who may do what."""

    profiles: dict[str, ProfileSettings] = {}
    secret: str | None = None
    """Seals state that leaves the hub. Replicas share one; alone, the hub makes its own."""


class ServerAccess(Section):
    """The keys of a server that say as whom, and on what terms, callers reach it."""

    isolation: Literal["none", "caller", "session"] = "caller"
