"""A workflow: agents in a row, each given the answer of the one before."""

from typing import Any, Self

from requisite_hub.core.context import Scope
from requisite_hub.core.errors import ConfigError
from requisite_hub.core.runs import Run, Runnable, Runner, RunResult


class Workflow(Runnable):
    kind = "workflow"

    def __init__(self, name: str, *, description: str = "") -> None:
        self.name, self.description = name, description
        self.members: list[Runnable] = []
        self._scope = Scope()

    def sequential(self) -> Self:
        return self

    def add(self, member: Runnable) -> Self:
        self.members.append(member)
        self.binding = self.binding or member.binding
        return self

    def scope(self, runner: Runner) -> Scope:
        members = tuple(member.scope(runner) for member in self.members)
        if members != self._scope.members:
            self._scope = Scope(members=members)
        return self._scope

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        if not self.members:
            raise ConfigError(f"Workflow '{self.name}' has no steps. Add an agent to it.")
        outcome = RunResult(prompt)
        for index, member in enumerate(self.members):
            result = await run.nested(member, outcome.content, str(index))
            outcome = RunResult(result.content, outcome.tool_calls_executed + result.tool_calls_executed)
        return outcome
