"""Runs agents and workflows on a hub, and publishes them as tools."""

import itertools
import secrets
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.errors import HubError, LimitError
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Run, Runnable, RunResult
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.steps import Steps
from requisite_hub.core.tools import Tool, Toolset

if TYPE_CHECKING:
    from requisite_hub.hub.engine import Engine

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
    def __init__(self, engine: "Engine", client: Toolset) -> None:
        self._engine, self.client, self.events, self.service = engine, client, engine.events, engine.service
        self.model_gates: list[Callable[[CallContext], Awaitable[None]]] = []

    def as_tool(self, runnable: Runnable) -> Tool:
        return RunnableTool(runnable, self, self._engine.config.settings.limits.run_timeout)

    def register(self, owner: str, runnables: dict[str, Runnable]) -> None:
        self._engine.publish(owner, {name: self.as_tool(runnable) for name, runnable in runnables.items()})

    def runnables(self, kind: str) -> dict[str, Runnable]:
        tools = self._engine.namespace.declarations.tools
        return {
            name: tool.runnable
            for name, tool in tools.items()
            if isinstance(tool, RunnableTool) and tool.runnable.kind == kind
        }

    async def run(
        self, runnable: Runnable, prompt: str, context: CallContext, steps: Steps | None = None, **options: Any
    ) -> RunResult:
        await self._engine.start()
        if context.depth >= (limit := self._engine.config.settings.limits.depth):
            raise LimitError(f"Runs are nested {limit} deep, so '{runnable.name}' was not started. See limits.depth.")
        outward, count = context.progress, itertools.count(1)

        def report(message: str) -> None:
            if outward:
                outward(next(count), None, message)

        inner = context.but(
            scope=runnable.scope(self),
            depth=context.depth + 1,
            unseen=True,
            direct=False,
            pinned=None,
            relay={"_meta": meta} if (meta := (context.relay or {}).get("_meta")) else None,
            progress=outward and (lambda done, total, message: report(message or f"{done:g} of {total or '?'}")),
            granted=set() if context.granted is None else context.granted,
        )
        inner.run = run = Run(secrets.token_hex(8), runnable.name, self, inner, steps or Steps(), report)
        await self._engine.guard.require(inner)
        facts = {"run": run.id, "name": run.name, "caller": context.caller.id, "parent": context.run and context.run.id}
        self.events.emit("run_started", **facts)
        started, status = perf_counter(), "failed"
        try:
            result = await runnable.execute(prompt, run, **options)
            status = "done"
            return result
        finally:
            self.events.emit("run_ended", **facts, status=status, seconds=perf_counter() - started)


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
            return Result.of_text(
                (await self._runner.run(self.runnable, arguments["prompt"], context, **options)).content
            )
        except HubError as error:
            return Result.error(str(error), "run_failed")
