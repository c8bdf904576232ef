"""What a tool or hook may know about its call and its run."""

import contextvars
import functools
import inspect
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any, ParamSpec, TypeVar, cast

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Caller, Progress
from requisite_hub.core.home import ENCLOSING

P = ParamSpec("P")
T = TypeVar("T")
_ONE_ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
_UNREPORTED = 64
"""A tool that reports faster than the hub can pass it on loses its oldest reports."""
_END: Any = object()


def _read_inside(variables: contextvars.Context, items: Generator[T, Any, Any]) -> Iterator[T]:
    try:
        while (item := variables.run(next, items, _END)) is not _END:
            yield item
    finally:
        variables.run(items.close)


class ToolContext:
    """What a tool, node, hook or `instructions` function knows of its call. A tool's schema leaves it out."""

    def __init__(self, context: CallContext) -> None:
        self._context = context
        self._unreported = deque[tuple[float, float | None, str | None]](maxlen=_UNREPORTED)
        self._state: Json = {}

    @property
    def caller(self) -> Caller:
        """Whose call this is, with their `attributes`."""
        return self._context.caller

    @property
    def deps(self) -> Any:
        """What the application gave as `Hub(deps=)`, such as a database pool. It is never stored."""
        return self._context.home.deps if self._context.home else None

    @property
    def session_id(self) -> str | None:
        """The id of the conversation that the run continues, if any."""
        return self._context.run.session_id if self._context.run else None

    @property
    def call_id(self) -> str | None:
        """The model's id for this call, inside an agent."""
        return self._context.call_id

    @property
    def run_id(self) -> str | None:
        """The id of the run that made this call, if any."""
        return self._context.run.id if self._context.run else None

    @property
    def run_name(self) -> str | None:
        """The agent or workflow that is running, if any."""
        return self._context.run.name if self._context.run else None

    @property
    def state(self) -> Json:
        """A dictionary that the tools and hooks of one run share. Outside a run it lasts for the call."""
        return self._context.run.state if self._context.run else self._state

    def bind(self, function: Callable[P, T]) -> Callable[P, T]:
        """Returns the function for a thread or a queue. The runs and calls that it starts are part of this call."""
        variables = contextvars.copy_context()
        variables.run(ENCLOSING.set, self._context)

        @functools.wraps(function)
        def bound(*args: P.args, **keywords: P.kwargs) -> T:
            own = variables.copy()  # Threads cannot share one.
            value: Any = own.run(function, *args, **keywords)
            if inspect.isgenerator(value):  # A stream's run begins only when it is read.
                return cast(T, _read_inside(own, value))
            if inspect.isasyncgen(value):
                return cast(T, self._aread_inside(value))
            return cast(T, self._awaited_inside(value) if inspect.iscoroutine(value) else value)

        @functools.wraps(function)
        async def awaited(*args: P.args, **keywords: P.kwargs) -> Any:
            return await cast(Awaitable[Any], bound(*args, **keywords))

        # A scheduler gives a plain function to a thread, and never awaits what it returns.
        return cast(Callable[P, T], awaited) if inspect.iscoroutinefunction(function) else bound

    async def _awaited_inside(self, work: Any) -> Any:
        token = ENCLOSING.set(self._context)
        try:
            return await work
        finally:
            ENCLOSING.reset(token)

    async def _aread_inside(self, items: AsyncGenerator[T, Any]) -> AsyncIterator[T]:
        try:
            while (item := await self._awaited_inside(anext(items, _END))) is not _END:
                yield item
        finally:
            await self._awaited_inside(items.aclose())

    def stop(self) -> None:
        """Ends the run once this call is over."""
        if self._context.run:
            self._context.run.ledger.stopped = True

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Tells the host how far the work is."""
        if report := self._context.progress:
            self._unreported.append((done, total, message))
            if len(self._unreported) < _UNREPORTED:  # Otherwise the hub's loop has been woken already.
                portal.loop().call_soon_threadsafe(self._report, report)

    def _report(self, report: Progress) -> None:
        for _ in range(len(self._unreported)):
            report(*self._unreported.popleft())

    async def aask(self, message: str, schema: Json | None = None) -> Json | None:
        """Does what `ask` does, in async code."""
        return await portal.hop(self._context.ask_form(message, schema or _ONE_ANSWER))

    def ask(self, message: str, schema: Json | None = None) -> Json | None:
        """Asks the user to fill in a form, by default of one field called `answer`. None means that they declined."""
        return portal.run(self.aask(message, schema))
