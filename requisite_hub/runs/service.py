"""Recorded and durable runs. The store is opened, and DBOS imported, only when a run needs them."""

import asyncio
import contextvars
from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.runs import Runnable
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.plain import PlainRuns
from requisite_hub.runs.starts import Start, token_of
from requisite_hub.runs.tools import HubRun

if TYPE_CHECKING:
    from requisite_hub.runs.runner import HubRunner
    from requisite_hub.runs.supervisor import Supervisor
    from requisite_hub.runs.waiter import Waiter


class Runs:
    def __init__(self, needs: RunNeeds, runner: "HubRunner") -> None:
        self.needs = needs
        self.runner = runner
        self.offered: dict[str, Runnable] = {}
        """The durable agents and workflows that are published."""
        self.plain = PlainRuns(self)
        self._supervisor: Supervisor | None = None
        self._waking: asyncio.Task[None] | None = None

    def offer(self, runnable: Runnable) -> None:
        if runnable.durable:
            self.offered[runnable.name] = runnable
            self.needs.local.publish_own(HubRun(self))
            if self.needs.started():
                self.wake()
        else:
            self.withdraw(runnable.name)

    def withdraw(self, name: str) -> None:
        if self.offered.pop(name, None) and not self.offered:
            self.needs.local.withdraw_own("hub_run")

    async def start(self) -> None:
        if self.offered:
            self.wake()

    def wake(self) -> None:
        """See that the supervisor is at work, once the hub serves."""
        if self._supervisor and self.needs.environment.serving:
            self._supervisor.wake()
        elif self._waking is None or self._waking.done():
            self._waking = portal.spawn(self._wake_when_serving())

    async def _wake_when_serving(self) -> None:
        while not self.needs.environment.serving:
            await asyncio.sleep(0.5)
        (await self.supervisor()).wake()

    async def supervisor(self) -> "Supervisor":
        if self._supervisor is None:
            module = await portal.in_thread(import_module, "requisite_hub.runs.supervisor")
            self._supervisor = self._supervisor or module.Supervisor(self)
        return self._supervisor

    async def waiter(self, run: str | None, context: CallContext) -> "Waiter":
        """Of a run that is yet to start, if none is given."""
        supervisor = await self.supervisor()
        durable = await supervisor.durable()
        from requisite_hub.runs.waiter import Waiter

        return Waiter(supervisor, durable, run or durable.new_id(), context)

    async def checked(self, runnable: Runnable, prompt: str, context: CallContext, options: Json) -> Start:
        """A run that lacks what it requires is refused before anything is stored."""
        await self.needs.guard.require(context.but(scope=runnable.scope(self.runner)))
        token = token_of(context.caller, self.needs)
        return Start(runnable, prompt, context, options, contextvars.copy_context(), token)

    async def stop(self) -> None:
        await portal.stop(self._waking)
        if self._supervisor or self.plain.pending:
            try:
                await (await self.supervisor()).close()
            finally:
                self._supervisor = None
