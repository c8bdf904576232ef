"""A server's `oauth`: how the hub signs in to it."""

from typing import Any, Literal, Self

from pydantic import model_validator

from requisite_hub.config.section import Fault, Names, Section, Text

_CLAUDE_CODE_KEYS = frozenset({"clientId", "callbackPort", "authServerMetadataUrl"})
"""Claude Code keeps settings for its own sign-in under the same key."""


class OAuthSettings(Section):
    per_caller: bool = False
    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    issuer: str | None = None
    client_id: Text | None = None
    client_secret: Text | None = None
    scopes: Names | None = None
    redirect_uri: str | None = None
    client_metadata_url: str | None = None
    """A Client ID Metadata Document that you publish, for issuers that take one in place of a registration."""
    resource: str | Literal[False] | None = None
    """What tokens are asked for, if not the server's address. With false, the issuer is told of none."""
    assume_pkce_support: bool = False
    """For an issuer that does PKCE without saying so, as Entra ID and Cognito do."""
    skip_issuer_metadata_validation: bool = False
    """For an issuer whose metadata names another, as Entra ID's for many tenants does."""
    allow_insecure_http: bool = False
    """Whether tokens may go over plain HTTP to another machine."""
    authorization_params: dict[str, Text] = {}
    """More parameters for the sign-in page, such as Auth0's `audience` or Google's `access_type`."""

    @classmethod
    def from_written(cls, value: Any) -> Self:
        """Read the long form, or `true` or `per_caller`."""
        if value == "per_caller":
            return cls(per_caller=True)
        if value is True or (isinstance(value, dict) and not _CLAUDE_CODE_KEYS.isdisjoint(value)):
            return cls()
        return cls.model_validate(value)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.client_id and not self.issuer:
            raise Fault("a client_id needs its issuer, so that the server cannot send it to another. Add issuer.")
        if self.client_id and self.client_metadata_url:
            raise Fault("a client_metadata_url takes the place of a client_id. Remove one of them.")
        if self.grant == "client_credentials" and not (self.client_id and self.client_secret):
            raise Fault("client credentials need issuer, client_id and client_secret.")
        return self
