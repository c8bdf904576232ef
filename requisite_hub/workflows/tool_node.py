"""A node that makes the tool calls which another node, usually a model, has asked for."""

from collections.abc import Callable
from typing import Any

from requisite_hub._runtime.codec import Json, decode
from requisite_hub.core.calls import groups, side_by_side
from requisite_hub.core.context import Scope
from requisite_hub.core.results import Result
from requisite_hub.core.runs import Runner
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError
from requisite_hub.tools.functions import as_tools
from requisite_hub.workflows import templates
from requisite_hub.workflows.code import WRITES
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.nodes import Node
from requisite_hub.workflows.steps import Branch, call_tool


class ToolNode(Node):
    """A graph's node that makes the tool calls which are in the state.

    It reads `[{id, name, arguments}]` from the key `calls`, empties it, and sets `[{id, name, content, is_error}]`.
    Read-only calls in a row run side by side, and others in order. A failed call is a result, for a model to mend.
    """

    def __init__(
        self, *tools: str | Tool | Callable[..., Any], calls: str = "tool_calls", output: str = "tool_results"
    ) -> None:
        """`tools` are capabilities by name, and functions."""
        if not tools:
            raise ConfigError("Give a ToolNode the capabilities or functions that it may call.")
        requires = tuple(tool for tool in tools if isinstance(tool, str))
        self._scope = Scope(requires, tuple(as_tools([tool for tool in tools if not isinstance(tool, str)])))
        self._calls = calls
        self._output = output
        self.writes = output

    def scopes(self, runner: Runner) -> list[Scope]:
        return [self._scope]

    def describe(self) -> Json:
        names = [*self._scope.requires, *(tool.name for tool in self._scope.own)]
        return {"tools": names, "calls": self._calls, "output": self._output}

    async def act(self, state: Json, branch: Branch) -> Json:
        run = branch.run
        calls = self._wanted(state)

        async def listing() -> Json:
            # The workflow's scope holds the tools of its other nodes too, which a model must not reach from here.
            tools = await run.runner.client.tools(run.context.but(scope=self._scope))
            return {tool["name"]: str(Permission.of(tool)) for tool in tools if tool["name"] != WRITES.name}

        levels = await run.step("function", "list tools", listing, repeatable=True) if calls else {}

        async def make(index: int) -> Json:
            call = calls[index]
            name = call["name"]
            arguments = _arguments(call.get("arguments"))
            if name not in levels:
                result = Result.error(f"Unknown tool '{name[:200]}'. The tools are: {', '.join(levels)}.")
            elif arguments is None:
                result = Result.error("The arguments must be a JSON object.")
            else:
                result = await call_tool(
                    run.branch(str(index)), name, arguments, Permission(levels[name]), call.get("id")
                )
            content = result.text or templates.text_of(result.structured)
            if result.notice:  # A model reads this next.
                content += f"\n\n{result.notice}"
            return {"id": call.get("id"), "name": name, "content": content, "is_error": result.is_error}

        results: list[Json] = []
        for group in groups([levels.get(call["name"]) == Permission.READ_ONLY for call in calls]):
            results += await side_by_side(map(make, group))
        return {self._calls: [], self._output: results}

    def _wanted(self, state: Json) -> list[Json]:
        given = state.get(self._calls) or []
        calls = [
            call if isinstance(call, dict) else {key: getattr(call, key, None) for key in ("id", "name", "arguments")}
            for call in (given if isinstance(given, list | tuple) else [given])
        ]
        if not all(isinstance(call.get("name"), str) for call in calls):
            raise WorkflowError(f"The state's '{self._calls}' must be a list of calls, each with a name and arguments.")
        return calls


def _arguments(given: object) -> Json | None:
    try:
        arguments = decode(given) if given and isinstance(given, str) else given or {}
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None
