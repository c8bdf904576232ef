"""Redis clients whose every use has a deadline."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from importlib import import_module
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import ConfigError, describe, needing_extra
from requisite_hub.store.errors import DEADLINE, StoreOutage

_CONNECTIONS = 16


def is_redis(url: str) -> bool:
    return url.startswith(("redis://", "rediss://", "unix://"))


class RedisStore:
    """Making one connects to nothing and imports nothing."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._client: Any = None

    @contextlib.asynccontextmanager
    async def client(self, *, seconds: float = DEADLINE) -> AsyncIterator[Any]:
        """Gives a `redis.asyncio.Redis`, on the hub's loop. A failure or a delay in the block is a `StoreOutage`."""
        if self._client is None:
            await self._make_client()
        from redis import RedisError

        try:
            async with asyncio.timeout(seconds):
                yield self._client
        except TimeoutError:
            silent = f"Redis at {self.url} gave no answer within {seconds:g} s. Check that it is up."
            raise StoreOutage(redact(silent)) from None
        except (RedisError, OSError) as error:
            raise StoreOutage(redact(f"Redis at {self.url} failed: {describe(error)} Check that it is up.")) from error

    async def _make_client(self) -> None:
        with needing_extra("Keeping anything in Redis", "redis"):
            redis = await portal.in_thread(import_module, "redis.asyncio")
        try:
            pool = redis.BlockingConnectionPool.from_url(self.url, max_connections=_CONNECTIONS)
        except ValueError as error:
            raise ConfigError(redact(f"'{self.url}' is not the address of a Redis: {error}")) from error
        self._client = self._client or redis.Redis.from_pool(pool)

    async def close(self) -> None:
        """Drops the connections. The next use makes new ones."""
        client, self._client = self._client, None
        if client:
            await client.aclose()
