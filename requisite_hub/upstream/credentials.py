"""Puts a server's OAuth token on each request. A caller's token for the hub never gets this far."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from requisite_hub.upstream.transport import SignInNeeded

if TYPE_CHECKING:
    from aiohttp import ClientResponse
    from yarl import URL

    from requisite_hub.upstream.http import Headers, Send
    from requisite_hub.upstream.oauth import Account


class Credentials:
    """Nothing of OAuth is loaded until the server asks for it."""

    def __init__(self, make_account: Callable[[], "Account"]) -> None:
        self._make_account, self._wanted = make_account, False

    @cached_property
    def account(self) -> "Account":
        return self._make_account()

    def authorize(self, send: "Send") -> "Send":
        async def authorized(method: str, url: "URL", headers: "Headers", body: bytes | None) -> "ClientResponse":
            token = await self._token_if_any()
            response = await send(method, url, _with(token, headers), body)
            if response.status not in (401, 403):
                return response
            if not self.account.is_challenge(response.status, response.headers.get("www-authenticate", "")):
                return response
            # The server turned the request away unread, so one more try with a fresh token is safe.
            response.release()
            self._wanted = True
            return await send(method, url, _with(await self.account.token(rejected=token), headers), body)

        return authorized

    def expect_sign_in(self) -> None:
        self._wanted = True

    async def _token_if_any(self) -> str:
        """Some servers answer part of the protocol to anyone."""
        try:
            return await self.account.token() if self._wanted else ""
        except SignInNeeded:
            return ""


def _with(token: str, headers: "Headers") -> "Headers":
    return {**headers, "authorization": f"Bearer {token}"} if token else headers
