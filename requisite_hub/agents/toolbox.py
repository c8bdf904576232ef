"""What an agent was given to work with, and the scope that this makes on a hub."""

import copy
from collections import Counter
from typing import Any, Self

from requisite_hub.agents.skills import Skill
from requisite_hub.core.context import Scope
from requisite_hub.core.requisite_spellings import checked_names
from requisite_hub.core.runs import Runner, ToolHandle, binding_of
from requisite_hub.errors import ConfigError
from requisite_hub.tools.functions import as_tools, flattened
from requisite_hub.tools.runnables import RunnableAsTool


class Toolbox:
    def __init__(self, tools: Any, requires: tuple[str, ...], *, search: bool, code: bool) -> None:
        self.given = list(flattened(tools))
        self.requires = checked_names(requires)
        self.search = search
        self.code = code
        self.instructions = [item.instructions for item in self.given if isinstance(item, Skill)]
        self._borrowed = [item for item in self.given if isinstance(item, ToolHandle)]
        self._own = as_tools([item for item in self.given if not isinstance(item, ToolHandle)])
        self.runnables = [tool.runnable for tool in self._own if isinstance(tool, RunnableAsTool)]
        of_users = [each.binding for each in self.runnables if each.binding and each.binding.user]
        self.binding = binding_of([*(handle.binding for handle in self._borrowed), *of_users])
        self.names = [tool.name for tool in self._own]
        for name, count in Counter(self.names).items():
            if count > 1:
                raise ConfigError(f"Two tools are called '{name}'. Rename one, as in tool(function, name=...).")
        self._scope: tuple[Runner, Scope] | None = None

    def requiring(self, capabilities: tuple[str, ...]) -> Self:
        more = copy.copy(self)
        more.requires = (*self.requires, *checked_names(capabilities))
        more._scope = None
        return more

    def scope(self, runner: Runner) -> Scope:
        if self._scope is None or self._scope[0] is not runner:
            near = [handle for handle in self._borrowed if handle.binding.runner is runner]
            here = [name for handle in near for name in handle.capabilities]
            elsewhere = [tool for handle in self._borrowed if handle not in near for tool in handle]
            own = [tool.on(runner) if isinstance(tool, RunnableAsTool) else tool for tool in self._own]
            self._scope = runner, Scope((*self.requires, *here), (*own, *elsewhere), search=self.search, code=self.code)
        return self._scope[1]
