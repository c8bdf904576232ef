"""Where OAuth tokens are kept: an encrypted file, and for callers' own sign-ins on replicas, the Postgres store."""

import time
from typing import TYPE_CHECKING

import mcp  # noqa: F401 - before its submodules: see wire/sdk.py
from mcp.client.oauth import FileOAuthStore, OAuthStore, StoreKey

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.seal import Seal
from requisite_hub.config.loading import Config
from requisite_hub.store.database import Database, Schema, statements
from requisite_hub.store.health import shared_store

if TYPE_CHECKING:
    from sqlalchemy import Connection

_SCHEMA = Schema(
    "sign_ins", [statements("CREATE TABLE hub_sign_ins (key TEXT PRIMARY KEY, sealed TEXT NOT NULL, ends FLOAT)")]
)
_SELECT = "SELECT sealed FROM hub_sign_ins WHERE key = %(key)s AND (ends IS NULL OR ends > %(now)s)"


def of(config: Config, secret: str, *, is_personal: bool) -> OAuthStore:
    """Either store lets hubs in several processes refresh a token once between them."""
    key = files.fingerprint("oauth", secret) + files.fingerprint(secret, "oauth")
    folder = files.private_folder(files.state_folder() / "oauth" / files.fingerprint(key)[:8])
    local = FileOAuthStore(folder, encryption_key=key)
    if is_personal and (database := _postgres(config)):
        return _SharedStore(database, Seal(lambda: secret), local)
    return local


async def erase(config: Config, user: str) -> None:
    """Deletes whatever any replica has kept in the store for a user."""
    if database := _postgres(config):
        delete = "DELETE FROM hub_sign_ins WHERE starts_with(key, :prefix)"
        await database.execute(_SCHEMA, delete, prefix=StoreKey.user_prefix(user))


def _postgres(config: Config) -> Database | None:
    url = config.postgres_url()
    if url is None:
        return None
    store = shared_store(url, portal.loop())
    return store if isinstance(store, Database) else None


class _SharedStore:
    def __init__(self, database: Database, seal: Seal, local: FileOAuthStore) -> None:
        self._database = database
        self._seal = seal
        self._local = local

    async def get(self, key: StoreKey, /) -> str | None:
        value = await self._database.run(_SCHEMA, lambda connection: self._select(connection, str(key)))
        if value is None and key.kind == "tokens" and (kept_here := await self._local.get(key)):
            # It was saved before the hub had a store. Moving it leaves no second copy of a refresh token.
            await self.compare_and_set(key, None, kept_here, None)
            await self._local.compare_and_set(key, kept_here, None, None)
            return await self.get(key)
        return value

    def _select(self, connection: "Connection", key: str) -> str | None:
        sealed = connection.exec_driver_sql(_SELECT, {"key": key, "now": time.time()}).scalar()
        opened = sealed and self._seal.open(sealed, "sign-in", key)
        return str(opened["value"]) if opened else None

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        row = {"key": str(key), "now": time.time(), "ends": None if ttl is None else time.time() + ttl}

        def swap(connection: "Connection") -> bool:
            run = connection.exec_driver_sql
            run("SELECT pg_advisory_xact_lock(hashtext(%(key)s))", row)
            if self._select(connection, str(key)) != expected:
                return False
            run("DELETE FROM hub_sign_ins WHERE key = %(key)s OR ends < %(now)s", row)
            if value is not None:
                sealed = self._seal.close({"value": value}, "sign-in", str(key))
                run("INSERT INTO hub_sign_ins VALUES (%(key)s, %(sealed)s, %(ends)s)", {**row, "sealed": sealed})
            return True

        return await self._database.run(_SCHEMA, swap)
