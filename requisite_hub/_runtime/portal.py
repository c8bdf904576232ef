"""The one event loop that every hub in the process lives on, and the ways onto it and back.

Pipes and sockets belong to a loop. Keeping them all on a loop of our own lets one hub serve sync code, a notebook's
running loop and a web application at the same time.
"""

import asyncio
import contextlib
import contextvars
import inspect
import os
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from requisite_hub._runtime.redaction import log
from requisite_hub._runtime.threads import Threads
from requisite_hub.errors import HubError

T = TypeVar("T")

_users_loop = contextvars.ContextVar[asyncio.AbstractEventLoop | None]("users_loop", default=None)
_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_threads = Threads()
_background: set[asyncio.Task[Any]] = set()


def loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            if sys.platform == "win32":
                _loop = asyncio.new_event_loop()
            else:
                import uvloop

                _loop = uvloop.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="requisite-hub", daemon=True).start()
        return _loop


def _forget_loop() -> None:
    global _loop, _lock, _threads
    _loop, _lock, _threads = None, threading.Lock(), Threads()


if sys.platform != "win32":
    # A forked child, such as a web server's worker, has none of its parent's threads.
    os.register_at_fork(after_in_child=_forget_loop)


def on_loop() -> bool:
    return _loop is not None and asyncio._get_running_loop() is _loop


async def _on_behalf_of(origin: asyncio.AbstractEventLoop | None, work: Awaitable[T]) -> T:
    _users_loop.set(origin)
    return await work


def run(work: Coroutine[Any, Any, T]) -> T:
    """Wait for `work` from sync code."""
    if on_loop():
        work.close()
        raise HubError("A sync call would block the hub here. Await its async form (acall, arun, arequires).")
    future = asyncio.run_coroutine_threadsafe(_on_behalf_of(None, work), loop())
    try:
        # Python handles signals on the main thread only, and one that lands on another does not wake it.
        while not future.done():
            with contextlib.suppress(TimeoutError):
                return future.result(0.5)
        return future.result()
    finally:
        future.cancel()  # Ctrl-C ends the work too.


def apply(change: Callable[[], T]) -> T:
    """Make a quick change to a hub's state, from any thread."""

    async def changing() -> T:
        return change()

    return change() if on_loop() else run(changing())


async def cross(
    work: Awaitable[T], there: asyncio.AbstractEventLoop, origin: asyncio.AbstractEventLoop | None = None
) -> T:
    """Await `work` on another loop. Users' async functions that it calls run on `origin`."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_on_behalf_of(origin, work), there))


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


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    outcome, context = Future[T](), contextvars.copy_context()

    def job() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(context.run(function, *args, **kwargs))
            except (
                StopIteration,
                SystemExit,
                asyncio.CancelledError,
            ) as error:  # Awaiting these would hang or stop the loop.
                outcome.set_exception(RuntimeError(f"it raised {error!r}"))
            except BaseException as error:
                outcome.set_exception(error)

    _threads.start(job)
    return await asyncio.wrap_future(outcome)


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
