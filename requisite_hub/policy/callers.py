"""Who the hub's callers are, and what profile each has under the config in force."""

from collections.abc import Mapping

from requisite_hub.config.loading import Config
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.profiles import EVERYTHING, NOTHING, Profile


class Callers:
    def __init__(self, default_profile: str | None) -> None:
        self.default_profile = default_profile
        self.profiles: dict[str, Profile] = {}
        self._configured: Mapping[str, Caller] = {}

    def configure(self, config: Config) -> None:
        self.profiles = {name: settings.build(name) for name, settings in config.settings.profiles.items()}

    def set_token_holders(self, callers: Mapping[str, Caller]) -> None:
        """Takes the callers under `auth.tokens`, by name."""
        self._configured = callers

    def profile_of(self, caller: Caller) -> Profile:
        """Returns the caller's profile. One that has gone from the config allows nothing."""
        name = caller.profile or self.default_profile
        return EVERYTHING if name is None else self.profiles.get(name, NOTHING)

    def context(self, caller: Caller) -> CallContext:
        return CallContext(caller, self.profile_of(caller))

    def configured(self, name: str) -> Caller | None:
        """Returns the caller of this name under `auth.tokens`, as the config has them now."""
        return self._configured.get(name)

    def caller(self, name: str, profile: str | None) -> Caller:
        """Returns a caller whose run is being resumed, with the secrets that the config gives them."""
        known = self.configured(name)
        return Caller(name, profile, known.secrets if known else {})
