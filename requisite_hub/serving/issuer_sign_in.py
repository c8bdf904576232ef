"""Finds out who is at a browser, by sending them through the hub's own issuer."""

import base64
import hashlib
from typing import TYPE_CHECKING

import httpx2

from requisite_hub._runtime.redaction import log
from requisite_hub.errors import Unavailable, describe
from requisite_hub.serving.gate import TurnedAway
from requisite_hub.upstream.network import network_client

if TYPE_CHECKING:
    from requisite_hub.serving.oidc import Oidc


class IssuerSignIn:
    """One authorization code flow with PKCE. It ends in an access token such as the caller's host would send."""

    def __init__(self, oidc: "Oidc", redirect_uri: str, resource: str, verifier: str) -> None:
        self._oidc = oidc
        self._verifier = verifier
        self._client = {"client_id": oidc.settings.client_id or "", "redirect_uri": redirect_uri}
        if oidc.settings.audience == resource:  # Entra ID refuses a resource that is not its name for the API.
            self._client["resource"] = resource

    async def address(self, state: str) -> str:
        """Returns where to send the browser."""
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self._verifier.encode()).digest()).rstrip(b"=")
        query = {
            **self._client,
            "response_type": "code",
            "scope": " ".join(dict.fromkeys(["openid", *self._oidc.settings.scopes])),
            "state": state,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        try:
            return str(httpx2.URL(await self._oidc.endpoint("authorization_endpoint")).copy_merge_params(query))
        except (httpx2.HTTPError, Unavailable, ValueError, LookupError) as error:
            raise _failure(error) from error

    async def token(self, code: str) -> str:
        """Returns the access token for the code that the browser came back with."""
        form = {**self._client, "grant_type": "authorization_code", "code": code, "code_verifier": self._verifier}
        if self._oidc.client_secret:
            form["client_secret"] = self._oidc.client_secret
        try:
            async with network_client(timeout=10) as client:
                response = await client.post(await self._oidc.endpoint("token_endpoint"), data=form)
            return str(response.raise_for_status().json()["access_token"])
        except (httpx2.HTTPError, Unavailable, ValueError, LookupError) as error:
            raise _failure(error) from error


def _failure(error: Exception) -> TurnedAway:
    log.warning("A browser could not be signed in to the hub. Check auth.oidc.client_id: %s", describe(error))
    return TurnedAway(502, "The hub's issuer did not say who you are. The hub's log says why.")
