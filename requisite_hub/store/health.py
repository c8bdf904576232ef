"""Asks stores whether they are there, for `hub_status` and `/readyz`."""

import asyncio
import functools
from collections.abc import Iterable

from requisite_hub._runtime import portal
from requisite_hub.errors import HubError
from requisite_hub.store.database import Database
from requisite_hub.store.redis import RedisStore, is_redis

_SECONDS = 2.0


@functools.cache
def shared_store(url: str, _loop: asyncio.AbstractEventLoop) -> Database | RedisStore:
    """Returns the process's own connections to a store. A forked child has another loop, and so its own."""
    return RedisStore(url) if is_redis(url) else Database(url)


async def outages(urls: Iterable[str | None]) -> list[str]:
    """Returns a sentence for each Postgres or Redis that does not answer within two seconds."""
    servers = {url for url in urls if url and not url.startswith("sqlite")}
    return [problem for problem in await asyncio.gather(*map(_outage, servers)) if problem]


async def _outage(url: str) -> str | None:
    try:
        store = shared_store(url, portal.loop())
        if isinstance(store, Database):
            await store.run(None, lambda connection: connection.exec_driver_sql("SELECT 1"), seconds=_SECONDS)
        else:
            async with store.client(seconds=_SECONDS) as client:
                await client.ping()
    except HubError as error:
        return str(error)
    return None
