"""Puts a server's OAuth token on each request. A caller's token for the hub never gets this far."""

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub.upstream.sign_in_record import SignInRecord
from requisite_hub.upstream.transport import SignInNeeded

if TYPE_CHECKING:
    from aiohttp import ClientResponse
    from yarl import URL

    from requisite_hub.upstream.http_client import Body, Headers, Send
    from requisite_hub.upstream.oauth import Account

_TRIES = 3
"""With no token, with the saved one, and with one that has been refreshed."""


class Credentials:
    """Nothing of OAuth is loaded until the server asks for it, or somebody has signed in."""

    def __init__(
        self,
        make_account: Callable[[], "Account"],
        record: SignInRecord,
        changed: Callable[[], None],
        *,
        is_wanted: bool,
    ) -> None:
        """`changed` is told when somebody has signed in or out, in whichever process."""
        self._make_account = make_account
        self._record = record
        self._changed = changed
        self._stamp = record.stamp()
        self._is_wanted = is_wanted or self._stamp is not None
        self._account: Account | None = None
        self._refusal: str | None = None

    @property
    def refusal(self) -> str | None:
        """Why the last request wanted a sign-in, unless somebody has signed in since."""
        return self._refusal if self._refusal and self._record.stamp() == self._stamp else None

    @property
    def account(self) -> "Account":
        if self._account is None:
            self._account = self._make_account()
        return self._account

    async def _loaded(self) -> "Account":
        """Importing the SDK takes most of a second, which the loop cannot spare."""
        if self._account is None:
            await portal.in_thread(importlib.import_module, "requisite_hub.upstream.oauth")
        return self.account

    def authorize(self, send: "Send") -> "Send":
        async def authorized(method: str, url: "URL", headers: "Headers", body: "Body | None") -> "ClientResponse":
            token = await self._token_if_any()
            try:
                for tries in range(1, _TRIES + 1):
                    response = await send(method, url, _with(token, headers), body)
                    if response.status not in (401, 403):
                        self._refusal = None
                        return response
                    challenge = ", ".join(response.headers.getall("www-authenticate", ()))
                    if not (await self._loaded()).is_challenge(response.status, challenge):
                        return response
                    # The server turned the request away unread, so another try with another token is safe.
                    response.release()
                    self._is_wanted = True
                    if tries < _TRIES:
                        token = await self.account.token(rejected=token)
                raise self.account.sign_in_needed()
            except SignInNeeded as error:
                self._refusal = str(error)
                raise

        return authorized

    async def _token_if_any(self) -> str:
        """Some servers answer anyone, and show more to those who have signed in."""
        if (stamp := self._record.stamp()) != self._stamp:
            self._stamp = stamp
            self._is_wanted = True
            if self._account:
                self._account.forget_token()
            self._changed()
        if not self._is_wanted:
            return ""
        account = await self._loaded()
        try:
            return await account.token()
        except SignInNeeded:
            return ""


def _with(token: str, headers: "Headers") -> "Headers":
    return {**headers, "authorization": f"Bearer {token}"} if token else headers
