"""The one event loop that every hub in the process lives on, and the ways onto it and back.

Pipes and sockets belong to a loop. Keeping them all on a loop of our own lets one hub serve sync code, a notebook's
running loop and a web application at the same time.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import os
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from requisite_hub._runtime import loops, meter
from requisite_hub._runtime.redaction import log
from requisite_hub._runtime.threads import Threads, ToolThreads
from requisite_hub.errors import HubError

T = TypeVar("T")

_TRIFLE = 0.00005
"""Seconds that are not worth waking the loop for."""

_users_loop = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("users_loop", default=None)
_users_thread = contextvars.ContextVar[int | None]("users_thread", default=None)
_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_threads = Threads()
_tool_threads = ToolThreads()
_background: set[asyncio.Task[Any]] = set()


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    if _loop is None:
        with _lock:
            _loop = _loop or loops.start("requisite-hub")
    return _loop


@functools.cache
def _tools_loop() -> asyncio.AbstractEventLoop:
    """Where users' async tools run when the call came from no loop of theirs. One that blocks stalls only this."""
    return loops.start("requisite-hub-tools")


def _forget_loop() -> None:
    global _loop, _lock, _threads, _tool_threads
    _loop = None
    _lock = threading.Lock()
    _threads = Threads()
    _tool_threads = ToolThreads()
    _tools_loop.cache_clear()
    loops.forget()


if sys.platform != "win32":
    # A forked child, such as a web server's worker, has none of its parent's threads.
    os.register_at_fork(after_in_child=_forget_loop)


def on_loop() -> bool:
    return _loop is not None and asyncio._get_running_loop() is _loop


def users_loop() -> asyncio.AbstractEventLoop | None:
    """Returns the loop that the current call came from, where the user's async functions run."""
    return _users_loop.get()


def set_users_loop(origin: asyncio.AbstractEventLoop | None) -> None:
    _users_loop.set(origin)


def users_thread() -> int | None:
    """Returns the id of the thread that the current call came from. None is the hub's own."""
    return _users_thread.get() if on_loop() else threading.get_ident()


async def _awaited(work: Awaitable[T]) -> T:
    return await work


class _Crossing(Generic[T]):
    """Work on another thread's loop. `run_coroutine_threadsafe` does the same through two more futures."""

    __slots__ = ("_ended", "_there", "task")

    def __init__(self, there: asyncio.AbstractEventLoop, ended: Callable[["asyncio.Task[T]"], object]) -> None:
        """`ended` is called over there."""
        self._there = there
        self._ended = ended

    def send(self, work: Awaitable[T], origin: asyncio.AbstractEventLoop | None) -> None:
        if loops.are_parked:
            loops.resume()
        self._there.call_soon_threadsafe(self._start, work, origin, threading.get_ident())

    def _start(self, work: Awaitable[T], origin: asyncio.AbstractEventLoop | None, thread: int) -> None:
        _users_thread.set(thread)
        _users_loop.set(origin)  # In a copy of the caller's context, which the task copies in turn.
        self.task: asyncio.Task[T] = self._there.create_task(work if inspect.iscoroutine(work) else _awaited(work))
        self.task.add_done_callback(self._ended)

    def cancel(self) -> None:
        """Callbacks run in order, so the task is there by then, unless it was never sent."""
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._there.call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if hasattr(self, "task"):
            self.task.cancel()
            self.task.add_done_callback(_retrieve)


def _retrieve(task: "asyncio.Task[Any]") -> None:
    """Keeps asyncio from logging a failure that nobody waits for any more."""
    if not task.cancelled():
        task.exception()


def run(work: Coroutine[Any, Any, T]) -> T:
    """Waits for `work` from sync code."""
    if on_loop():
        work.close()
        raise HubError("A sync call would block the hub here. Await its async form (acall, arun, arequires).")
    going = threading.Lock()
    going.acquire()
    crossing: _Crossing[T] = _Crossing(loop(), lambda _: going.release())
    try:
        crossing.send(work, None)  # The work may be well under way before this returns, so Ctrl-C can land in it.
        # Python handles signals on the main thread only, and one that lands on another does not wake it.
        while not going.acquire(timeout=0.5):
            pass
    except BaseException:
        crossing.cancel()  # Ctrl-C ends the work too.
        raise
    if crossing.task.cancelled():
        raise concurrent.futures.CancelledError
    return crossing.task.result()


def apply(change: Callable[[], T]) -> T:
    """Make a quick change to a hub's state, from any thread."""

    async def changing() -> T:
        return change()

    return change() if on_loop() else run(changing())


async def cross(
    work: Awaitable[T], there: asyncio.AbstractEventLoop, origin: asyncio.AbstractEventLoop | None = None
) -> T:
    """Await `work` on another loop. Users' async functions that it calls run on `origin`."""
    here = asyncio.get_running_loop()
    ended = here.create_future()

    def wake() -> None:
        if not ended.done():
            ended.set_result(None)

    def tell(_: object) -> None:
        if not here.is_closed():
            here.call_soon_threadsafe(wake)

    crossing: _Crossing[T] = _Crossing(there, tell)
    crossing.send(work, origin)
    try:
        await ended
    except asyncio.CancelledError:
        crossing.cancel()
        raise
    return crossing.task.result()


