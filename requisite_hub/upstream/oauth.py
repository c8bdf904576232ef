"""One user's OAuth tokens for one remote server. The SDK's client gets, refreshes and stores them."""

import asyncio
import contextlib
import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import httpx2
import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    Discovery,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    RegisteredClient,
    ServerSettings,
    StepContext,
    UserAuth,
    client_credentials,
)

from requisite_hub._runtime import redaction
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.seal import Seal
from requisite_hub.config.loading import Config
from requisite_hub.errors import Unavailable
from requisite_hub.upstream import oauth_advice, token_store
from requisite_hub.upstream.network import network_client
from requisite_hub.upstream.sign_in_record import SignInRecord, folder_of
from requisite_hub.upstream.transport import SignInNeeded

CLIENT_NAME = "requisite-hub"
_RECHECK = 30
"""Seconds before its end at which a token is handed back to the SDK, which decides when to refresh it."""


class Account:
    """One user's standing with one server."""

    def __init__(
        self, record: SignInRecord, options: Json, config: Config, secret: str, *, ca_file: Path | None, advice: str
    ) -> None:
        """`options` are the server's `oauth` keys. Raises `Unavailable`."""
        self.record = record
        self.options = options
        self._seal = Seal(lambda: secret)
        self.ca_file = ca_file
        self._advice = advice
        try:
            self.settings = _settings(options)
            app = OAuthApp(
                CLIENT_NAME,
                store=token_store.of(config, secret, is_personal=bool(options.get("per_caller"))),
                client_metadata_url=options.get("client_metadata_url"),
                server_settings={record.url: self.settings},
                steps=FreshSteps(),
                http_client_factory=self.http_client,
            )
            self.auth: UserAuth = app.auth(record.url, user_id=record.user, account=record.client_id)
        except (ValueError, OAuthError) as error:
            raise Unavailable(f"its oauth settings cannot work: {self.explain(error)}") from error
        self._last_challenge: Challenge | None = None
        self._token = ""
        self._good_until = 0.0
        self._remembered: list[str] = []
        self._lock = asyncio.Lock()

    explain = staticmethod(oauth_advice.explain)

    def http_client(self) -> httpx2.AsyncClient:
        """Returns a client for the issuer, on the same network as the server."""
        return network_client(self.ca_file)

    @property
    def challenge(self) -> Challenge | None:
        """What a sign-in has to cover: what the server last asked for, and every scope that a call has lacked."""
        last = self._last_challenge
        if not (wanted := self.record.wanted_scopes()):
            return last
        scopes = " ".join(dict.fromkeys([*(last.scopes if last else ()), *wanted]))
        params = {**(last.params if last else {}), "error": "insufficient_scope", "scope": scopes}
        return Challenge(server_url=self.record.url, params=params)

    def is_challenge(self, status: int, header: str) -> bool:
        """Returns whether a response says that another token might do."""
        if "invalid_token" in header:  # Some gateways say that with 403.
            status = 401
        response = httpx2.Response(status, headers={"www-authenticate": header.encode(errors="replace").decode()})
        challenge = Challenge.from_response(response, self.record.url)
        if challenge is None:
            return False
        self._last_challenge = challenge
        if challenge.insufficient_scope and not self.settings.grant:
            self.record.want_scopes(challenge.scopes)  # `login` runs in another process.
        return True

    async def token(self, rejected: str | None = None) -> str:
        """Raises `SignInNeeded` or `Unavailable`."""
        async with self._lock:
            if self._token == rejected or time.time() >= self._good_until:
                await self._renew(rejected)
            return self._token

    async def _renew(self, rejected: str | None) -> None:
        try:
            challenge = None if rejected is None else self._last_challenge
            self._token = await self.auth.get_access_token(rejected_token=rejected, challenge=challenge)
            tokens = await self.auth.get_tokens()
        except OAuthError as error:
            self._good_until = 0
            if isinstance(error, AuthorizationRequiredError) or error.reason == "too_many_authorizations":
                raise self.sign_in_needed() from error
            failure = Unavailable(f"signing in to it failed: {self.explain(error)}")
            failure.status = 401  # The server and its session are well.
            raise failure from error
        redaction.remember(self._token)
        if self._token not in self._remembered:
            self._remembered.append(self._token)
            if len(self._remembered) > 3:
                redaction.forget(self._remembered.pop(0))
        ends = tokens.expires_at if tokens and tokens.expires_at else float("inf")
        self._good_until = min(ends - _RECHECK, time.time() + 300)

    def sign_in_needed(self) -> Unavailable:
        last = self._last_challenge
        lacking = f" with the scope {' '.join(last.scopes)[:200]}" if last and last.insufficient_scope else ""
        if self.settings.grant:
            failure = Unavailable(
                f"it refuses the issuer's tokens, and wants one{lacking}. Check the keys under oauth."
            )
            failure.status = 401
            return failure
        return SignInNeeded(f"it needs a sign-in{lacking.rstrip()}. {self._advice}")

    async def has_tokens(self) -> bool:
        try:
            return await self.auth.get_tokens() is not None
        except OAuthError:
            return False

    def forget_token(self) -> None:
        self._good_until = 0

    def forget_wanted_scopes(self) -> None:
        self.record.forget_wanted_scopes()
        if self._last_challenge and self._last_challenge.insufficient_scope:
            self._last_challenge = None

    def note_sign_in(self) -> None:
        """Tells running hubs, which then send the token even to a server that would answer without it."""
        self.forget_token()
        place = {"url": self.record.url, "client_id": self.record.client_id}
        self.record.note_sign_in(self._seal.close(place, "sign-in"))

    async def sign_out(self) -> bool | None:
        """Deletes the tokens. Returns whether the issuer has revoked them too, or None if there were none."""
        try:
            had_tokens = await self.auth.get_tokens() is not None
            is_revoked = await self.auth.delete_tokens()
        except OAuthError as error:
            raise Unavailable(f"The sign-in could not be deleted: {self.explain(error)}") from error
        self.record.delete()
        self.forget_token()
        return is_revoked if had_tokens else None


