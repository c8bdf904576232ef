"""Finished steps, kept by DBOS.

Each stretch of a run between two waits or crashes is a segment: one DBOS workflow, `<run>.<n>`, with a DBOS step for
each step that finished in it. DBOS numbers steps by start order, which parallel strands do not repeat, so a replay
finds them by name. A run goes on in a new segment, never by DBOS's own recovery, whose queue would hand it to any
process on the store, of whatever project.
"""

import asyncio
import contextlib
import contextvars
import secrets
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, SetWorkflowID

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, decode
from requisite_hub.errors import LimitError
from requisite_hub.runs.questions import RunError
from requisite_hub.runs.records import Claim
from requisite_hub.store.database import Database, translated

Keep = Callable[[str, str], "asyncio.Task[str]"]
"""Takes a step's key and its record as JSON text. The task fails if the segment is no longer this hub's."""

_SCHEMA = "hub_dbos"
_VERSION = "1"
"""Pinned: by default it is a hash of the source and of DBOS's own version."""
TURN_SECONDS = 300
_opening: dict[str, tuple[asyncio.Future[contextvars.Context], asyncio.Event]] = {}


@DBOS.workflow(name="requisite_hub.segment")
async def _segment(name: str) -> None:
    """Lends its DBOS context to the checkpoints. Users' code runs outside it, and so steps can nest."""
    opened, closed = _opening.pop(name)
    opened.set_result(contextvars.copy_context())
    await closed.wait()


def _given(record: str) -> str:
    """Not async, so that DBOS does all its work on a step in one trip to a thread, and not three."""
    return record


class _Process:
    """DBOS is one per process and has one database. Hubs with different ones take turns."""

    def __init__(self) -> None:
        self.url: str | None = None
        self.users = 0
        self.changed = asyncio.Condition()

    async def enter(self, url: str) -> None:
        async with self.changed:
            try:
                async with asyncio.timeout(TURN_SECONDS):
                    await self.changed.wait_for(lambda: self.url == url or not self.users)
            except TimeoutError:
                raise LimitError(
                    f"Another hub in this process has had durable runs going on another store for {TURN_SECONDS} s. "
                    "Give both hubs the same `store`, or a process each."
                ) from None
            if self.url != url:
                await self._stop()
                with translated(url):
                    await _prepare(url)
                    await portal.in_thread(_launch, url)
                self.url = url
            self.users += 1

    async def leave(self) -> None:
        async with self.changed:
            self.users -= 1
            self.changed.notify_all()

    async def close(self, url: str) -> None:
        async with self.changed:
            if self.url == url and not self.users:
                await self._stop()

    async def _stop(self) -> None:
        if self.url:
            self.url = None
            # DBOS has made its own threads the loop's default ones, and is about to end them.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
            await portal.in_thread(DBOS.destroy)


_process = _Process()


async def _prepare(url: str) -> None:
    """Make an SQLite file private and switch it to WAL, before DBOS opens it."""
    database = Database(url)
    if database.is_sqlite:
        await database.open("checkpoints", ())
        await database.close()


def _launch(url: str) -> None:
    executor = secrets.token_hex(8)  # A new one, so that DBOS recovers nothing by itself.
    DBOS(
        config={
            "name": "requisite-hub",
            "system_database_url": url,
            "dbos_system_schema": _SCHEMA,
            "application_version": _VERSION,
            "executor_id": executor,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "CRITICAL",  # It logs a traceback for each takeover. Real faults are raised to us.
            "notification_listener_polling_interval_sec": 0.1,  # It polls for nothing, and closing waits for it.
            "sys_db_pool_size": 8,
            "max_executor_threads": 32,
        }
    )
    if DBOS.executor_id != executor:
        raise RunError("This program uses DBOS itself, and a process has only one. Serve durable runs from another.")
    try:
        DBOS.launch()
    except BaseException:
        DBOS.destroy()
        raise


def _names(run: str, segments: int) -> list[str]:
    return [f"{run}.{number}" for number in range(1, segments + 1)]


class Checkpoints:
    def __init__(self, url: str) -> None:
        self._url = url

    @cached_property
    def _client(self) -> DBOSClient:
        """Unlike DBOS itself, there may be many."""
        return DBOSClient(
            system_database_url=self._url,
            dbos_system_schema=_SCHEMA,
            serializer=DBOSPortableJSONSerializer(),
            system_database_pool_size=2,
            retry_connection_errors=False,
            lazy=True,
        )

    async def _with_client(self, work: Callable[[DBOSClient], Any]) -> Any:
        with translated(self._url):
            return await portal.in_thread(work, self._client)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """DBOS is running on this database inside the block."""
        await _process.enter(self._url)
        try:
            yield
        finally:
            await _process.leave()

    @contextlib.asynccontextmanager
    async def segment(self, claim: Claim) -> AsyncIterator[Keep]:
        """Needs a `turn`."""
        name, loop = f"{claim.run}.{claim.segment}", asyncio.get_running_loop()
        opened, closed = _opening[name] = loop.create_future(), asyncio.Event()
        ended = portal.spawn(self._hold(name, opened))
        try:
            context = await asyncio.shield(opened)

            def keep(key: str, record: str) -> "asyncio.Task[str]":
                step: Coroutine[Any, Any, str] = DBOS.run_step_async({"name": key}, _given, record)
                return loop.create_task(step, context=context.copy())

            yield keep
        finally:
            closed.set()
            await asyncio.wait([ended])

    async def _hold(self, name: str, opened: asyncio.Future[contextvars.Context]) -> None:
        try:
            with SetWorkflowID(name):
                await _segment(name)
        except Exception as error:  # Once it has opened, this only says that another hub has taken over.
            if not opened.done():
                opened.set_exception(error)
        finally:
            _opening.pop(name, None)
            opened.cancel()

    async def fence(self, claim: Claim) -> None:
        """See that the segment before this one keeps nothing more, should its hub be alive after all."""
        await self._with_client(lambda client: client.cancel_workflow(f"{claim.run}.{claim.segment - 1}"))

    async def read(self, run: str, segments: int) -> dict[str, Json]:
        """The finished steps by key, in the order in which they finished."""

        def read(client: DBOSClient) -> dict[str, Json]:
            steps = (step for name in _names(run, segments) for step in client.list_workflow_steps(name))
            return {step["function_name"]: decode(str(step["output"])) for step in steps}

        return await self._with_client(read) if segments else {}

    async def delete(self, runs: Iterable[tuple[str, int]]) -> None:
        names = [name for run, segments in runs for name in _names(run, segments)]
        await self._with_client(lambda client: client.delete_workflows(names))

    def disconnect(self) -> None:
        if client := vars(self).pop("_client", None):
            client.destroy()

    async def close(self) -> None:
        await _process.close(self._url)