async def hop(work: Coroutine[Any, Any, T]) -> T:
    """Await `work` from any loop."""
    origin = asyncio.get_running_loop()
    if origin is _loop:
        return await work
    return await cross(work, loop(), origin)


async def _next(items: AsyncIterator[T]) -> list[T]:
    try:
        return [await anext(items)]
    except StopAsyncIteration:
        return []


async def _close(items: AsyncGenerator[Any, None]) -> None:
    while getattr(items, "ag_running", False):  # A cancelled step may still be unwinding.
        await asyncio.sleep(0.001)
    await items.aclose()


def iterate(items: AsyncGenerator[T, None]) -> Iterator[T]:
    """Consume an async generator of the hub's from sync code. Each item is fetched by a task of its own."""
    try:
        while item := run(_next(items)):
            yield item[0]
    finally:
        if on_loop() or sys.is_finalizing():  # The garbage collector may get here on any thread.
            loop().call_soon_threadsafe(lambda: spawn(_close(items)))
        else:
            run(_close(items))


async def aiterate(items: AsyncGenerator[T, None]) -> AsyncGenerator[T, None]:
    """Consume an async generator of the hub's from any loop. Each item is fetched by a task of its own."""
    try:
        while item := await hop(_next(items)):
            yield item[0]
    finally:
        await hop(_close(items))


def _on_a_thread(work: Callable[[], T], on_late_return: Callable[[], None] | None = None) -> "asyncio.Future[T]":
    """Starts `work`. If the future has been cancelled by the time that it returns, `on_late_return` is called."""
    here = asyncio.get_running_loop()
    outcome: asyncio.Future[T] = here.create_future()
    context = contextvars.copy_context()

    def settle(value: Any, error: BaseException | None) -> None:
        if outcome.cancelled():
            if on_late_return:
                on_late_return()
        elif error is None:
            outcome.set_result(value)
        else:
            outcome.set_exception(error)

    def job() -> None:
        value = None
        failure: BaseException | None = None
        try:
            if not outcome.cancelled():
                value = context.run(work)
        except (StopIteration, SystemExit, asyncio.CancelledError) as error:
            failure = RuntimeError(f"it raised {error!r}")  # Awaiting these would hang or stop the loop.
        except BaseException as error:
            failure = error
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            here.call_soon_threadsafe(settle, value, failure)

    _threads.start(job)
    return outcome


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    return await _on_a_thread(functools.partial(function, *args, **kwargs))


async def call_tool_function(function: Callable[..., Any], tool: str, caller: str, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a tool's function as `call_user` does, within the tool's and the caller's shares of threads.

    A user's async function never runs on the hub's loop. Raises `LimitError` before the function is called.
    """
    if inspect.iscoroutinefunction(function):
        work = function(*args, **kwargs)
    else:
        work = await _in_tool_thread(functools.partial(function, *args, **kwargs), tool, caller)
        if not inspect.isawaitable(work):
            return work
    if (getattr(function, "__module__", None) or "").startswith(("requisite_hub.", "requisite_hub_servers.")):
        return await work  # Our own code does not block, and its connections belong to this loop.
    origin = _users_loop.get()
    if meter.current.get():
        work = meter.timed_steps(work, _count_outside)
    return await cross(work, origin if origin and origin.is_running() else _tools_loop())


def _count_outside(seconds: float) -> None:
    """Python on any other thread takes the interpreter's lock from the hub's loop."""
    if seconds > _TRIFLE:
        loop().call_soon_threadsafe(meter.count_outside, seconds)


async def _in_tool_thread(work: Callable[[], T], tool: str, caller: str) -> T:
    if meter.current.get():
        work = functools.partial(meter.timed, work, _count_outside)
    threads = _tool_threads
    threads.take(tool, caller)
    outcome = None
    try:
        outcome = _on_a_thread(work, functools.partial(threads.give_back, tool, caller, abandoned=True))
        return await outcome
    finally:
        if outcome and outcome.cancelled():
            threads.abandon(tool, caller)
        else:
            threads.give_back(tool, caller)


async def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function without blocking the hub.

    A plain one gets a thread. An async one runs on the loop that the call came from, where its own connections live.
    """
    if inspect.iscoroutinefunction(function):
        work = function(*args, **kwargs)
    else:
        work = await in_thread(function, *args, **kwargs)
        if not inspect.isawaitable(work):
            return work
    origin = _users_loop.get()
    if origin is None or not origin.is_running():
        return await work
    return await cross(work, origin)


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start background work on the hub's loop. It inherits no caller's context, and a failure is logged."""
    task = asyncio.get_running_loop().create_task(work, context=contextvars.Context())
    _background.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    _background.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("Background work failed", exc_info=error)


async def stop(*tasks: asyncio.Task[Any] | None) -> None:
    """Cancel tasks, and wait until they have ended."""
    running = [task for task in tasks if task and not task.done()]
    for task in running:
        task.cancel()
    if running:
        await asyncio.wait(running)
