"""Who may do what, and how much: `profiles`, `auth`, `quotas` and `secret`."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import JsonValue, PositiveInt, PrivateAttr, field_validator, model_validator

from requisite_hub.config.section import EMPTY_ALLOW, Fault, Names, Seconds, Section, Text
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile
from requisite_hub.errors import did_you_mean


def no_profile(name: str, known: Iterable[str]) -> str:
    """Returns the complaint about a profile that is not declared. It follows a colon."""
    hint = did_you_mean(name, known) or " Declare it under profiles."
    return f"there is no profile '{name}'.{hint}"


class ProfileSettings(Section):
    allow: Names | None = None
    deny: Names = []
    approve: Names = []
    approved_by: str | None = None
    """The profile whose callers answer this one's approvals. Nobody answers their own."""
    read_only: bool = False
    search: bool = False
    code: bool = False
    admin: bool = False

    @model_validator(mode="before")
    @classmethod
    def _empty_allow(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("allow", ...) is None:
            raise Fault(EMPTY_ALLOW, "allow")
        return data

    def build(self, name: str) -> Profile:
        allow = None if self.allow is None else Patterns(self.allow)
        return Profile(
            name=name,
            allow=allow,
            deny=Patterns(self.deny),
            approve=Patterns(self.approve),
            read_only=self.read_only,
            search=self.search,
            admin=self.admin,
            code=self.code,
            approved_by=self.approved_by,
            from_config=True,
        )


class TokenSettings(Section):
    token: Text
    profile: str | None = None
    secrets: dict[str, Text] = {}
    attributes: dict[str, JsonValue] = {}
    """Facts about the caller, for tools and for `${caller.attributes.NAME}`."""


class OidcSettings(Section):
    issuer: str
    audience: str
    jwks_url: str | None = None
    """By default, the one in the issuer's discovery document."""
    claim: str = "groups"
    profiles: dict[Text, str]
    """A profile for each value of the claim. The first that a token has applies, and `*` stands for any token."""
    attributes: dict[str, str] = {}
    """For each attribute of a caller, the claim that holds it."""
    scopes: Names = []
    """What a client should ask the issuer for, to get a token for this hub."""
    client_id: Text | None = None
    """A client at the issuer, through which the hub checks who has opened a link to a per-caller sign-in."""
    client_secret: Text | None = None
    rights_last: Seconds = 86400
    """How long a user's runs go on with the profile of their latest token."""


class AuthSettings(Section):
    tokens: dict[str, TokenSettings] = {}
    oidc: OidcSettings | None = None
    url: str | None = None
    """The address of /mcp as callers see it, such as behind a proxy."""
    allowed_hosts: Names = []
    allowed_origins: Names = []

    @property
    def admits(self) -> bool:
        """Whether it asks for tokens. An empty list of them does, and lets nobody in."""
        return self.oidc is not None or "tokens" in self.model_fields_set or not self.model_fields_set


class QuotaSettings(Section):
    """Calls a minute and dollars a day, by name. `*` is each one that is not named."""

    callers: dict[str, PositiveInt] = {}
    capabilities: dict[str, PositiveInt] = {}
    servers: dict[str, PositiveInt] = {}
    usd_per_day: dict[str, float] = {}
    shared: str | None = None
    """A Redis or Postgres URL, through which replicas count together. By default, a Postgres `store`."""


class AccessKeys(Section):
    """The top-level keys about who may do what."""

    profiles: dict[str, ProfileSettings] = {}
    auth: AuthSettings | None = None
    quotas: QuotaSettings | None = None
    secret: str | None = None
    """Seals state that leaves the hub. Replicas share one; alone, the hub makes its own."""
    _auth_none: bool = PrivateAttr(default=False)

    @property
    def auth_none(self) -> bool:
        """Whether the config says `auth: none`, which lets in every account on this machine."""
        return self._auth_none

    @model_validator(mode="wrap")
    @classmethod
    def _note_auth_none(cls, data: Any, handler: Any) -> Any:
        settings = handler(data)
        if isinstance(data, dict):
            settings._auth_none = data.get("auth") == "none"
        return settings

    @field_validator("auth", mode="before", json_schema_input_type=AuthSettings | Literal["none"] | None)
    @classmethod
    def _auth_word(cls, value: Any) -> Any:
        return None if value == "none" else value

    @field_validator("secret")
    @classmethod
    def _secret_not_empty(cls, value: str | None) -> str | None:
        if value is not None and not value.strip():
            raise Fault("this is empty, so anyone could forge what it seals. Give a long random text, or remove it.")
        return value

    @model_validator(mode="before")
    @classmethod
    def _empty_auth(cls, data: Any) -> Any:
        """An `auth` or `tokens` with everything under it commented out admits nobody, rather than everybody."""
        if isinstance(data, dict) and "auth" in data and (data["auth"] is None or isinstance(data["auth"], dict)):
            auth = data["auth"] or {}
            return {**data, "auth": {**auth, "tokens": {}} if auth.get("tokens", {}) is None else auth}
        return data

    @model_validator(mode="after")
    def _quota_names(self) -> Self:
        """Python and an issuer add names later, so only what looks like a slip of the pen is refused."""
        if self.quotas is None:
            return self
        servers = list(getattr(self, "servers", ()))
        capabilities = [
            *servers,
            *(name for key in ("capabilities", "agents", "workflows") for name in getattr(self, key, ())),
        ]
        callers = list(self.auth.tokens) if self.auth and not self.auth.oidc else []
        known = {"servers": servers, "capabilities": capabilities, "callers": callers, "usd_per_day": callers}
        for kind, names in known.items():
            for name in getattr(self.quotas, kind):
                if name not in names and (hint := did_you_mean(name, names, 0.8)):
                    raise Fault(f"nothing has this name, so it would limit nothing.{hint}", "quotas", kind, name)
        return self

    @model_validator(mode="after")
    def _known_profiles(self) -> Self:
        places: dict[tuple[str, ...], str | None] = {
            ("profiles", name, "approved_by"): profile.approved_by for name, profile in self.profiles.items()
        }
        if self.auth:
            places |= {("auth", "tokens", name, "profile"): token.profile for name, token in self.auth.tokens.items()}
        if self.auth and self.auth.oidc:
            places |= {("auth", "oidc", "profiles", value): name for value, name in self.auth.oidc.profiles.items()}
        for where, profile in places.items():
            if profile is not None and profile not in self.profiles:
                raise Fault(no_profile(profile, self.profiles), *where)
        return self
