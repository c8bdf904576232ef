"""Signs requests to a remote server with OAuth. The SDK's client gets, refreshes and stores the tokens."""

import asyncio
import time
from typing import Any

import httpx2
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    client_credentials,
)

from requisite_hub._runtime import files, redaction
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import Unavailable
from requisite_hub.upstream.transport import SignInNeeded

_RECHECK = 30
"""Seconds before its end at which a token is handed back to the SDK, which decides when to refresh it."""


class Account:
    """One user's standing with one server."""

    def __init__(self, url: str, options: Json, user: str, secret: str, advice: str) -> None:
        self._url, self._advice = url, advice
        settings: dict[str, Any] = {key: options.get(key) for key in ("issuer", "scopes", "redirect_uri")}
        if options.get("client_id"):
            known: Json = {key: options.get(key) for key in ("issuer", "client_id", "client_secret")}
            settings |= {"client": RegisteredClient(**known), "allow_fixed_redirect_uri": True}
        if options.get("grant") == "client_credentials":
            settings |= {"grant": client_credentials, "scopes": options.get("scopes") or ()}
        # The store takes a lock that hubs in other processes honour, so that they refresh a token once between them.
        key = files.fingerprint("oauth", secret) + files.fingerprint(secret, "oauth")
        folder = files.private_folder(files.state_folder() / "oauth" / files.fingerprint(key)[:8])
        try:
            app = OAuthApp(
                "requisite-hub",
                store=FileOAuthStore(folder, encryption_key=key),
                server_settings={url: ServerSettings(**settings)},
            )
            self.auth: UserAuth = app.auth(url, user_id=user, account=options.get("client_id"))
        except (ValueError, OAuthError) as error:
            raise Unavailable(f"its oauth settings cannot work: {error}") from error
        self.challenge: Challenge | None = None
        """What the server last asked for, which a sign-in has to cover."""
        self._token, self._good_until = "", 0.0
        self._remembered: list[str] = []
        self._lock = asyncio.Lock()

    async def token(self, rejected: str | None = None) -> str:
        """Raises `SignInNeeded` or `Unavailable`."""
        async with self._lock:
            if self._token == rejected or time.time() >= self._good_until:
                try:
                    challenge = self.challenge if rejected is not None else None
                    self._token = await self.auth.get_access_token(rejected_token=rejected, challenge=challenge)
                    tokens = await self.auth.get_tokens()
                except AuthorizationRequiredError as error:
                    self._good_until = 0
                    raise SignInNeeded(f"it needs a sign-in. {self._advice}") from error
                except OAuthError as error:
                    raise Unavailable(f"signing in to it failed: {error}") from error
                redaction.remember(self._token)
                if self._token not in self._remembered:
                    self._remembered.append(self._token)
                    if len(self._remembered) > 3:
                        redaction.forget(self._remembered.pop(0))
                ends = tokens.expires_at if tokens and tokens.expires_at else float("inf")
                self._good_until = min(ends - _RECHECK, time.time() + 300)
            return self._token

    def is_challenge(self, status: int, header: str) -> bool:
        """Whether a response says that another token might do."""
        challenge = Challenge.from_response(httpx2.Response(status, headers={"www-authenticate": header}), self._url)
        self.challenge = challenge or self.challenge
        return challenge is not None
