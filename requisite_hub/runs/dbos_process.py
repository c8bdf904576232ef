"""The one DBOS of this process, and its two workflows.

A *segment* is a stretch of a run between two waits or crashes, and has a DBOS step for each step that finished in it.
A *ticket* is a ready run's place in a queue. Whichever hub DBOS gives it to takes the run.
"""

import asyncio
import contextlib
import contextvars
import secrets
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID

from requisite_hub._runtime import portal
from requisite_hub.core.questions import RunError
from requisite_hub.errors import LimitError
from requisite_hub.store.database import WaitingDatabase, translated

APPLICATION = "requisite-hub"
SCHEMA = "hub_dbos"
VERSION = "2"
"""Pinned: by default it is a hash of the source. Processes of version 1 listen to every queue, and know no tickets."""
TICKET = "requisite_hub.ticket"
TURN_SECONDS = 300
_AT_THE_DOOR = 2
"""How many of one caller's tickets a hub holds while they wait for room. The rest stay free for other hubs."""


class TicketTaker(Protocol):
    """A hub that takes runs from a queue."""

    @property
    def room(self) -> int: ...

    async def redeem(self, run: str) -> bool:
        """Takes a run when there is room, or hands it back. Returns whether to look for more at once."""


_opening: dict[str, tuple[asyncio.Future[contextvars.Context], asyncio.Event]] = {}
_listeners: dict[str, list[TicketTaker]] = {}


@DBOS.workflow(name="requisite_hub.segment")
async def _segment(name: str) -> None:
    """Lends its DBOS context to the checkpoints. Users' code runs outside it, and so steps can nest."""
    opened, closed = _opening.pop(name)
    opened.set_result(contextvars.copy_context())
    await closed.wait()


@DBOS.workflow(name=TICKET)
async def _ticket(queue: str, run: str) -> None:
    """Runs on a loop of DBOS's. A ticket that no hub here can redeem is missed by one elsewhere, and issued again."""
    redeeming = contextvars.Context().run(asyncio.run_coroutine_threadsafe, _redeem(queue, run), portal.loop())
    task = asyncio.current_task()
    if await asyncio.wrap_future(redeeming) and task:
        task.add_done_callback(lambda _: process.wake(queue))  # Until then, DBOS counts this one as held.


async def _redeem(queue: str, run: str) -> bool:
    listeners = _listeners.get(queue)
    return await max(listeners, key=lambda hub: hub.room).redeem(run) if listeners else False


@contextlib.asynccontextmanager
async def open_segment(name: str) -> AsyncIterator[contextvars.Context]:
    """Gives the context in which steps belong to the segment. It needs a `turn`."""
    opened: asyncio.Future[contextvars.Context] = asyncio.get_running_loop().create_future()
    closed = asyncio.Event()
    _opening[name] = opened, closed

    async def hold() -> None:
        try:
            with SetWorkflowID(name):
                await _segment(name)
        except Exception as error:  # Once it has opened, this only says that another hub has taken over.
            if not opened.done():
                opened.set_exception(error)
        finally:
            _opening.pop(name, None)
            opened.cancel()

    ended = portal.spawn(hold())
    try:
        yield await asyncio.shield(opened)
    finally:
        closed.set()
        await asyncio.wait([ended])


class DbosProcess:
    """DBOS is one per process and has one database. Hubs with different ones take turns."""

    def __init__(self) -> None:
        self._database: WaitingDatabase | None = None
        self._dbos: Any = None
        self._users = 0
        self._changed = asyncio.Condition()

    def _is_on(self, url: str) -> bool:
        return self._database is not None and self._database.url == url and self._dbos is not None

    @contextlib.asynccontextmanager
    async def turn(self, url: str) -> AsyncIterator[None]:
        """Has DBOS running on this database for as long as the block lasts."""
        await self._enter(url)
        try:
            yield
        finally:
            self._users -= 1
            async with self._changed:
                self._changed.notify_all()

    async def _enter(self, url: str) -> None:
        async with self._changed:
            try:
                async with asyncio.timeout(TURN_SECONDS):
                    await self._changed.wait_for(lambda: self._is_on(url) or not self._users)
            except TimeoutError:
                raise LimitError(
                    f"Another hub in this process has had durable runs going on another store for {TURN_SECONDS} s. "
                    "Give both hubs the same `store`, or a process each."
                ) from None
            if not self._is_on(url):
                await self._stop()
                self._database = WaitingDatabase(url)
                try:
                    with translated(url):
                        self._dbos = await portal.in_thread(_launch, self._database)
                except Exception:
                    self._database = None  # There is nothing to stop, and the program's own DBOS must be left alone.
                    raise
            self._users += 1

    async def listen(self, queue: str, listener: TicketTaker) -> None:
        """Has the queue's tickets brought to a hub, which begins within a second. It needs a `turn`."""
        listeners = _listeners.setdefault(queue, [])
        if listener not in listeners:
            listeners.append(listener)
        # `listen_queues` takes this list only before the launch, and a relaunch would cut short other hubs' segments.
        # DBOS reads the list every second, so a hub may come at any time. Its version is capped for this.
        listened_to: list[str] = self._dbos._listening_queues
        if queue not in listened_to and self._database:
            with translated(self._database.url):
                await portal.in_thread(
                    DBOS.register_queue, queue, partition_worker_concurrency=_AT_THE_DOOR, on_conflict="always_update"
                )
            listened_to.append(queue)

    def wake(self, queue: str) -> None:
        if self._dbos and queue in self._dbos._listening_queues:
            DBOS.wake_queue(queue)

    async def leave(self, url: str, listener: TicketTaker) -> None:
        """Stops DBOS, unless another hub is using it."""
        for queue, listeners in list(_listeners.items()):
            if listener in listeners:
                listeners.remove(listener)
            if not listeners:
                del _listeners[queue]
        async with self._changed:
            if self._is_on(url) and not self._users and not _listeners:
                await self._stop()

    def abandon(self, url: str) -> None:
        """Ends DBOS's waiting for a store that is away, so that the process can exit."""
        if self._database and self._database.url == url:
            self._database.abandoned.set()
            self._dbos = None  # The next turn starts it afresh.

    async def _stop(self) -> None:
        database = self._database
        if database:
            self._database = None
            self._dbos = None
            database.abandoned.set()
            # DBOS has made its own threads the loop's default ones, and is about to end them.
            asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor())
            await portal.in_thread(DBOS.destroy)
            await database.close()


def _launch(database: WaitingDatabase) -> DBOS:
    executor = secrets.token_hex(8)  # A new one, since DBOS's own recovery would replay a segment by position.
    dbos = DBOS(
        config={
            "name": APPLICATION,
            "system_database_url": database.url,
            "system_database_engine": database.engine,
            "dbos_system_schema": SCHEMA,
            "application_version": VERSION,
            "executor_id": executor,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "CRITICAL",  # It logs a traceback for each takeover. Real faults are raised to us.
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": 0.25,  # It polls for nothing, and closing waits for it.
            "max_executor_threads": 12,
        }
    )
    if DBOS.executor_id != executor:
        raise RunError("This program uses DBOS itself, and a process has only one. Serve durable runs from another.")
    try:
        DBOS.listen_queues([])
        DBOS.launch()
    except BaseException:
        DBOS.destroy()
        raise
    return dbos


process = DbosProcess()
