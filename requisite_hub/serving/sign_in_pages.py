"""The pages through which a caller of an HTTP hub signs in to a server as themselves."""

import asyncio
import html
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from mcp.client.oauth import OAuthError
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from requisite_hub.errors import Unavailable
from requisite_hub.upstream.oauth import Account
from requisite_hub.upstream.sign_in import SECONDS, Show

_COOKIE = "requisite-hub-sign-in"
_HEADERS = {
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


@dataclass
class _Visit:
    account: Account
    server: str
    caller: str
    done: asyncio.Event = field(default_factory=asyncio.Event)
    state: str | None = None


def _page(text: str, status: int = 200, more: str = "") -> HTMLResponse:
    return HTMLResponse(
        f"<!doctype html><meta charset=utf-8><title>requisite-hub</title><p>{html.escape(text)}</p>{more}",
        status,
        _HEADERS,
    )


class SignInPages:
    """A link could be passed to a colleague, whose account would then serve whoever sent it. So the first page says
    whose sign-in it is, and a cookie holds the rest to the browser that has seen that page."""

    def __init__(self, base: Callable[[], str]) -> None:
        self._base = base
        self._visits: dict[str, _Visit] = {}

    async def sign_in(self, account: Account, server: str, caller: str, show: Show | None) -> None:
        ticket, base = secrets.token_urlsafe(24), self._base()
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
            response = await (self._finish if request.url.path.endswith("/callback") else self._start)(request)
        except OAuthError as error:
            response = _page(f"The sign-in failed: {error}", 400)
        await response(scope, receive, send)

    async def _start(self, request: Request) -> Response:
        ticket, browser = request.query_params.get("ticket", ""), request.cookies.get(_COOKIE)
        if (visit := self._visits.get(ticket)) is None:
            return _page("This link has expired. Make the call again for a new one.", 404)
        if browser and request.query_params.get("go") == browser:
            # A path for each issuer keeps one from passing off a code as another's.
            callback = f"{self._base()}/oauth/{{issuer_hash}}/callback"
            started = await visit.account.auth.start_authorization(
                visit.account.challenge, session_id=browser, redirect_uri=callback
            )
            visit.state = started.state
            return RedirectResponse(started.url, 303, _HEADERS)
        browser = browser or secrets.token_urlsafe(24)
        text = f"This lets '{visit.caller}' use {visit.server} as you. Go on only if you are {visit.caller}."
        page = _page(text, more=f'<p><a href="{html.escape(f"?ticket={ticket}&go={browser}")}">Sign in</a></p>')
        page.set_cookie(_COOKIE, browser, SECONDS, httponly=True, secure=self._base().startswith("https:"))
        return page

    async def _finish(self, request: Request) -> Response:
        state = request.query_params.get("state")
        visit = next((visit for visit in self._visits.values() if state and visit.state == state), None)
        if visit is None or _COOKIE not in request.cookies:
            return _page("This sign-in has expired, or began in another browser. Make the call again.", 400)
        callback = f"{self._base()}/oauth/{request.url.path.rpartition('/oauth/')[2]}?{request.url.query}"
        await visit.account.auth.finish_authorization(callback, session_id=request.cookies[_COOKIE])
        visit.done.set()
        return _page(f"You are signed in to {visit.server}. You can close this page.")
