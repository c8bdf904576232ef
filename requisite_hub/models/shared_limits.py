"""`RateLimiter`'s booking in Redis or Postgres: one atomic step, by the store's own clock."""

import secrets
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub.errors import LimitError
from requisite_hub.store.database import Database, Schema, statements
from requisite_hub.store.errors import StoreOutage, waiting_if_durable
from requisite_hub.store.health import shared_store

if TYPE_CHECKING:
    from sqlalchemy import Connection

_SCRIPT = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local limit, window, longest = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now)
local blocking = redis.call('ZRANGE', KEYS[1], -limit, -limit, 'WITHSCORES')[2]
local wait = blocking and blocking - now or 0
if wait > longest then return false end
redis.call('ZADD', KEYS[1], now + wait + window, ARGV[4])
redis.call('EXPIREAT', KEYS[1], math.ceil(redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]))
return tostring(wait)
"""
# Unlogged: a crash of the database forgets a minute's count and nothing else.
_CREATE = statements(
    "CREATE UNLOGGED TABLE IF NOT EXISTS requisite_hub_rate_limits (key text NOT NULL, ends float8 NOT NULL)",
    "CREATE INDEX IF NOT EXISTS requisite_hub_rate_limits_key ON requisite_hub_rate_limits (key, ends)",
)
_SCHEMA = Schema("rate limits", [_CREATE])
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('requisite_hub_rate_limits'), hashtext(%(key)s))"
_BOOK = """
WITH clock AS (SELECT extract(epoch FROM clock_timestamp())::float8 AS now),
expired AS (DELETE FROM requisite_hub_rate_limits USING clock WHERE key = %(key)s AND ends <= now),
turn AS (
    SELECT now, greatest(0, (
        SELECT ends FROM requisite_hub_rate_limits WHERE key = %(key)s ORDER BY ends DESC OFFSET %(limit)s - 1 LIMIT 1
    ) - now) AS wait FROM clock
),
booked AS (
    INSERT INTO requisite_hub_rate_limits SELECT %(key)s, now + wait + %(window)s FROM turn WHERE wait <= %(longest)s
)
SELECT wait FROM turn WHERE wait <= %(longest)s
"""


class LimitOutage(LimitError, StoreOutage):
    """The count cannot be reached. A limit that cannot be counted refuses, though none was exceeded."""


async def book(url: str, key: str, limit: int, window: float, longest: float) -> float | None:
    """Books the next free moment and returns the wait for it, or None if that is longer than `longest`."""
    store = shared_store(url, portal.loop())
    values = {"key": key, "limit": limit, "window": window, "longest": longest}

    def book_in_postgres(connection: "Connection") -> float | None:
        # The lock is a statement of its own, so that the next one sees all that was booked before.
        connection.exec_driver_sql(_LOCK, values)
        return connection.exec_driver_sql(_BOOK, values).scalar()

    async def book_once() -> float | None:
        if isinstance(store, Database):
            return await store.run(_SCHEMA, book_in_postgres)
        async with store.client() as client:
            script = client.register_script(_SCRIPT)
            wait = await script([f"requisite-hub:rate:{key}"], [limit, window, longest, secrets.token_hex(8)])
        return None if wait is None else float(wait)

    try:
        return await waiting_if_durable(book_once)
    except StoreOutage as error:
        raise LimitOutage(f"The rate limit cannot be counted. {error}") from error
