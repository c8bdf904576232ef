"""Skills: classes that publish one or more tools."""

import inspect
import re

from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError
from requisite_hub.tools.functions import FunctionTool


class Skill:
    """Give a subclass a `run` method to make it one tool, or mark methods with `@tool` to publish `<name>_<method>`."""

    name = ""
    """By default the class's name in snake case, without `Skill`."""
    description = ""
    """Of the `run` tool. By default the docstring of the method, or else of the class."""
    permission = Permission.MUTATING
    """Of the `run` tool."""
    instructions = ""
    """Added to those of an agent that has the skill."""

    def as_tools(self) -> list[Tool]:
        """Returns the tools that the skill publishes."""
        kind = type(self)
        name = self.name or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__.removesuffix("Skill")).lower()
        tools: list[Tool] = []
        for attribute, member in inspect.getmembers_static(kind):
            if isinstance(member, FunctionTool):
                published = name if member.name == "run" else f"{name}_{member.name}"
                tools.append(getattr(self, attribute).changed(name=published))
            elif attribute == "run":
                run = getattr(self, attribute)
                description = self.description or (None if run.__doc__ else inspect.cleandoc(kind.__doc__ or ""))
                tools.append(FunctionTool(run, name=name, description=description, permission=self.permission))
        if not tools:
            raise ConfigError(f"Skill {kind.__name__} has no tools. Give it a run method, or mark methods with @tool.")
        return tools
