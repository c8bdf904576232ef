"""The pages through which a caller of an HTTP hub signs in to a server as themselves."""

import asyncio
import contextlib
import html
import secrets
from collections.abc import Callable
from time import monotonic
from typing import TYPE_CHECKING
from urllib.parse import parse_qs

import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.client.oauth import Challenge, OAuthError
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from requisite_hub._runtime.bodies import read_at_most
from requisite_hub.errors import Unavailable
from requisite_hub.serving.dashboard.style import framed
from requisite_hub.serving.gate import Gate, TurnedAway
from requisite_hub.serving.sign_in_visits import PendingSignIn, Visits
from requisite_hub.store.errors import StoreError
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.oauth import Account
from requisite_hub.upstream.sign_in import SECONDS, Show

if TYPE_CHECKING:
    from requisite_hub.serving.issuer_sign_in import IssuerSignIn
    from requisite_hub.serving.oidc import Oidc

_COOKIE = "requisite-hub-sign-in"
_LONGEST_FORM = 65536
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_TOKEN_FORM = """<form method=post><label>Your token for this hub
<input type=password name=token required autocomplete=off></label><button class=primary>Go on</button></form>"""


def _page(text: str, status: int = 200, more: str = "") -> HTMLResponse:
    return HTMLResponse(framed("Sign in", f"<p>{html.escape(text)}</p>{more}"), status, _HEADERS)


