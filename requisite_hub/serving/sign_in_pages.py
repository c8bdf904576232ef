"""The pages through which a caller of an HTTP hub signs in to a server as themselves."""

import asyncio
import html
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import parse_qs

import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.client.oauth import OAuthError
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from requisite_hub._runtime.bodies import read_at_most
from requisite_hub.errors import Unavailable
from requisite_hub.serving.dashboard.style import framed
from requisite_hub.serving.gate import Gate, TurnedAway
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


@dataclass
class _Visit:
    account: Account
    server: str
    caller: str
    done: asyncio.Event = field(default_factory=asyncio.Event)
    browser: str | None = None
    """The cookie of the browser at which the caller has shown who they are."""
    state: str | None = None
    at_issuer: "tuple[IssuerSignIn, str] | None" = None
    """The check at the hub's own issuer, and the cookie of the browser that was sent there."""


def _page(text: str, status: int = 200, more: str = "") -> HTMLResponse:
    return HTMLResponse(framed("Sign in", f"<p>{html.escape(text)}</p>{more}"), status, _HEADERS)


class SignInPages:
    """A link could be passed to a colleague, whose account would then serve whoever sent it.

    So the browser must first show the hub that it is the caller's, and a cookie holds the rest to that browser.
    """

    def __init__(self, base: Callable[[], str], gate: Gate, oidc: "Callable[[], Oidc | None]") -> None:
        self._base = base
        self._gate = gate
        self._oidc = oidc
        self._visits: dict[str, _Visit] = {}

    async def sign_in(self, account: Account, server: str, caller: str, show: Show | None) -> None:
        base = self._base()
        ticket = secrets.token_urlsafe(24)
        self._visits[ticket] = visit = _Visit(account, server, caller)
        try:
            if show:
                await show(f"{base}/oauth/start?ticket={ticket}")
            await asyncio.wait_for(visit.done.wait(), SECONDS)
        except TimeoutError:
            raise Unavailable(f"nobody signed in to it within {SECONDS // 60} minutes.") from None
        finally:
            del self._visits[ticket]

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
        await response(scope, receive, send)

    async def _start(self, request: Request) -> Response:
        ticket = request.query_params.get("ticket", "")
        visit = self._visits.get(ticket)
        if visit is None:
            return _page("This link has expired. Make the call again for a new one.", 404)
        browser = request.cookies.get(_COOKIE) or secrets.token_urlsafe(24)
        if request.method == "POST":
            await self._require_caller(visit, request, await _posted_token(request))
            response = await self._to_server(visit, browser)
        elif browser == request.query_params.get("go") == visit.browser:
            response = await self._to_server(visit, browser)
        else:
            response = await self._first_page(visit, request, ticket, browser)
        response.set_cookie(_COOKIE, browser, SECONDS, httponly=True, secure=self._base().startswith("https:"))
        return response

    async def _first_page(self, visit: _Visit, request: Request, ticket: str, browser: str) -> Response:
        text = f"This lets '{visit.caller}' use {visit.server} as you. Go on only if you are {visit.caller}."
        try:
            await self._require_caller(visit, request, None)
        except TurnedAway as error:
            if error.status != 401 or not any(name == b"www-authenticate" for name, _ in error.headers):
                raise
        else:
            visit.browser = browser
            onward = f"?ticket={ticket}&go={browser}"
            return _page(text, more=f'<p><a href="{html.escape(onward)}">Sign in</a></p>')
        more = _TOKEN_FORM
        if (oidc := self._oidc()) and oidc.settings.client_id:
            from requisite_hub.serving.issuer_sign_in import IssuerSignIn

            check = IssuerSignIn(oidc, f"{self._base()}/oauth/identified", f"{self._base()}/mcp")
            visit.at_issuer = check, browser
            more = f'<p><a href="{html.escape(await check.address())}">Go on with your account</a></p>{more}'
        return _page(text, more=more)

    async def _back_from_issuer(self, request: Request) -> Response:
        state = request.query_params.get("state")
        browser = request.cookies.get(_COOKIE, "")
        for visit in self._visits.values():
            if visit.at_issuer and (visit.at_issuer[0].state, visit.at_issuer[1]) == (state, browser):
                token = await visit.at_issuer[0].token(request.query_params.get("code", ""))
                await self._require_caller(visit, request, token)
                return await self._to_server(visit, browser)
        return _expired()

    async def _require_caller(self, visit: _Visit, request: Request, token: str | None) -> None:
        headers = dict(request.headers)
        if token:
            headers["authorization"] = f"Bearer {token}"
        if (await self._gate.admit(request.scope, headers)).id != visit.caller:
            raise TurnedAway(
                403, f"This link was made for '{visit.caller}', and you are someone else. Make the call yourself."
            )

    async def _to_server(self, visit: _Visit, browser: str) -> Response:
        # A path for each issuer keeps one from passing off a code as another's.
        callback = f"{self._base()}/oauth/{{issuer_hash}}/callback"
        try:
            started = await visit.account.auth.start_authorization(
                visit.account.challenge, session_id=browser, redirect_uri=callback
            )
        except OAuthError as error:
            return _failed(visit, error)
        visit.state = started.state
        return RedirectResponse(started.url, 303, _HEADERS)

    async def _finish(self, request: Request) -> Response:
        state = request.query_params.get("state")
        visit = next((visit for visit in self._visits.values() if state and visit.state == state), None)
        if visit is None or _COOKIE not in request.cookies:
            return _expired()
        callback = f"{self._base()}/oauth/{request.url.path.rpartition('/oauth/')[2]}?{request.url.query}"
        try:
            await visit.account.auth.finish_authorization(callback, session_id=request.cookies[_COOKIE])
        except OAuthError as error:
            return _failed(visit, error)
        visit.done.set()
        return _page(f"You are signed in to {visit.server}. You can close this page.")


def _expired() -> Response:
    return _page("This sign-in has expired, or began in another browser. Make the call again.", 400)


def _failed(visit: _Visit, error: OAuthError) -> Response:
    return _page(f"The sign-in failed: {visit.account.explain(error)}", 400)


async def _posted_token(request: Request) -> str:
    body = await read_at_most(_LONGEST_FORM, request.stream())
    if body is None:
        raise TurnedAway(413, "That is too long to be a token.")
    return parse_qs(body.decode(errors="replace")).get("token", [""])[0].strip()
