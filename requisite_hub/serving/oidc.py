"""Checks the JWT access tokens of one OAuth or OpenID Connect issuer."""

import asyncio
import time

import httpx2
import jwt
import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.server.auth.provider import AccessToken, TokenVerifier
from mcp.shared.auth import ProtectedResourceMetadata

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.config.access import OidcSettings
from requisite_hub.errors import Unavailable, describe
from requisite_hub.serving.gate import TurnedAway
from requisite_hub.upstream.network import network_client

_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
"""Public-key ones only. With a shared-secret one, the published key would be enough to sign."""
_KEYS_MAX_AGE = 300
_REFETCH_AFTER = 1
"""An unknown key id makes the hub fetch the keys again, but no more often than this many seconds."""
_LEEWAY = 10
_VERIFIED_KEPT = 10_000


def _audiences(claims: Json, url: str | None) -> list[object]:
    audience = claims.get("aud")
    # Cognito's access tokens name their client. They have an audience only if a resource was asked for, as hosts do.
    if claims.get("token_use") == "access" and audience in (None, url):
        return [name for name in (claims.get("client_id"), audience) if name]
    return audience if isinstance(audience, list) else [audience]


class Oidc(TokenVerifier):
    def __init__(self, settings: OidcSettings, url: str | None) -> None:
        self.settings = settings
        self.url = url
        """The hub's address as the config has it. A `Host` header must not decide which tokens are good."""
        self.client_secret: str | None = None
        """`settings.client_secret`, with its variables filled in."""
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = float("-inf")
        self._fetching = asyncio.Lock()
        self._verified: dict[str, AccessToken] = {}

    async def verify_token(self, token: str) -> AccessToken | None:
        if time.monotonic() - self._fetched_at > _KEYS_MAX_AGE:
            await self._fetch_keys()
        known = self._verified.get(token) or await self._verify(token)
        return known if known and time.time() < (known.expires_at or 0) else None

    async def _verify(self, token: str) -> AccessToken | None:
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            if not any(key.key_id == key_id for key in self._keys):
                await self._fetch_keys()
            if not self._keys:
                raise TurnedAway(503, "The hub cannot fetch the issuer's keys. Try again; its log says why.")
            key = next(key for key in self._keys if key_id in (key.key_id, None))
            claims = jwt.decode(
                token,
                key.key,
                _ALGORITHMS,
                issuer=self.settings.issuer,
                leeway=_LEEWAY,
                options={"require": ["exp", "sub"], "verify_aud": False},
            )
            if self.settings.audience not in _audiences(claims, self.url):
                raise jwt.InvalidAudienceError(f"it is for {claims.get('aud')!r}, and not for auth.oidc.audience")
        except (jwt.PyJWTError, StopIteration, TypeError) as error:
            log.info("Turned away a token: %s", describe(error))
            return None
        if len(self._verified) >= _VERIFIED_KEPT:
            self._verified.clear()
        self._verified[token] = verified = AccessToken(
            token=token,
            client_id=str(claims.get("client_id") or claims.get("azp") or ""),
            scopes=str(claims.get("scope", "")).split(),
            expires_at=int(claims["exp"]),
            subject=claims["sub"],
            claims=claims,
        )
        return verified

    async def _fetch_keys(self) -> None:
        """While the issuer is away, the last keys stay in force."""
        async with self._fetching:
            if time.monotonic() - self._fetched_at < _REFETCH_AFTER:
                return
            try:
                url = self.settings.jwks_url or await self.endpoint("jwks_uri")
                async with network_client() as client:
                    self._keys = jwt.PyJWKSet.from_dict((await client.get(url)).raise_for_status().json()).keys
                self._verified.clear()  # A key may have been withdrawn.
            except (httpx2.HTTPError, Unavailable, jwt.PyJWTError, ValueError, LookupError) as error:
                log.warning("The keys of %s could not be fetched: %s", self.settings.issuer, describe(error))
            self._fetched_at = time.monotonic()

    async def endpoint(self, name: str) -> str:
        """Returns an address from the issuer's discovery document."""
        discovery = f"{self.settings.issuer.rstrip('/')}/.well-known/openid-configuration"
        async with network_client() as client:
            return str((await client.get(discovery)).raise_for_status().json()[name])

    def metadata(self, resource: str) -> Json:
        # As given: parsing would add a slash to the issuer, which clients compare exactly.
        described = ProtectedResourceMetadata.model_validate(
            {
                "resource": resource,
                "authorization_servers": [self.settings.issuer],
                "scopes_supported": self.settings.scopes or None,
            }
        )
        return described.model_dump(mode="json", exclude_none=True) | {"authorization_servers": [self.settings.issuer]}
