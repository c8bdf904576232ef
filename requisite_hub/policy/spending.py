"""Adds up what each caller's runs cost in a day, and stops them at their limit."""

import asyncio
import time
from typing import Protocol

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.core.context import CallContext
from requisite_hub.core.events import Event
from requisite_hub.errors import HubError, LimitError
from requisite_hub.store.database import Database, Schema, statements
from requisite_hub.store.errors import waiting_if_durable
from requisite_hub.store.redis import RedisStore, is_redis

UNPRICED_USD_PER_TOKEN = 100 / 1_000_000
"""A model with no known price is charged as a very dear one, never as a free one."""


class SpendingStore(Protocol):
    async def add(self, account: str, usd: float) -> float:
        """The account's total after this. Replicas may add at the same time."""

    async def close(self) -> None: ...


_SCHEMA = Schema(
    "spending", [statements("CREATE TABLE hub_spending (account TEXT PRIMARY KEY, usd DOUBLE PRECISION NOT NULL)")]
)
_ADD = (
    "INSERT INTO hub_spending VALUES (:account, :usd) "
    "ON CONFLICT (account) DO UPDATE SET usd = hub_spending.usd + :usd RETURNING usd"
)


class SqlSpending:
    def __init__(self, url: str) -> None:
        self._database = Database(url)

    async def add(self, account: str, usd: float) -> float:
        rows = await self._database.execute(_SCHEMA, _ADD, account=account, usd=usd)
        return float(rows[0][0])

    async def close(self) -> None:
        await self._database.close()


class RedisSpending:
    def __init__(self, url: str) -> None:
        self._redis = RedisStore(url)

    async def add(self, account: str, usd: float) -> float:
        key = f"requisite-hub:spending:{account}"
        async with self._redis.client() as client:
            total, _ = await client.pipeline().incrbyfloat(key, usd).expire(key, 2 * 86400).execute()
        return float(total)

    async def close(self) -> None:
        await self._redis.close()


class Spending:
    def __init__(self, limits: dict[str, float], project: str, url: str) -> None:
        self._limits = limits
        self._project = project
        self._store: SpendingStore = RedisSpending(url) if is_redis(url) else SqlSpending(url)
        self._unwritten: dict[str, float] = {}
        self._writing = asyncio.Lock()

    def _limit(self, caller: str) -> float | None:
        return self._limits.get(caller, self._limits.get("*"))

    def charge(self, event: Event) -> None:
        step = event.data
        if step["step"] == "model" and self._limit(step["caller"]) is not None:
            cost = step.get("cost_usd")
            if cost is None:
                usage = step.get("usage") or {}
                cost = (usage.get("input_tokens", 0) + usage.get("output_tokens", 0)) * UNPRICED_USD_PER_TOKEN
            self._unwritten[step["caller"]] = self._unwritten.get(step["caller"], 0.0) + cost
            portal.spawn(self._write_quietly(step["caller"]))

    async def _write(self, caller: str) -> float:
        async with self._writing:
            usd = self._unwritten.get(caller, 0.0)
            total = await self._store.add(f"{self._project}/{time.strftime('%Y-%m-%d', time.gmtime())}/{caller}", usd)
            if since := self._unwritten.pop(caller, 0.0) - usd:
                self._unwritten[caller] = since
            return total

    async def _write_quietly(self, caller: str) -> None:
        try:
            await self._write(caller)
        except HubError as error:
            log.warning("%s", error)  # It stays owed, and their next model call needs it written.

    async def admit(self, context: CallContext) -> None:
        """A call's cost is known only afterwards, so the last one of the day may overshoot."""
        caller = context.caller.id
        limit = self._limit(caller)
        if limit is None:
            return
        spent = await waiting_if_durable(lambda: self._write(caller))
        if spent >= limit:
            raise LimitError(
                f"{caller} has spent ${spent:.2f} of ${limit:g} today (UTC). Wait, or raise quotas.usd_per_day."
            )

    async def close(self) -> None:
        for caller in list(self._unwritten):
            await self._write_quietly(caller)
        await self._store.close()
