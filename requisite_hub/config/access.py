"""Who may do what, and how much: `profiles`, `auth`, `quotas`, and a server's keys about the same."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from requisite_hub.config.section import Fault, Names, Section, Text
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile
from requisite_hub.errors import did_you_mean


class ProfileSettings(Section):
    allow: Names | None = None
    deny: Names = Field(default_factory=list)
    approve: Names = Field(default_factory=list)
    read_only: bool = False
    search: bool = False
    admin: bool = False

    @model_validator(mode="before")
    @classmethod
    def _empty_allow(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("allow", ...) is None:
            raise Fault("this is empty. Write [] to allow nothing, or remove the key to allow everything.", "allow")
        return data

    def build(self, name: str) -> Profile:
        allow = None if self.allow is None else Patterns(self.allow)
        return Profile(
            name, allow, Patterns(self.deny), Patterns(self.approve), self.read_only, self.search, self.admin
        )


class TokenSettings(Section):
    token: Text
    profile: str | None = None
    secrets: dict[str, Text] = {}


class OidcSettings(Section):
    issuer: str
    audience: str
    jwks_url: str | None = None
    """By default, the one in the issuer's discovery document."""
    claim: str = "groups"
    profiles: dict[Text, str]
    """A profile for each value of the claim. The first that a token has applies, and `*` stands for any token."""


class AuthSettings(Section):
    tokens: dict[str, TokenSettings] = {}
    oidc: OidcSettings | None = None
    url: str | None = None
    """The address of /mcp as callers see it, such as behind a proxy."""
    allowed_hosts: Names = Field(default_factory=list)
    allowed_origins: Names = Field(default_factory=list)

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
        servers = list(getattr(self, "servers", ()))
        capabilities = [
            *servers,
            *(name for key in ("capabilities", "agents", "workflows") for name in getattr(self, key, ())),
        ]
        callers = list(self.auth.tokens) if self.auth and not self.auth.oidc else []
        known = {"servers": servers, "capabilities": capabilities, "callers": callers, "usd_per_day": callers}
        for kind, names in known.items() if self.quotas else ():
            for name in getattr(self.quotas, kind):
                if name not in names and (hint := did_you_mean(name, names, 0.8)):
                    raise Fault(f"nothing has this name, so it would limit nothing.{hint}", "quotas", kind, name)
        return self

    @model_validator(mode="after")
    def _known_profiles(self) -> Self:
        if self.auth is None:
            return self
        used = {("tokens", name, "profile"): token.profile for name, token in self.auth.tokens.items()}
        if self.auth.oidc:
            used |= {("oidc", "profiles", value): profile for value, profile in self.auth.oidc.profiles.items()}
        for where, profile in used.items():
            if profile is not None and profile not in self.profiles:
                hint = did_you_mean(profile, self.profiles) or " Declare it under profiles."
                raise Fault(f"there is no profile '{profile}'.{hint}", "auth", *where)
        return self


class OAuthSettings(Section):
    per_caller: bool = False
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    issuer: str | None = None
    client_id: Text | None = None
    client_secret: Text | None = None
    scopes: Names | None = None
    redirect_uri: str | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.client_id and not self.issuer:
            raise Fault("a client_id needs its issuer, so that the server cannot send it to another. Add issuer.")
        if self.grant == "client_credentials" and not (self.client_id and self.client_secret):
            raise Fault("client credentials need issuer, client_id and client_secret.")
        return self


class ServerAccess(Section):
    """The keys of a server that say as whom, and on what terms, callers reach it."""

    isolation: Literal["none", "caller", "session"] = "caller"
    pin: bool = False
    oauth: OAuthSettings | Literal[False] | None = None
    """Left out, a server that asks for OAuth gets the tokens from `login`."""

    @field_validator("oauth", mode="wrap", json_schema_input_type=OAuthSettings | bool | Literal["per_caller"] | None)
    @classmethod
    def _short_forms(cls, value: Any, _: Any) -> Any:
        if value is False or value is None:
            return value
        # Claude Code keeps settings for its own sign-in under the same key.
        if isinstance(value, dict) and not value.keys().isdisjoint(
            {"clientId", "callbackPort", "authServerMetadataUrl"}
        ):
            value = {}
        return OAuthSettings.model_validate(
            {} if value is True else {"per_caller": True} if value == "per_caller" else value
        )
