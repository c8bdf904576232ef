"""Adds up what each caller's runs cost in a day, and stops them at their limit."""

import asyncio
import time
from collections import Counter
from typing import TYPE_CHECKING, Protocol

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Event
from requisite_hub.errors import HubError, LimitError, describe, needing_extra
from requisite_hub.store.database import Database, StoreError, translated

if TYPE_CHECKING:
    from sqlalchemy import Connection

UNPRICED_USD_PER_TOKEN = 100 / 1_000_000
"""A model with no known price is charged as a very dear one, never as a free one."""


class SpendingStore(Protocol):
    async def add(self, account: str, usd: float) -> float:
        """The account's total after this. Replicas may add at the same time."""

    async def close(self) -> None: ...


def _create_table(connection: "Connection") -> None:
    connection.exec_driver_sql("CREATE TABLE hub_spending (account TEXT PRIMARY KEY, usd DOUBLE PRECISION NOT NULL)")


class SqlSpending:
    def __init__(self, url: str) -> None:
        self._database = Database(url)

    async def add(self, account: str, usd: float) -> float:
        from sqlalchemy import text

        engine = await self._database.open("spending", [_create_table])
        upsert = "INSERT INTO hub_spending VALUES (:account, :usd) ON CONFLICT (account) DO UPDATE"
        with translated(self._database.url):
            async with engine.begin() as connection:
                statement = text(f"{upsert} SET usd = hub_spending.usd + :usd RETURNING usd")
                return float(await connection.scalar(statement, {"account": account, "usd": usd}))

    async def close(self) -> None:
        await self._database.close()


class RedisSpending:
    def __init__(self, url: str) -> None:
        with needing_extra("Sharing quotas through Redis", "redis", StoreError):
            from redis.asyncio import Redis
        self._redis = Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5)

    async def add(self, account: str, usd: float) -> float:
        from redis.exceptions import RedisError

        key = f"requisite-hub:spending:{account}"
        try:
            total = await self._redis.incrbyfloat(key, usd)
            await self._redis.expire(key, 2 * 86400)
            return float(total)
        except RedisError as error:
            raise StoreError(f"Spending cannot be counted in Redis: {describe(error)}") from error

    async def close(self) -> None:
        await self._redis.aclose()


class Spending:
    def __init__(self, limits: dict[str, float], project: str, url: str) -> None:
        self._limits, self._project = limits, project
        self._ledger: SpendingStore = RedisSpending(url) if url.startswith("redis") else SqlSpending(url)
        self._unwritten: dict[str, float] = Counter()  # type: ignore[assignment]
        self._writing = asyncio.Lock()

    def _limit(self, caller: str) -> float | None:
        return self._limits.get(caller, self._limits.get("*"))

    def charge(self, event: Event) -> None:
        step = event.data
        if step["step"] == "model" and self._limit(step["caller"]) is not None:
            usage, cost = step.get("usage") or {}, step.get("cost_usd")
            tokens = usage.get("input_tokens", 0) + usage.get("output_tokens", 0)
            self._unwritten[step["caller"]] += tokens * UNPRICED_USD_PER_TOKEN if cost is None else cost
            portal.spawn(self._write_quietly(step["caller"]))

    async def _write(self, caller: str) -> float:
        async with self._writing:
            usd = self._unwritten.get(caller, 0.0)
            total = await self._ledger.add(f"{self._project}/{time.strftime('%Y-%m-%d', time.gmtime())}/{caller}", usd)
            self._unwritten[caller] -= usd
            return total

    async def _write_quietly(self, caller: str) -> None:
        try:
            await self._write(caller)
        except HubError as error:
            log.warning("%s", error)  # It stays owed, and their next model call needs it written.

    async def admit(self, context: CallContext) -> None:
        """A call's cost is known only afterwards, so the last one of the day may overshoot."""
        caller = context.caller.id
        if (limit := self._limit(caller)) is not None and (spent := await self._write(caller)) >= limit:
            raise LimitError(
                f"{caller} has spent ${spent:.2f} of ${limit:g} today (UTC). Wait, or raise quotas.usd_per_day."
            )

    async def close(self) -> None:
        for caller in [caller for caller, usd in self._unwritten.items() if usd]:
            await self._write_quietly(caller)
        await self._ledger.close()
