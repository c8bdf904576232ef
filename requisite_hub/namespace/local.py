"""Publishes the tools and prompts that live in this process."""

from collections.abc import Callable, Mapping

from requisite_hub.core.tools import LocalPrompt, Tool
from requisite_hub.namespace.namespace import Namespace


class LocalItems:
    def __init__(self, namespace: Namespace, changed: Callable[[str], None]) -> None:
        self._declarations = namespace.declarations
        self._changed = changed
        self._by_owner: dict[str, dict[str, Tool]] = {}

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self._declarations.tools

    def publish(self, owner: str, tools: dict[str, Tool]) -> None:
        """Replaces all the tools of one owner. Those added from Python win over the config's."""
        self._by_owner[owner] = tools
        owners = sorted(self._by_owner, key=lambda name: name == "python")
        self._declarations.tools = {name: tool for key in owners for name, tool in self._by_owner[key].items()}
        self._changed("tools")

    def publish_own(self, tool: Tool) -> None:
        """Publishes one of the hub's own tools, such as `hub_status`, from the next table on."""
        self._declarations.own[tool.name] = tool

    def withdraw_own(self, name: str) -> None:
        self._declarations.own.pop(name, None)

    def publish_prompts(self, prompts: dict[str, LocalPrompt]) -> None:
        self._declarations.prompts = prompts
        self._changed("prompts")
