"""Runs agents and workflows on a hub, and publishes them as tools."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.agents.shared import Shared
from requisite_hub.core.batches import Batch
from requisite_hub.core.context import Approval, Approver, CallContext, Scope, Verdict
from requisite_hub.core.questions import RunError
from requisite_hub.core.results import Result
from requisite_hub.core.run_results import RunControl
from requisite_hub.core.runs import Run, Runnable, RunResult
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.steps import Steps
from requisite_hub.core.tools import Tool, Toolset
from requisite_hub.errors import ConfigError, HubError, LimitError
from requisite_hub.policy.limited import UNCOUNTED
from requisite_hub.runs import tools
from requisite_hub.runs.execution import RunExecutor
from requisite_hub.runs.needs import RunNeeds
from requisite_hub.runs.service import Runs
from requisite_hub.runs.starts import Start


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
        self._needs = needs
        self._executor = RunExecutor(needs, self)
        self.runs = Runs(needs, self._executor)
        self._registered: dict[str, dict[str, Runnable]] = {}

    def as_tool(self, runnable: Runnable) -> Tool:
        if runnable.durable:
            self.runs.offered[runnable.name] = runnable
            self._needs.local.publish_own(tools.HubRun(self.runs))
            if self._needs.started():
                self.runs.wake_if_needed()
        else:
            self._withdraw(runnable.name)
        return RunnableTool(runnable, self, self._needs.config.settings.limits.run_timeout)

    def _withdraw(self, name: str) -> None:
        if self.runs.offered.pop(name, None) and not self.runs.offered:
            self._needs.local.withdraw_own("hub_run")
            if self._needs.started():
                self.runs.wake_if_needed()

    def register(self, owner: str, runnables: dict[str, Runnable]) -> None:
        for name, runnable in self._registered.get(owner, {}).items():
            if self.runs.offered.get(name) is runnable:
                self._withdraw(name)
        self._registered[owner] = runnables
        self._needs.local.publish(owner, {name: self.as_tool(runnable) for name, runnable in runnables.items()})

    def runnables(self, kind: str) -> dict[str, Runnable]:
        return {
            name: tool.runnable
            for name, tool in self._needs.local.tools.items()
            if isinstance(tool, RunnableTool) and tool.runnable.kind == kind
        }

    async def run(
        self, runnable: Runnable, prompt: str, context: CallContext, steps: Steps | None = None, **options: Any
    ) -> RunResult:
        # An application may start what it likes for its users, short of what their profile denies or holds.
        from_application = context.run is None and not context.needs_approval
        admitted = from_application and not (context.profile.deny or context.profile.approve)
        return await self._run(Start(runnable, prompt, context, options, admitted), steps, by_name=False)

    async def call(self, runnable: Runnable, prompt: str, context: CallContext, options: Json) -> Result:
        """Runs it as a tool, whose call has passed the guard."""
        start = Start(runnable, prompt, context, options)
        if runnable.durable and context.run is None:
            await self._check_depth(start)
            start.uncounted = UNCOUNTED.get()
            return await tools.call(self.runs, start, options.pop("key", None))
        result = await self._run(start, None, by_name=True)
        if result.status == "stopped" and runnable.kind == "workflow":  # An agent's own tool may end its run.
            return Result.error(f"'{runnable.name}' was stopped before its end.", "run_cancelled")
        return tools.answer(result)

    async def run_batch(self, batch: Batch[Runnable], run: Run) -> list[RunResult | Exception | None] | None:
        return await self.runs.run_batch(batch, run)

    async def control(self, run_id: str, context: CallContext) -> RunControl:
        """Returns what steers one of the caller's own durable runs. Raises `RunError` for any other."""
        row = await (await self.runs.desk(context)).find_own(run_id)
        if row.definition is None:
            raise RunError(f"Run {run_id} is not durable, so only the code that started it can steer it.")
        return await self.runs.waiter(row.id, row.name, context)

    async def admit_step(self, run: Run) -> None:
        await self._executor.admit_step(run)

    async def _run(self, start: Start, steps: Steps | None, *, by_name: bool) -> RunResult:
        runnable, context = start.runnable, start.context
        key = start.options.pop("key", None)
        await self._check_depth(start)
        if self._needs_checkpoints(runnable, context):
            return await self._run_durably(start, key)
        if key is not None:
            raise ConfigError(f"'{runnable.name}' takes no `key` here: only a durable run of its own can have one.")
        if steps is not None:
            return await self._execute(start, self._executor.prepare(runnable, context, steps))
        if context.run:
            async with context.run.steps.inside(runnable.name, [start.prompt, start.options], by_name=by_name) as inner:
                return await self._execute(start, self._executor.prepare(runnable, context, inner))
        run = self._executor.prepare(runnable, context, Steps())
        if not self._needs.environment.serving:
            if context.approver:
                ask = functools.partial(self._ask_someone_else, context)
                run.context.approver = _unless_it_is_anothers(context.approver, ask)
            return await self._execute(start, run)
        recording = self.runs.recording(run, start.prompt)
        ask = functools.partial(self.runs.approve_in_plain_run, run.id, context)
        run.context.approver = _unless_it_is_anothers(context.approver, ask) if context.approver else ask
        return await self.runs.recordings.record(recording, self._execute(start, run), str)

    async def _ask_someone_else(self, context: CallContext, approval: Approval) -> Verdict:
        verdict = await self._needs.approvals.ask(approval, context)
        return False if verdict is None else verdict

    def _execute(self, start: Start, run: Run) -> Awaitable[RunResult]:
        return self._executor.execute(start.runnable, start.prompt, run, start.options, admitted=start.admitted)

    async def _run_durably(self, start: Start, key: object) -> RunResult:
        outer = start.context.run
        waiter, values = await self.runs.prepare(start, key, start.context)
        # A run around this one needs its answer, and has no use for an id.
        result = waiter.outcome(await waiter.start(values, through_waits=outer is not None))
        if outer:
            for step in result.trace:
                outer.ledger.record(step)
        return result

    async def _check_depth(self, start: Start) -> None:
        await self._needs.start()
        limit = self._needs.config.settings.limits.depth
        if start.context.depth >= limit:
            name = start.runnable.name
            raise LimitError(f"Runs are nested {limit} deep, so '{name}' was not started. See limits.depth.")

    def _needs_checkpoints(self, runnable: Runnable, context: CallContext) -> bool:
        """Inside a durable run it has that run's. A plain run's own rules must hold for it, and cannot be stored."""
        outer = context.run
        if not runnable.durable or outer is None:
            return runnable.durable
        if outer.steps.durable:
            return False
        if context.profile.parts is not None:
            rule = "a policy"
        elif any(ledger.budget_usd is not None for ledger in outer.ledger.outward()):
            rule = "a budget"
        elif outer.hooks:
            rule = "hooks"
        else:
            return True
        warning = (
            f"'{runnable.name}' runs without checkpoints here: the plain run '{outer.name}' around it has {rule}, "
            "which a restart would lose. Make the outermost run durable too."
        )
        log.warning("%s", warning)
        outer.report(warning)
        return False


def _unless_it_is_anothers(own: Approver, anothers: Approver) -> Approver:
    """The code that started a run speaks for its caller, who has no say under `approved_by`."""
    return lambda approval: anothers(approval) if approval.approved_by else own(approval)


class RunnableTool(Tool):
    def __init__(self, runnable: Runnable, runner: HubRunner, timeout: float) -> None:
        self.runnable = runnable
        self.timeout = timeout
        self.definition = runnable.tool_definition()
        self._runner = runner
        self._checker = Checker(self.definition["inputSchema"])

    @property
    def scope(self) -> Scope:
        return self.runnable.scope(self._runner)

    async def call(self, arguments: Json, context: CallContext) -> Result:
        if faults := self._checker.faults(arguments):
            return wrong_arguments(self.name, self.definition["inputSchema"], faults)
        try:
            prompt, options = self.runnable.read_call(arguments, (context.relay or {}).get("_meta") or {})
            return await self._runner.call(self.runnable, prompt, context, options)
        except HubError as error:
            return Result.error(str(error), "run_failed")
