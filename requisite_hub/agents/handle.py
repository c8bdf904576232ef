"""The handle on a run in the background."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic

from typing_extensions import TypeVar

from requisite_hub._runtime import portal
from requisite_hub.agents import listening
from requisite_hub.agents.events import RunEvent
from requisite_hub.agents.watcher import Hold
from requisite_hub.core.run_results import RunResult
from requisite_hub.models import batches

T = TypeVar("T", default=Any)


class RunHandle(Generic[T]):
    """A run that goes on in the background, as `start` returns it. It works from any thread or loop."""

    def __init__(self, id: str, hold: Hold) -> None:
        self.id = id
        """The run's id."""
        self._hold = hold

    def result(self) -> RunResult[T]:
        """Waits until the run ends or waits for a person. Raises what the run failed with."""
        return portal.run(self._hold.result())

    async def aresult(self) -> RunResult[T]:
        """Does what `result` does, in async code."""
        return await portal.hop(self._hold.result())

    def events(self) -> Iterator[RunEvent]:
        """Yields `Started`, the events not yet read, and last `Finished`. Leaving early stops nothing."""
        yield from batches.iterate(self._hold.watcher.batches(listening.every))

    async def aevents(self) -> AsyncIterator[RunEvent]:
        """Does what `events` does, in async code."""
        async for event in batches.aiterate(self._hold.watcher.batches(listening.every)):
            yield event

    def stop(self) -> None:
        """Ends the run for good. Its result then has the status `stopped`, and what it had done so far."""
        if portal.on_loop():
            portal.spawn(self._hold.stop())
        else:
            portal.run(self._hold.stop())

    async def astop(self) -> None:
        """Does what `stop` does, in async code."""
        await portal.hop(self._hold.stop())

    def __repr__(self) -> str:
        return f"RunHandle({self.id!r})"
