"""Runs agents and workflows on a hub, and publishes them as tools."""

import asyncio
import functools
import itertools
import secrets
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.agents.shared import Shared
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Run, Runnable, RunResult
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.steps import Steps
from requisite_hub.core.tools import Tool, Toolset
from requisite_hub.errors import CapabilityError, HubError, LimitError
from requisite_hub.runs import tools
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.plain import Recording
from requisite_hub.runs.service import Runs

_PARENT = "requisite-hub/parent"
_INPUT = {
    "type": "object",
    "properties": {
        "prompt": {"type": "string", "description": "The task or question."},
        "conversation": {"type": "string", "description": "Calls with the same id continue one conversation."},
    },
    "required": ["prompt"],
    "additionalProperties": False,
}


class HubRunner:
    def __init__(
        self,
        needs: RunNeeds,
        client: Toolset,
        shared: Shared,
        *,
        model_gates: list[Callable[[CallContext], Awaitable[None]]],
    ) -> None:
        self.client = client
        self.events = needs.environment.events
        self.shared = shared
        self.model_gates = model_gates
        self.runs = Runs(needs, self)
        self._needs = needs
        self._registered: dict[str, dict[str, Runnable]] = {}

    def as_tool(self, runnable: Runnable) -> Tool:
        self.runs.offer(runnable)
        return RunnableTool(runnable, self, self._needs.config.settings.limits.run_timeout)

    def register(self, owner: str, runnables: dict[str, Runnable]) -> None:
        for name, runnable in self._registered.get(owner, {}).items():
            if self.runs.offered.get(name) is runnable:
                self.runs.withdraw(name)
        self._registered[owner] = runnables
        self._needs.local.publish(owner, {name: self.as_tool(runnable) for name, runnable in runnables.items()})

    def runnables(self, kind: str) -> dict[str, Runnable]:
        tools = self._needs.local.tools
        return {
            name: tool.runnable
            for name, tool in tools.items()
            if isinstance(tool, RunnableTool) and tool.runnable.kind == kind
        }

    async def run(
        self, runnable: Runnable, prompt: str, context: CallContext, steps: Steps | None = None, **options: Any
    ) -> RunResult:
        await self._admit(runnable, context)
        if self._needs_checkpoints(runnable, context):
            waiter = await self.runs.waiter(None, context)
            start = await self.runs.checked(runnable, prompt, context, options)
            # A run around this one needs its answer, and has no use for an id.
            result = waiter.result(await waiter.start(start, through_waits=context.run is not None))
            for step in result.trace if context.run else ():
                context.run.ledger.record(step)
            return result
        if steps is not None:
            return await self.execute(runnable, prompt, self.prepare(runnable, context, steps), options)
        if context.run:
            async with context.run.steps.inside(runnable.name) as inner:
                return await self.execute(runnable, prompt, self.prepare(runnable, context, inner), options)
        if not self._needs.environment.serving:
            return await self.execute(runnable, prompt, self.prepare(runnable, context, Steps()), options)
        run, recording = self.prepare(runnable, context, Steps()), Recording(prompt)
        run.steps.note = recording.note
        run.context.approver = context.approver or functools.partial(self.runs.plain.approve, run.id, context)
        return await self.runs.plain.record(recording, run, self.execute(runnable, prompt, run, options))

    async def call(self, runnable: Runnable, prompt: str, context: CallContext, options: Json) -> Result:
        """Run it as a tool."""
        if runnable.durable and context.run is None:
            await self._admit(runnable, context)
            return await tools.call(self.runs, runnable, prompt, context, options)
        result = await self.run(runnable, prompt, context, **options)
        return tools.answer(result.content, result.status)

    async def run_batch(self, batch: Any, run: Run) -> None:
        return None

    async def admit_step(self, run: Run) -> None:
        """Raises `CapabilityError` if the run's caller has lost the right to it."""
        if why := await self._needs.guard.lapse(run.context):
            raise CapabilityError(f"'{run.name}' cannot go on. {why}")

    async def _admit(self, runnable: Runnable, context: CallContext) -> None:
        await self._needs.start()
        if context.depth >= (limit := self._needs.config.settings.limits.depth):
            raise LimitError(f"Runs are nested {limit} deep, so '{runnable.name}' was not started. See limits.depth.")

    def _needs_checkpoints(self, runnable: Runnable, context: CallContext) -> bool:
        """Inside a durable run it has that run's. A plain run's own rules must hold for it, and cannot be stored."""
        outer = context.run
        if not runnable.durable or outer is None:
            return runnable.durable
        if outer.steps.durable:
            return False
        narrowed = context.profile is not self._needs.callers.profile_of(context.caller)
        budgeted = any(ledger.budget_usd is not None for ledger in outer.ledger.outward())
        if rule := "a policy" if narrowed else "a budget" if budgeted else "hooks" if outer.hooks else None:
            warning = (
                f"'{runnable.name}' runs without checkpoints here: the plain run '{outer.name}' around it has {rule}, "
                "which a restart would lose. Make the outermost run durable too."
            )
            log.warning("%s", warning)
            outer.report(warning)
        return not rule

    def prepare(self, runnable: Runnable, context: CallContext, steps: Steps, id: str | None = None) -> Run:
        outward, count = context.progress, itertools.count(1)

        def report(message: str) -> None:
            if outward:
                outward(next(count), None, message)

        inner = context.but(
            scope=runnable.scope(self),
            depth=context.depth + 1,
            needs_approval=True,
            direct=False,
            pinned=None,
            relay={"_meta": meta} if (meta := (context.relay or {}).get("_meta")) else None,
            progress=outward and (lambda done, total, message: report(message or f"{done:g} of {total or '?'}")),
            granted=set() if context.granted is None else context.granted,
        )
        inner.run = run = Run(id or secrets.token_hex(8), runnable.name, self, inner, steps, report)
        if steps.durable:
            steps.safe_to_repeat = functools.partial(self._safe_to_repeat, inner)
        run.state[_PARENT] = context.run and context.run.id
        return run

    async def _safe_to_repeat(self, context: CallContext, name: str) -> bool:
        entry = await self._needs.guard.entry(name, context)
        return entry is not None and entry.safe_to_repeat

    async def _require(self, run: Run) -> None:
        for attempt in itertools.count():
            try:
                with run.steps.preparing():
                    await self._needs.guard.require(run.context)
                return
            except CapabilityError as error:
                if not await run.steps.try_again(run.name, str(error), attempt):
                    raise

    async def execute(self, runnable: Runnable, prompt: str, run: Run, options: Json) -> RunResult:
        facts = {"run": run.id, "name": run.name, "kind": runnable.kind, "caller": run.context.caller.id}
        facts["parent"] = run.state.pop(_PARENT)
        async with run.steps.checking("function", run.name):
            await self._require(run)
        self.events.emit("run_started", **facts)
        started, ending = perf_counter(), {"status": "failed"}
        try:
            result = await runnable.execute(prompt, run, **options)
            ending = {"status": "done", "content": result.content}
            self.events.emit("message", **facts, content=result.content)
            return result
        except asyncio.CancelledError:
            ending = {"status": "paused" if run.steps.resting else "cancelled"}
            raise
        finally:
            seconds = perf_counter() - started
            self.events.emit("run_ended", **facts, **ending, seconds=seconds, cost_usd=run.ledger.cost_usd)


class RunnableTool(Tool):
    def __init__(self, runnable: Runnable, runner: HubRunner, timeout: float) -> None:
        self.runnable, self._runner, self.timeout = runnable, runner, timeout
        description = (
            runnable.description or f"Give a task to the {runnable.kind} '{runnable.name}' and get its answer."
        )
        self.definition = {"name": runnable.name, "description": description, "inputSchema": _INPUT}
        self._checker = Checker(_INPUT)

    @property
    def scope(self) -> Scope:
        return self.runnable.scope(self._runner)

    async def call(self, arguments: Json, context: CallContext) -> Result:
        if faults := self._checker.faults(arguments):
            return wrong_arguments(self.name, _INPUT, faults)
        options = {"session_id": arguments["conversation"]} if "conversation" in arguments else {}
        try:
            return await self._runner.call(self.runnable, arguments["prompt"], context, options)
        except HubError as error:
            return Result.error(str(error), "run_failed")
