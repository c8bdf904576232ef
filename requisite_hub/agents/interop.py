"""A hub's tools for other frameworks, and Composio's for a hub."""

import contextvars
import functools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.agents.artifacts import text_for_model
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Tool
from requisite_hub.errors import needing_extra
from requisite_hub.models.schema_compatibility import fit_schema
from requisite_hub.tools.foreign import HINTS, ForeignTool

Call = Callable[[str, Json], Awaitable[Result]]


def to_openai(definitions: Sequence[Json]) -> list[Json]:
    """For the `tools` of a Chat Completions request."""
    return [
        {
            "type": "function",
            "function": {
                "name": d["name"],
                "description": d.get("description") or "",
                "parameters": fit_schema(d["inputSchema"]),
            },
        }
        for d in definitions
    ]


def to_langchain(definitions: Sequence[Json], acall: Call) -> list[Any]:
    """A failed call gives a `ToolMessage` with the status `error`, which LangChain's agents show their model."""
    with needing_extra("Making LangChain tools", "langchain"):
        from langchain_core.tools import BaseTool, ToolException

    # A StructuredTool would keep an argument called `config` for itself.
    class HubTool(BaseTool):
        async def _arun(self, /, **arguments: Any) -> str:
            result = await acall(self.name, arguments)
            if result.is_error:
                raise ToolException(text_for_model(result))
            return text_for_model(result)

        def _run(self, /, **arguments: Any) -> str:
            return portal.run(self._arun(**arguments))

    return [
        HubTool(
            name=definition["name"],
            description=definition.get("description") or "",
            args_schema=fit_schema(definition["inputSchema"]),
            metadata=definition.get("annotations"),
            handle_tool_error=True,
        )
        for definition in definitions
    ]


def from_composio(client: Any, user_id: str, **filters: Any) -> list[Tool]:
    """Tools of a `composio.Composio` client, run as one of its users. `filters` are `tools=`, `toolkits=` and so on."""

    # Composio keeps `allow_tracking=False` in a context variable, which a host's call would not carry.
    settings = contextvars.copy_context()

    def invoke(slug: str, version: str | None, arguments: Json) -> Result:
        answer = settings.copy().run(client.tools.execute, slug, arguments, user_id=user_id, version=version)
        if answer["successful"]:
            return Result.of_text(to_text(answer["data"]))
        return Result.error(to_text(answer.get("error") or answer["data"]))

    return [
        ForeignTool(
            found.slug,
            found.description,
            dict(found.input_parameters),
            {hint: True for hint in HINTS if hint in (found.tags or ())},
            # The version whose schema the model sees is the one that runs.
            functools.partial(invoke, found.slug, found.version),
        )
        for found in client.tools.get_raw_composio_tools(**filters)
    ]