async def erase(user: str, accounts: list[Account], config: Config, secret: str) -> None:
    """Signs a caller out of these accounts, and of those with servers that have since left the config."""
    for account in accounts:
        await account.sign_out()
    seal = Seal(lambda: secret)
    for path in folder_of(user).glob("*.signed-in"):
        if place := seal.open(path.read_text("utf-8", "replace"), "sign-in"):
            record = SignInRecord(user, place["url"], place["client_id"])
            await Account(record, {"per_caller": True}, config, secret, ca_file=None, advice="").sign_out()
    await token_store.erase(config, user)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder_of(user))


def _settings(options: Json) -> ServerSettings:
    client = None
    if options.get("client_id"):
        client = RegisteredClient(
            issuer=options["issuer"], client_id=options["client_id"], client_secret=options.get("client_secret")
        )
    is_machine = options.get("grant") == "client_credentials"
    no_resource: dict[str, None] = {"resource": None} if options.get("resource") is False else {}
    return ServerSettings(
        client=client,
        issuer=options.get("issuer"),
        resource=options.get("resource") or None,
        grant=client_credentials if is_machine else None,
        scopes=options.get("scopes") or (() if is_machine else None),
        redirect_uri=options.get("redirect_uri"),
        # Whoever names a client or an address for it has registered one address, and trusts this server's issuer.
        allow_fixed_redirect_uri=any(map(options.get, ("client_id", "client_metadata_url", "redirect_uri"))),
        authorization_params={**options.get("authorization_params", {}), **no_resource},
        token_params=no_resource,
        assume_pkce_support=bool(options.get("assume_pkce_support")),
        skip_issuer_metadata_validation=bool(options.get("skip_issuer_metadata_validation")),
        allow_insecure_http=bool(options.get("allow_insecure_http")),
    )


class FreshSteps(OAuthSteps):
    async def get_client(self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str], /) -> RegisteredClient:
        """Registers anew at each sign-in. An issuer that has forgotten a client says so only in the browser."""
        return await super().get_client(replace(ctx, reusable_client=None), discovery, scopes)
