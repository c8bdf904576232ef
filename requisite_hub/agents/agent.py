"""An agent: a model, its instructions, and what it may reach."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from requisite_hub.agents.loop import converse
from requisite_hub.core.context import Scope
from requisite_hub.core.functions import as_tool
from requisite_hub.core.runs import Borrowed, Run, Runnable, Runner, RunResult
from requisite_hub.core.tools import Tool
from requisite_hub.models.messages import Model
from requisite_hub.models.providers import Providers


class Agent(Runnable):
    kind = "agent"

    def __init__(
        self,
        name: str,
        *,
        model: str | Model,
        instructions: str = "",
        description: str = "",
        tools: Borrowed | Iterable[Tool | Borrowed | Callable[..., Any]] = (),
        requires: Iterable[str] = (),
        max_iterations: int = 10,
    ) -> None:
        self.name, self.model, self.instructions, self.description = name, model, instructions, description
        self.max_iterations = max_iterations
        given = [tools] if isinstance(tools, Borrowed) else list(tools)
        self._borrowed = [item for item in given if isinstance(item, Borrowed)]
        self._own = tuple(as_tool(item) for item in given if not isinstance(item, Borrowed))
        self._requires = (requires,) if isinstance(requires, str) else tuple(requires)
        self._scope: tuple[Runner, Scope] | None = None
        if self._borrowed:
            self.binding = self._borrowed[0].binding

    def requires(self, *capabilities: str) -> Self:
        self._requires, self._scope = (*self._requires, *capabilities), None
        return self

    def scope(self, runner: Runner) -> Scope:
        if self._scope is None or self._scope[0] is not runner:
            here = [
                name for handle in self._borrowed if handle.binding.runner is runner for name in handle.capabilities
            ]
            elsewhere = [tool for handle in self._borrowed if handle.binding.runner is not runner for tool in handle]
            self._scope = runner, Scope((*self._requires, *here), (*self._own, *elsewhere))
        return self._scope[1]

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        model = run.runner.service(Providers).model(self.model)
        return await converse(model, self.instructions, prompt, run, self.max_iterations)
