"""What an agent was given to work with, and the scope that this makes on a hub."""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, Self

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.skills import Skill
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Runnable, Runner, ToolHandle
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError
from requisite_hub.tools.functions import as_tools


class RunnableAsTool(Tool):
    """An agent or workflow as a tool. One that belongs to no hub runs on the hub of whoever has the tool."""

    def __init__(self, runnable: Runnable) -> None:
        self.runnable = runnable
        self._settled: Tool | None = None

    def on(self, runner: Runner) -> Tool:
        return (self.runnable.binding.runner if self.runnable.binding else runner).as_tool(self.runnable)

    def settle(self, runner: Runner) -> None:
        """It is being published on this hub."""
        self._settled = self.on(runner)

    @property
    def _alone(self) -> Tool:
        self._settled = self._settled or self.on((self.runnable.binding or self.runnable.default_binding()).runner)
        return self._settled

    @property
    def name(self) -> str:
        return self.runnable.name

    @property
    def definition(self) -> Json:  # type: ignore[override]
        return self._alone.definition

    @property
    def timeout(self) -> float | None:  # type: ignore[override]
        return self._alone.timeout

    @property
    def scope(self) -> Scope | None:
        return self._alone.scope

    async def call(self, arguments: Json, context: CallContext) -> Result:
        return await self._alone.call(arguments, context)


def _flattened(given: Any) -> Iterator[Any]:
    if isinstance(given, str):
        raise ConfigError(f"'{given}' is a name, not a tool. Put it under requires.")
    # A LangChain tool can be iterated too, as any pydantic model can.
    if isinstance(given, Iterable) and not isinstance(given, ToolHandle | dict) and not hasattr(given, "model_dump"):
        for item in given:
            yield from _flattened(item)
    elif given is not None:
        yield given() if isinstance(given, type) and issubclass(given, Skill) else given


class Toolbox:
    def __init__(self, tools: Any, requires: tuple[str, ...], search: bool) -> None:
        self.given, self.requires, self.search = list(_flattened(tools)), requires, search
        self.instructions = [item.instructions for item in self.given if isinstance(item, Skill)]
        self._borrowed = [item for item in self.given if isinstance(item, ToolHandle)]
        self.binding = self._borrowed[0].binding if self._borrowed else None
        self._own = [
            tool
            for item in self.given
            if not isinstance(item, ToolHandle)
            for tool in ([RunnableAsTool(item)] if isinstance(item, Runnable) else as_tools(item))
        ]
        self.names = [tool.name for tool in self._own]
        for name, count in Counter(self.names).items():
            if count > 1:
                raise ConfigError(f"Two tools are called '{name}'. Rename one, as in tool(function, name=...).")
        self._scope: tuple[Runner, Scope] | None = None

    def requiring(self, capabilities: tuple[str, ...]) -> Self:
        more = copy.copy(self)
        more.requires, more._scope = (*self.requires, *capabilities), None
        return more

    def scope(self, runner: Runner) -> Scope:
        if self._scope is None or self._scope[0] is not runner:
            near = [handle for handle in self._borrowed if handle.binding.runner is runner]
            here = [name for handle in near for name in handle.capabilities]
            elsewhere = [tool for handle in self._borrowed if handle not in near for tool in handle]
            own = [tool.on(runner) if isinstance(tool, RunnableAsTool) else tool for tool in self._own]
            self._scope = runner, Scope((*self.requires, *here), (*own, *elsewhere), search=self.search)
        return self._scope[1]
