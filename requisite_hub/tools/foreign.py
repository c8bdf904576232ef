"""Tools of other frameworks, which bring a JSON Schema of their own."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.tools import Tool
from requisite_hub.tools.calling import call_function

HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class ForeignTool(Tool):
    def __init__(self, name: str, description: str, schema: Json, hints: Json, invoke: Callable[[Json], Any]) -> None:
        """`invoke` takes the arguments and returns a `Result`. It may be async."""
        self.definition = {"name": name, "description": description, "inputSchema": schema, "annotations": hints}
        self._invoke = functools.partial(invoke)  # It runs users' code, so it must not pass for the hub's own.
        self._checker: Checker | None = None
        with contextlib.suppress(ValueError):  # A broken schema is the tool's own to enforce.
            self._checker = Checker(schema)

    async def call(self, arguments: Json, context: CallContext) -> Result:
        if self._checker and (faults := self._checker.faults(arguments)):
            return wrong_arguments(self.name, self.definition["inputSchema"], faults)
        return await call_function(self.name, self._invoke, context, arguments)


def from_langchain(tool: Any) -> Tool:
    """MCP's hints in the tool's `metadata`, such as `readOnlyHint`, set its permission."""
    from langchain_core.utils.function_calling import convert_to_openai_function

    async def invoke(arguments: Json) -> Result:
        # Only a whole tool call gets back a message that says whether it failed.
        answer = await tool.ainvoke({"type": "tool_call", "id": "hub", "name": tool.name, "args": arguments})
        return Result.error(str(answer.text)) if answer.status == "error" else Result.of_text(str(answer.text))

    schema = convert_to_openai_function(tool).get("parameters") or {"type": "object"}
    hints = {key: value for key, value in (tool.metadata or {}).items() if key in HINTS}
    return ForeignTool(tool.name, tool.description, schema, hints, invoke)
