"""Where conversations are kept. Each is a list of JSON records that is only ever added to."""

import time
from abc import ABC, abstractmethod
from collections import OrderedDict
from typing import TYPE_CHECKING

from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.store.database import Database, Schema
from requisite_hub.store.redis import RedisStore

if TYPE_CHECKING:
    from sqlalchemy import Connection

IN_PROCESS = 10_000
"""How many conversations a process keeps. The one unused for longest goes first."""


class Conversations(ABC):
    """Keeps lists of records by key. Its methods run on the hub's loop.

    Most keys stand for one project, caller, agent and session. Each caller also has a list of their conversations,
    and one of those that have been deleted.
    """

    @abstractmethod
    async def load(self, key: str) -> list[Json]:
        """Returns all records, the oldest first."""

    async def load_last(self, key: str, count: int) -> list[Json]:
        """Returns the latest `count` records, the oldest first. Override it so that long conversations stay quick."""
        return (await self.load(key))[-count:]

    @abstractmethod
    async def append(self, key: str, record: Json) -> None:
        """Adds a record at the end."""

    @abstractmethod
    async def clear(self, key: str) -> None:
        """Deletes all records."""

    async def unlisted(self) -> int:
        """Counts the conversations that have had no turn since callers got their lists, and so are on none."""
        return 0

    async def scrub(self) -> None:  # noqa: B027
        """Removes what is left of deleted records from the store's files."""

    async def close(self) -> None:  # noqa: B027
        """Drops any connections. The next use makes new ones."""


class InProcess(Conversations):
    def __init__(self) -> None:
        self._records: OrderedDict[str, list[Json]] = OrderedDict()
        self.labels: dict[str, Json] = {}
        """Whose each conversation is. A label goes with its conversation, so nothing outgrows the limit."""

    async def load(self, key: str) -> list[Json]:
        return list(self._records.get(key, ()))

    async def load_last(self, key: str, count: int) -> list[Json]:
        return self._records.get(key, [])[-count:]

    async def append(self, key: str, record: Json) -> None:
        self._records.setdefault(key, []).append(record)
        self._records.move_to_end(key)
        if len(self._records) > IN_PROCESS:
            await self.clear(next(iter(self._records)))

    async def clear(self, key: str) -> None:
        self._records.pop(key, None)
        self.labels.pop(key, None)


def _create_table(connection: "Connection") -> None:
    serial = "INTEGER" if connection.dialect.name == "sqlite" else "BIGSERIAL"
    columns = "conversation TEXT NOT NULL, saved DOUBLE PRECISION NOT NULL, record TEXT NOT NULL"
    connection.exec_driver_sql(f"CREATE TABLE hub_conversations (id {serial} PRIMARY KEY, {columns})")
    connection.exec_driver_sql("CREATE INDEX hub_conversations_by_key ON hub_conversations (conversation, id)")


_SCHEMA = Schema("conversations", [_create_table])
_SELECT = "SELECT record FROM hub_conversations WHERE conversation = :key ORDER BY id"
_UNLISTED = """SELECT count(*) FROM hub_conversations WHERE record LIKE :turn AND record NOT LIKE :listed
AND id IN (SELECT max(id) FROM hub_conversations GROUP BY conversation)"""


class InSql(Conversations):
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, key: str) -> list[Json]:
        return [decode(record) for (record,) in await self._database.execute(_SCHEMA, _SELECT, key=key)]

    async def load_last(self, key: str, count: int) -> list[Json]:
        rows = await self._database.execute(_SCHEMA, f"{_SELECT} DESC LIMIT :count", key=key, count=count)
        return [decode(record) for (record,) in reversed(rows)]

    async def append(self, key: str, record: Json) -> None:
        statement = "INSERT INTO hub_conversations (conversation, saved, record) VALUES (:key, :saved, :record)"
        await self._database.execute(_SCHEMA, statement, key=key, saved=time.time(), record=encode(record).decode())

    async def clear(self, key: str) -> None:
        await self._database.execute(_SCHEMA, "DELETE FROM hub_conversations WHERE conversation = :key", key=key)

    async def unlisted(self) -> int:
        patterns = {"turn": '%"messages":%', "listed": '%"saved":%'}
        return int((await self._database.execute(_SCHEMA, _UNLISTED, **patterns))[0][0])

    async def scrub(self) -> None:
        await self._database.scrub()

    async def close(self) -> None:
        await self._database.close()


class InRedis(Conversations):
    _PREFIX = "requisite-hub:conversation:1:"

    def __init__(self, url: str) -> None:
        self._redis = RedisStore(url)

    async def load(self, key: str) -> list[Json]:
        return await self._load_from(key, 0)

    async def load_last(self, key: str, count: int) -> list[Json]:
        return await self._load_from(key, -count)

    async def _load_from(self, key: str, start: int) -> list[Json]:
        async with self._redis.client() as client:
            return [decode(record) for record in await client.lrange(self._PREFIX + key, start, -1)]

    async def append(self, key: str, record: Json) -> None:
        async with self._redis.client() as client:
            await client.rpush(self._PREFIX + key, encode(record))

    async def clear(self, key: str) -> None:
        async with self._redis.client() as client:
            await client.delete(self._PREFIX + key)

    async def unlisted(self) -> int:
        count = 0
        cursor = None
        while cursor != 0:
            async with self._redis.client() as client:  # For each page, since one use has a deadline.
                cursor, keys = await client.scan(cursor or 0, match=f"{self._PREFIX}*", count=1000)
                requests = client.pipeline(transaction=False)
                for key in keys:
                    requests.lindex(key, -1)
                records = [decode(record) for record in await requests.execute() if record]
            count += sum("messages" in record and "saved" not in record for record in records)
        return count

    async def close(self) -> None:
        await self._redis.close()
