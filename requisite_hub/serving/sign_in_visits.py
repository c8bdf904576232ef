"""Sign-ins that are under way. They are kept with the tokens, since a browser may reach any replica."""

from pathlib import Path

import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
import msgspec
from mcp.client.oauth import OAuthStore, StoreKey

from requisite_hub._runtime.codec import Json
from requisite_hub.upstream import token_store
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.oauth import Account
from requisite_hub.upstream.sign_in import SECONDS
from requisite_hub.upstream.sign_in_record import SignInRecord


class PendingSignIn(msgspec.Struct):
    ticket: str
    server: str
    caller: str
    user: str
    url: str
    options: Json
    ca_file: str | None
    challenge: dict[str, str] | None
    browser: str | None = None
    """The cookie of the browser that was sent to the hub's own issuer."""
    verifier: str | None = None
    """The secret of that check at the issuer."""


class Visits:
    """A visit is kept under its ticket, and again under the `state` of each place that its browser is sent to."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    @property
    def _store(self) -> OAuthStore:
        return token_store.of(self._environment.config, self._environment.secret(), is_personal=True)

    async def keep(self, key: str, visit: PendingSignIn) -> None:
        # It outlasts the wait for it, so that its going always means a sign-in.
        await self._store.compare_and_set(_stored(key), None, msgspec.json.encode(visit).decode(), SECONDS + 120)

    async def find(self, key: str) -> PendingSignIn | None:
        kept = await self._store.get(_stored(key))
        return msgspec.json.decode(kept, type=PendingSignIn) if kept else None

    async def end(self, key: str) -> None:
        store = self._store
        await store.compare_and_set(_stored(key), await store.get(_stored(key)), None, None)

    def account_of(self, visit: PendingSignIn) -> Account:
        environment = self._environment
        record = SignInRecord(visit.user, visit.url, visit.options.get("client_id"))
        ca_file = Path(visit.ca_file) if visit.ca_file else None
        return Account(record, visit.options, environment.config, environment.secret(), ca_file=ca_file, advice="")


def _stored(key: str) -> StoreKey:
    return StoreKey(kind="visit", id=key)
