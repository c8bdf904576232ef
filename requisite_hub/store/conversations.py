"""Where conversations are kept. Each is a list of JSON records that is only ever added to."""

import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.store.database import Database, Schema
from requisite_hub.store.redis import RedisStore

if TYPE_CHECKING:
    from sqlalchemy import Connection

IN_PROCESS = 10_000
"""How many conversations a process keeps. The one unused for longest goes first."""


class Conversations(ABC):
    """A key stands for one project, caller, agent and session. Methods run on the hub's loop."""

    @abstractmethod
    async def load(self, key: str) -> list[Json]: ...

    @abstractmethod
    async def append(self, key: str, record: Json) -> None: ...

    @abstractmethod
    async def clear(self, key: str) -> None: ...

    async def close(self) -> None:  # noqa: B027
        """Drop any connections. The next use makes new ones."""


class InProcess(Conversations):
    def __init__(self) -> None:
        self._records: OrderedDict[str, list[Json]] = OrderedDict()

    async def load(self, key: str) -> list[Json]:
        return list(self._records.get(key, ()))

    async def append(self, key: str, record: Json) -> None:
        self._records.setdefault(key, []).append(record)
        self._records.move_to_end(key)
        if len(self._records) > IN_PROCESS:
            self._records.popitem(last=False)

    async def clear(self, key: str) -> None:
        self._records.pop(key, None)


def _create_table(connection: "Connection") -> None:
    serial = "INTEGER" if connection.dialect.name == "sqlite" else "BIGSERIAL"
    columns = "conversation TEXT NOT NULL, saved DOUBLE PRECISION NOT NULL, record TEXT NOT NULL"
    connection.exec_driver_sql(f"CREATE TABLE hub_conversations (id {serial} PRIMARY KEY, {columns})")
    connection.exec_driver_sql("CREATE INDEX hub_conversations_by_key ON hub_conversations (conversation, id)")


MIGRATIONS = (_create_table,)


class InSql(Conversations):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def _execute(self, statement: str, **values: object) -> Any:
        return await self._database.execute(Schema("conversations", MIGRATIONS), statement, **values)

    async def load(self, key: str) -> list[Json]:
        rows = await self._execute(
            "SELECT record FROM hub_conversations WHERE conversation = :key ORDER BY id", key=key
        )
        return [decode(record) for (record,) in rows]

    async def append(self, key: str, record: Json) -> None:
        statement = "INSERT INTO hub_conversations (conversation, saved, record) VALUES (:key, :saved, :record)"
        await self._execute(statement, key=key, saved=time.time(), record=encode(record).decode())

    async def clear(self, key: str) -> None:
        await self._execute("DELETE FROM hub_conversations WHERE conversation = :key", key=key)

    async def close(self) -> None:
        await self._database.close()


class InRedis(Conversations):
    _PREFIX = "requisite-hub:conversation:1:"

    def __init__(self, url: str) -> None:
        self._redis = RedisStore(url)

    async def load(self, key: str) -> list[Json]:
        async with self._redis.client() as client:
            return [decode(record) for record in await client.lrange(self._PREFIX + key, 0, -1)]

    async def append(self, key: str, record: Json) -> None:
        async with self._redis.client() as client:
            await client.rpush(self._PREFIX + key, encode(record))

    async def clear(self, key: str) -> None:
        async with self._redis.client() as client:
            await client.delete(self._PREFIX + key)

    async def close(self) -> None:
        await self._redis.close()
