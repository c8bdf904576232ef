"""Signs in with a code that the user types on another device (RFC 8628). The SDK has the steps around it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import Any
from urllib.parse import quote_plus, urlsplit

import httpx2
import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.client.oauth import Discovery, OAuthError, RegisteredClient, StepContext, Tokens

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import Unavailable
from requisite_hub.upstream.oauth import CLIENT_NAME, Account, FreshSteps

_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_REGISTRATION: Json = {"grant_types": [_GRANT, "refresh_token"], "response_types": [], "redirect_uris": []}
_USUAL_INTERVAL = 5


async def sign_in_by_code(account: Account, say: Callable[[str], None]) -> bool:
    """Returns False, having asked nothing of the user, if the issuer has no such flow for this client."""
    steps = FreshSteps()
    context = StepContext(
        server_url=account.auth.server_url,
        user_id=account.auth.user_id,
        # The SDK wants a redirect URI before it registers any client. This one is not sent.
        settings=replace(
            account.settings, registration_params=_REGISTRATION, redirect_uri="http://127.0.0.1/{issuer_hash}"
        ),
        client_name=CLIENT_NAME,
        http_client_factory=account.http_client,
        challenge=account.challenge,
        tokens=await account.auth.get_tokens(),
    )
    discovery = await steps.discover(context)
    endpoint = _endpoint(discovery)
    if endpoint is None:
        return False
    scopes = await steps.select_scopes(context, discovery)
    try:
        client = await steps.get_client(context, discovery, scopes)
        grant = await _begin(account, endpoint, discovery, client, scopes)
    except (OAuthError, httpx2.HTTPError, ValueError):
        return False
    say(f"On any device, open {grant['verification_uri']} and enter the code {grant['user_code']}")

    async def ask() -> Tokens:
        asked = {"grant_type": _GRANT, "device_code": grant["device_code"], "scope": None}
        return await steps.request_tokens(context, discovery, client, scopes, **asked)

    interval = max(float(grant.get("interval", _USUAL_INTERVAL)), 1)
    ends = monotonic() + float(grant.get("expires_in", 600))
    while monotonic() < ends:
        await asyncio.sleep(interval)
        try:
            return await account.auth.set_tokens(await ask())
        except OAuthError as error:
            if error.error_code == "slow_down" or error.reason in ("timeout", "network_error"):
                interval += _USUAL_INTERVAL
            elif error.error_code != "authorization_pending":
                raise
    raise Unavailable("The code was not entered in time. Run the command again.")


def _endpoint(discovery: Discovery) -> str | None:
    """The client's secret goes there, so it has to be where the token endpoint is."""
    issuer = discovery.authorization_server
    endpoint = issuer.model_dump().get("device_authorization_endpoint")
    if isinstance(endpoint, str) and urlsplit(endpoint)[:2] == urlsplit(issuer.token_endpoint)[:2]:
        return endpoint
    return None


async def _begin(
    account: Account, endpoint: str, discovery: Discovery, client: RegisteredClient, scopes: list[str]
) -> Json:
    form = {
        "client_id": client.client_id,
        "scope": " ".join(scopes),
        "resource": discovery.resource,
        **account.settings.authorization_params,
    }
    credentials: dict[str, Any] = {}
    if client.client_secret and client.token_endpoint_auth_method == "client_secret_post":
        form["client_secret"] = client.client_secret
    elif client.client_secret:
        credentials["auth"] = quote_plus(client.client_id), quote_plus(client.client_secret)
    async with account.http_client() as http:
        data = {key: value for key, value in form.items() if value}
        response = await http.post(endpoint, data=data, timeout=30, **credentials)
    grant: Json = response.raise_for_status().json()
    grant.setdefault("verification_uri", grant.get("verification_url"))  # Google's word for it.
    if not all(grant.get(key) for key in ("device_code", "user_code", "verification_uri")):
        raise ValueError("The issuer's answer has no code.")
    return grant
