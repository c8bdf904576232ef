"""Recorded and durable runs. The store is opened, and DBOS imported, only when a run needs them."""

import asyncio
import contextvars
import functools
from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub.core import portal
from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.runs import Runnable
from requisite_hub.hub.part import Part
from requisite_hub.hub.run_handle import RunsHandle as RunsHandle
from requisite_hub.hub.run_plain import PlainRuns
from requisite_hub.hub.run_starts import Start, token_of
from requisite_hub.hub.run_tools import HubRun, answer_task

if TYPE_CHECKING:
    from requisite_hub.hub.engine import Engine
    from requisite_hub.hub.run_following import Follower
    from requisite_hub.hub.run_keeper import Keeper


class Runs(Part):
    def __init__(self, engine: "Engine") -> None:
        super().__init__(engine)
        self.offered: dict[str, Runnable] = {}
        """The durable agents and workflows that are published."""
        self.plain = PlainRuns(self)
        self._keeper: Keeper | None = None
        self._waking: asyncio.Task[None] | None = None

    def offer(self, runnable: Runnable) -> None:
        if runnable.durable:
            self.offered[runnable.name] = runnable
            self.engine.tasks.local = functools.partial(answer_task, self)
            self.engine.namespace.declarations.own["hub_run"] = HubRun(self)
            if self.engine.started:
                self.wake()
        else:
            self.withdraw(runnable.name)

    def withdraw(self, name: str) -> None:
        if self.offered.pop(name, None) and not self.offered:
            self.engine.namespace.declarations.own.pop("hub_run", None)

    async def start(self) -> None:
        if self.offered:
            self.wake()

    def wake(self) -> None:
        """See that the keeper is at work, once the hub serves."""
        if self._keeper and self.engine.surroundings.serving:
            self._keeper.wake()
        elif self._waking is None or self._waking.done():
            self._waking = portal.spawn(self._wake_when_serving())

    async def _wake_when_serving(self) -> None:
        while not self.engine.surroundings.serving:
            await asyncio.sleep(0.5)
        (await self.keeper()).wake()

    async def keeper(self) -> "Keeper":
        if self._keeper is None:
            module = await portal.in_thread(import_module, "requisite_hub.hub.run_keeper")
            self._keeper = self._keeper or module.Keeper(self)
        return self._keeper

    async def follower(self, run: str | None, context: CallContext) -> "Follower":
        """Of a run that is yet to start, if none is given."""
        keeper = await self.keeper()
        durable = await keeper.durable()
        from requisite_hub.hub.run_following import Follower

        return Follower(keeper, durable, run or durable.new_id(), context)

    async def checked(self, runnable: Runnable, prompt: str, context: CallContext, options: Json) -> Start:
        """A run that lacks what it requires is refused before anything is stored."""
        await self.engine.guard.require(context.but(scope=runnable.scope(self.engine.runner)))
        token = token_of(context.caller, self.engine)
        return Start(runnable, prompt, context, options, contextvars.copy_context(), token)

    async def stop(self) -> None:
        await portal.stop(self._waking)
        if self._keeper or self.plain.pending:
            try:
                await (await self.keeper()).close()
            finally:
                self._keeper = None
