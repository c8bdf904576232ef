"""Measures the processor time that a request takes, on the hub's loop and away from it."""

import contextvars
import types
from collections.abc import Awaitable, Callable, Generator
from time import thread_time
from typing import Any, TypeVar

T = TypeVar("T")

MOST = 0.1
"""Seconds that count of one piece of work away from the loop. A long job must not keep its caller waiting for long."""

current = contextvars.ContextVar[Callable[[float], None] | None]("meter", default=None)
"""Counts seconds against the caller of this request, where callers are paced. It is called on the hub's loop."""


def count_outside(seconds: float) -> None:
    if count := current.get():
        count(min(seconds, MOST))


def timed(work: Callable[[], T], report: Callable[[float], object]) -> T:
    started = thread_time()
    try:
        return work()
    finally:
        report(thread_time() - started)


@types.coroutine
def timed_steps(work: Awaitable[T], report: Callable[[float], object]) -> Generator[Any, None, T]:
    """Awaits `work`, and reports the longest that it has held its loop. Between its steps, others have a go."""
    steps = work.__await__()
    longest = 0.0
    thrown: BaseException | None = None
    try:
        while True:
            started = thread_time()
            try:
                awaited = steps.send(None) if thrown is None else steps.throw(thrown)
            except StopIteration as end:
                value: T = end.value
                return value
            finally:
                thrown = None
                longest = max(longest, thread_time() - started)
            try:
                yield awaited
            except BaseException as error:
                thrown = error
    finally:
        report(longest)
