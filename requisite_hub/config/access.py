"""Who may do what: `profiles`."""

from pydantic import Field

from requisite_hub.config.section import Names, Section
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile


class ProfileSettings(Section):
    allow: Names | None = None
    deny: Names = Field(default_factory=list)
    approve: Names = Field(default_factory=list)
    read_only: bool = False

    def build(self, name: str) -> Profile:
        allow = None if self.allow is None else Patterns(self.allow)
        return Profile(name, allow, Patterns(self.deny), Patterns(self.approve), self.read_only)