class SignInPages:
    """A link could be passed to a colleague, whose account would then serve whoever sent it.

    So the browser must first show the hub that it is the caller's, and a cookie holds the rest to that browser.
    """

    def __init__(
        self, base: Callable[[], str], gate: Gate, environment: Environment, oidc: "Callable[[], Oidc | None]"
    ) -> None:
        self._base = base
        self._gate = gate
        self._oidc = oidc
        self._visits = Visits(environment)

    async def sign_in(self, account: Account, server: str, caller: str, show: Show | None) -> None:
        base = self._base()
        visit = PendingSignIn(
            ticket=secrets.token_urlsafe(24),
            server=server,
            caller=caller,
            user=account.record.user,
            url=account.record.url,
            options=account.options,
            ca_file=str(account.ca_file) if account.ca_file else None,
            challenge=account.challenge.params if account.challenge else None,
        )
        try:
            await self._visits.keep(visit.ticket, visit)
        except StoreError as error:
            raise Unavailable("it needs a sign-in, and the hub's store is away. Try again.") from error
        if show:
            await show(f"{base}/oauth/start?ticket={visit.ticket}")
        started = monotonic()
        while (waited := monotonic() - started) < SECONDS:
            await asyncio.sleep(max(waited / 20, 0.2))  # Most of those who take long never come.
            with contextlib.suppress(StoreError):
                if await self._visits.find(visit.ticket) is None:
                    return
        raise Unavailable(f"nobody signed in to it within {SECONDS // 60} minutes.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            if request.url.path.endswith("/callback"):
                response = await self._finish(request)
            elif request.url.path.endswith("/identified"):
                response = await self._back_from_issuer(request)
            else:
                response = await self._start(request)
        except TurnedAway as error:
            response = _page(str(error), error.status)
        except StoreError:
            response = _page("The hub's store is away. Try again in a moment.", 503)
        await response(scope, receive, send)

    async def _start(self, request: Request) -> Response:
        ticket = request.query_params.get("ticket", "")
        visit = await self._visits.find(ticket)
        if visit is None or visit.ticket != ticket:
            return _page("This link has expired. Make the call again for a new one.", 404)
        browser = request.cookies.get(_COOKIE) or secrets.token_urlsafe(24)
        if request.method == "POST":
            await self._require_caller(visit, request, await _posted_token(request))
            response = await self._to_server(visit, browser)
        else:
            response = await self._first_page(visit, request, browser)
        response.set_cookie(_COOKIE, browser, SECONDS, httponly=True, secure=self._base().startswith("https:"))
        return response

    async def _first_page(self, visit: PendingSignIn, request: Request, browser: str) -> Response:
        text = f"This lets '{visit.caller}' use {visit.server} as you. Go on only if you are {visit.caller}."
        try:
            await self._require_caller(visit, request, None)
        except TurnedAway as error:
            if error.status != 401 or not any(name == b"www-authenticate" for name, _ in error.headers):
                raise
        else:
            if request.query_params.get("go") == browser:
                return await self._to_server(visit, browser)
            onward = f"?ticket={visit.ticket}&go={browser}"
            return _page(text, more=f'<p><a href="{html.escape(onward)}">Sign in</a></p>')
        more = _TOKEN_FORM
        visit.browser = browser
        visit.verifier = secrets.token_urlsafe(48)
        if check := self._check_at_issuer(visit):
            state = secrets.token_urlsafe(24)
            await self._visits.keep(state, visit)
            more = f'<p><a href="{html.escape(await check.address(state))}">Go on with your account</a></p>{more}'
        return _page(text, more=more)

    def _check_at_issuer(self, visit: PendingSignIn) -> "IssuerSignIn | None":
        if not ((oidc := self._oidc()) and oidc.settings.client_id and visit.verifier):
            return None
        from requisite_hub.serving.issuer_sign_in import IssuerSignIn

        return IssuerSignIn(oidc, f"{self._base()}/oauth/identified", f"{self._base()}/mcp", visit.verifier)

    async def _back_from_issuer(self, request: Request) -> Response:
        visit = await self._visits.find(request.query_params.get("state", ""))
        browser = request.cookies.get(_COOKIE, "")
        if visit is None or visit.browser != browser or not (check := self._check_at_issuer(visit)):
            return _expired()
        await self._require_caller(visit, request, await check.token(request.query_params.get("code", "")))
        return await self._to_server(visit, browser)

    async def _require_caller(self, visit: PendingSignIn, request: Request, token: str | None) -> None:
        headers = dict(request.headers)
        if token:
            headers["authorization"] = f"Bearer {token}"
        if (await self._gate.admit(request.scope, headers)).id != visit.caller:
            raise TurnedAway(
                403, f"This link was made for '{visit.caller}', and you are someone else. Make the call yourself."
            )

    async def _to_server(self, visit: PendingSignIn, browser: str) -> Response:
        # A path for each issuer keeps one from passing off a code as another's.
        callback = f"{self._base()}/oauth/{{issuer_hash}}/callback"
        account = self._visits.account_of(visit)
        challenge = None if visit.challenge is None else Challenge(server_url=visit.url, params=visit.challenge)
        try:
            started = await account.auth.start_authorization(challenge, session_id=browser, redirect_uri=callback)
        except OAuthError as error:
            return _failed(error)
        await self._visits.keep(started.state, visit)
        return RedirectResponse(started.url, 303, _HEADERS)

    async def _finish(self, request: Request) -> Response:
        visit = await self._visits.find(request.query_params.get("state", ""))
        if visit is None or _COOKIE not in request.cookies:
            return _expired()
        callback = f"{self._base()}/oauth/{request.url.path.rpartition('/oauth/')[2]}?{request.url.query}"
        account = self._visits.account_of(visit)
        try:
            await account.auth.finish_authorization(callback, session_id=request.cookies[_COOKIE])
        except OAuthError as error:
            return _failed(error)
        account.note_sign_in()
        await self._visits.end(visit.ticket)
        return _page(f"You are signed in to {visit.server}. You can close this page.")


def _expired() -> Response:
    return _page("This sign-in has expired, or began in another browser. Make the call again.", 400)


def _failed(error: OAuthError) -> Response:
    return _page(f"The sign-in failed: {Account.explain(error)}", 400)


async def _posted_token(request: Request) -> str:
    body = await read_at_most(_LONGEST_FORM, request.stream())
    if body is None:
        raise TurnedAway(413, "That is too long to be a token.")
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
