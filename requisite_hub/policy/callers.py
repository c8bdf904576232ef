"""Who the hub's callers are, and what rights each has at this moment."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from requisite_hub._runtime import portal
from requisite_hub.config.access import ProfileSettings
from requisite_hub.config.loading import Config
from requisite_hub.core.context import CallContext, Caller
from requisite_hub.core.profiles import EVERYTHING, NOTHING, Profile, narrowed
from requisite_hub.core.rules import Rerouted, Rules

if TYPE_CHECKING:
    from requisite_hub.policy.issuer_users import IssuerUsers

T = TypeVar("T")


class Callers:
    def __init__(self, default_profile: str | None) -> None:
        self.default_profile = default_profile
        self.profiles: dict[str, Profile] = {}
        self.rules = Rules()
        self.issuer_users: IssuerUsers | None = None
        """The users of `auth.oidc`, as their latest tokens show them."""
        self._written: Mapping[str, ProfileSettings] = {}
        self._configured: Mapping[str, Caller] = {}

    def configure(self, config: Config) -> None:
        written = config.settings.profiles
        # One that has not changed stays the same object, and so keeps its views.
        self.profiles = {
            name: self.profiles[name] if self._written.get(name) == settings else settings.build(name)
            for name, settings in written.items()
        }
        self._written = written
        self._configure_issuer(config)
        self._outdate_rules()

    def _outdate_rules(self) -> None:
        self.rules.outdated = True
        self.rules = Rules()

    def _configure_issuer(self, config: Config) -> None:
        oidc = config.settings.auth.oidc if config.settings.auth else None
        before = self.issuer_users
        self.issuer_users = None
        if oidc:
            from requisite_hub.policy.issuer_users import IssuerUsers

            self.issuer_users = IssuerUsers(oidc, config.project, config.store_url(), changed=self._outdate_rules)
        if before and oidc and self.issuer_users and before.place == self.issuer_users.place:
            before.settings = oidc
            self.issuer_users = before
        elif before:
            portal.spawn(before.close())

    async def erase(self, caller: str) -> None:
        """Forgets what a caller's tokens said about them."""
        if self.issuer_users:
            await self.issuer_users.erase(caller)

    async def close(self) -> None:
        if self.issuer_users:
            await self.issuer_users.close()

    def set_token_holders(self, callers: Mapping[str, Caller]) -> None:
        """Takes the callers under `auth.tokens`, by name."""
        self._configured = callers

    def profile_of(self, caller: Caller) -> Profile:
        """Returns the caller's profile. One that has gone from the config allows nothing."""
        name = caller.profile or self.default_profile
        return EVERYTHING if name is None else self.profiles.get(name, NOTHING)

    def context(self, caller: Caller) -> CallContext:
        return CallContext(caller, self.profile_of(caller), rules=self.rules)

    def configured(self, name: str) -> Caller | None:
        """Returns the caller of this name under `auth.tokens`, as the config has them now."""
        return self._configured.get(name)

    def caller(self, name: str, profile: str | None) -> Caller:
        """Returns a caller whose run is being resumed, with the secrets that the config gives them."""
        known = self.configured(name)
        return Caller(name, profile, known.secrets if known else {})

    def renew(self, context: CallContext) -> None:
        """Gives a context its caller's present profile, secrets and attributes. Agents' policies still narrow it."""
        caller = context.caller
        context.rules = self.rules
        # Outside a run, an issuer's user has the profile of the token that came with the request.
        if caller.admitted_by is None or (caller.admitted_by == "oidc" and context.run is None):
            context.profile = self._renewed(context.profile, None)
        elif present := self._present(caller):
            context.caller = present
            context.profile = self._renewed(context.profile, self.profile_of(present))
        else:
            context.profile = self._renewed(context.profile, NOTHING)

    async def under_present_rules(self, context: CallContext, attempt: Callable[[], Awaitable[T]]) -> T:
        """Makes a request other than a tool call, from the top again if the rules change before it is sent."""
        while True:
            self.renew(context)
            with contextlib.suppress(Rerouted):
                return await attempt()

    def _present(self, caller: Caller) -> Caller | None:
        if caller.admitted_by == "token":
            return self._configured.get(caller.id)
        return self.issuer_users.present(caller) if self.issuer_users else None

    def _renewed(self, profile: Profile, callers: Profile | None) -> Profile:
        """`callers` takes the place of the caller's part. Without it, that too is looked up by its name."""
        if profile.parts:
            own, policy = profile.parts
            return narrowed(self._renewed(own, callers), self._renewed(policy, None))
        if callers:
            return callers
        if not profile.from_config:
            return profile
        return self.profiles.get(profile.name or "", NOTHING)

    async def lapse(self, context: CallContext, confirmed_at: float = 0) -> str | None:
        """Renews a context, and returns why its caller no longer has any rights, or None if they do."""
        caller = context.caller
        why = None
        if caller.admitted_by == "token" and caller.id not in self._configured:
            why = f"The token of its caller '{caller.id}' has been removed from auth.tokens."
        elif caller.admitted_by == "oidc":
            why = f"Its caller '{caller.id}' came through auth.oidc, which has been removed."
            if self.issuer_users:
                why = await self.issuer_users.lapse(caller, confirmed_at)
        self.renew(context)
        return why
