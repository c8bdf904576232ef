"""`RateLimiter`'s booking in Redis or Postgres: one atomic step, by the store's own clock."""

import asyncio
import functools
import re
import secrets
from importlib import import_module
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import ConfigError, LimitError, describe, needing_extra

TIMEOUT = 10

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
_TABLE = """
SELECT pg_advisory_xact_lock(hashtext('requisite_hub_rate_limits'));
CREATE UNLOGGED TABLE IF NOT EXISTS requisite_hub_rate_limits (key text NOT NULL, ends float8 NOT NULL);
CREATE INDEX IF NOT EXISTS requisite_hub_rate_limits_key ON requisite_hub_rate_limits (key, ends)
"""
# The lock is a statement of its own, so that the next one sees all that was booked before.
_BOOK = """
SELECT pg_advisory_xact_lock(hashtext('requisite_hub_rate_limits'), hashtext(%(key)s));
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


class _Redis:
    def __init__(self, url: str) -> None:
        self._url = url
        self._script: Any = None

    async def book(self, key: str, limit: int, window: float, longest: float) -> Any:
        if self._script is None:
            with needing_extra("A limit shared through Redis", "redis"):
                redis = await portal.in_thread(import_module, "redis.asyncio")
            pool = redis.BlockingConnectionPool.from_url(self._url, max_connections=8)
            self._script = self._script or redis.Redis(connection_pool=pool).register_script(_SCRIPT)
        return await self._script([f"requisite-hub:rate:{key}"], [limit, window, longest, secrets.token_hex(8)])


class _Postgres:
    def __init__(self, url: str) -> None:
        self._url, self._lock = re.sub(r"^postgresql\+\w+", "postgresql", url), asyncio.Lock()
        self._connection: Any = None

    async def book(self, key: str, limit: int, window: float, longest: float) -> Any:
        values = {"key": key, "limit": limit, "window": window, "longest": longest}
        async with self._lock:
            try:
                cursor = await (await self._connect()).execute(_BOOK, values)
            except Exception:
                if not (self._connection and self._connection.closed):
                    raise
                cursor = await (await self._connect()).execute(_BOOK, values)  # It was dropped while idle.
            cursor.nextset()
            row = await cursor.fetchone()
        return row[0] if row else None

    async def _connect(self) -> Any:
        if self._connection is None or self._connection.closed:
            self._connection = None
            psycopg = await portal.in_thread(import_module, "psycopg")
            # This cursor sends several statements at once, which then are one transaction.
            options = {"autocommit": True, "cursor_factory": psycopg.AsyncClientCursor}
            connection = await psycopg.AsyncConnection.connect(self._url, **options)
            await connection.execute(_TABLE)
            self._connection = connection
        return self._connection


@functools.cache
def _store(url: str, _loop: asyncio.AbstractEventLoop) -> _Redis | _Postgres:
    return _Redis(url) if url.startswith("redis") else _Postgres(url)


async def book(url: str, key: str, limit: int, window: float, longest: float) -> float | None:
    try:
        async with asyncio.timeout(TIMEOUT):
            wait = await _store(url, portal.loop()).book(key, limit, window, longest)
    except ConfigError:
        raise
    except Exception as error:  # A limit that cannot be counted refuses.
        said = f"The rate limit cannot be counted, as {url} failed ({describe(error)}). Check that it is up."
        raise LimitError(redact(said)) from error
    return None if wait is None else float(wait)
