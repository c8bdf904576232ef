"""What DBOS keeps for a project: its runs' finished steps, and the tickets of those that are ready.

DBOS numbers steps by start order, which parallel branches do not repeat, so a replay finds them by name. That is why a
run goes on in a new segment, `<run>.<n>`, and not in a recovered one.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json, decode
from requisite_hub.runs import dbos_process
from requisite_hub.runs.transitions import Claim, Row
from requisite_hub.store.database import Database, translated
from requisite_hub.store.errors import until_it_works

T = TypeVar("T")
Keep = Callable[[str, str], "asyncio.Task[str]"]
"""Takes a step's key and its record as JSON text. The task fails if the segment is no longer this hub's."""

_DELETED_AT_ONCE = 1000


class Checkpoint(NamedTuple):
    segment: int
    key: str
    record: Json


def _given(record: str) -> str:
    """Not async, so that DBOS does all its work on a step in one trip to a thread, and not three."""
    return record


def _ticket_id(run: str, number: int) -> str:
    return f"{run}.ticket{number}"


class Checkpoints:
    def __init__(self, url: str) -> None:
        self._database = Database(url)
        self.url = self._database.url
        self._client: DBOSClient | None = None

    async def _with_client(self, work: Callable[[DBOSClient], T], otherwise: T) -> T:
        """A client needs no turn. `otherwise` is the answer if DBOS has yet to make its tables."""

        def use_client() -> T:
            client = self._client = self._client or self._make_client()
            return work(client) if client else otherwise

        with translated(self.url):
            return await portal.in_thread(use_client)

    def _make_client(self) -> DBOSClient | None:
        schema = None if self._database.is_sqlite else dbos_process.SCHEMA
        if not sa.inspect(self._database.engine).has_table("workflow_status", schema):
            return None
        return DBOSClient(
            system_database_engine=self._database.engine,
            dbos_system_schema=dbos_process.SCHEMA,
            application_name=dbos_process.APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
            lazy=True,
        )

    def turn(self) -> contextlib.AbstractAsyncContextManager[None]:
        return dbos_process.process.turn(self.url)

    @contextlib.asynccontextmanager
    async def segment(self, claim: Claim) -> AsyncIterator[Keep]:
        """Opens a segment. It needs a `turn`."""

        async def record_step(key: str, record: str) -> str:
            with translated(self.url):
                step: Coroutine[Any, Any, str] = DBOS.run_step_async({"name": key}, _given, record)
                return await step

        async with dbos_process.open_segment(f"{claim.run}.{claim.segment}") as context:

            def keep(key: str, record: str) -> "asyncio.Task[str]":
                return asyncio.create_task(until_it_works(lambda: record_step(key, record)), context=context.copy())

            yield keep

    async def fence(self, claim: Claim) -> None:
        """Sees that the segment before this one keeps nothing more, should its hub be alive after all."""
        await self._with_client(lambda client: client.cancel_workflow(f"{claim.run}.{claim.segment - 1}"), None)

    async def read(self, run: str, segments: int) -> list[Checkpoint]:
        """Returns the finished steps, in the order in which they finished."""

        def read(client: DBOSClient) -> list[Checkpoint]:
            return [
                Checkpoint(number, step["function_name"], decode(str(step["output"])))
                for number in range(1, segments + 1)
                for step in client.list_workflow_steps(f"{run}.{number}")
            ]

        return await self._with_client(read, []) if segments else []

    async def enqueue(self, rows: Sequence[Row], queue: str) -> None:
        """Puts the latest ticket of each run on a queue, in its caller's partition. It needs a `turn`."""

        def enqueue(client: DBOSClient) -> None:
            with self._database.engine.begin() as connection:
                for row in rows:
                    options: EnqueueOptions = {
                        "workflow_name": dbos_process.TICKET,
                        "workflow_id": _ticket_id(row.id, row.tickets),
                        "queue_name": queue,
                        "queue_partition_key": files.fingerprint(row.caller),
                        "app_version": dbos_process.VERSION,
                    }
                    client.enqueue_in_transaction(connection, options, queue, row.id)

        await self._with_client(enqueue, None)

    async def still_queued(self, rows: Sequence[Row]) -> set[str]:
        """Returns the ids of the runs whose latest ticket no hub has drawn."""
        runs = {_ticket_id(row.id, row.tickets): row.id for row in rows}

        def look(client: DBOSClient) -> set[str]:
            found = client.list_workflows(
                workflow_ids=list(runs), status="ENQUEUED", load_input=False, load_output=False
            )
            return {runs[ticket.workflow_id] for ticket in found}

        return await self._with_client(look, set())

    async def delete(self, rows: Iterable[Row]) -> None:
        names = []
        for row in rows:
            names += [f"{row.id}.{number}" for number in range(1, row.segment + 1)]
            names += [_ticket_id(row.id, number) for number in range(1, row.tickets + 1)]

        def delete(client: DBOSClient) -> None:
            for start in range(0, len(names), _DELETED_AT_ONCE):
                client.delete_workflows(names[start : start + _DELETED_AT_ONCE])

        await self._with_client(delete, None)

    async def delete_segment(self, claim: Claim) -> None:
        await self._with_client(lambda client: client.delete_workflow(f"{claim.run}.{claim.segment}"), None)

    async def disconnect(self) -> None:
        """Drops the connections. The next use makes new ones."""
        await self._database.close()
