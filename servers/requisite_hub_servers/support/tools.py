"""Tools whose answer is both data under an output schema and text that reads well."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from requisite_hub import Permission, Result, Tool, tool

LONGEST_TEXT = 100_000
"""Characters in one answer. More would crowd out the rest of a model's context."""


def offer(
    permission: Permission,
    *,
    name: str | None = None,
    open_world: bool = False,
    idempotent: bool = False,
    timeout: float | None = None,
) -> Callable[[Callable[..., Any]], Tool]:
    """For a function that returns a dataclass. Its `as_text`, if it has one, is the text of the result."""
    hints = {"openWorldHint": open_world, "idempotentHint": idempotent or permission is Permission.READ_ONLY}

    def decorate(function: Callable[..., Any]) -> Tool:
        def plain(**arguments: Any) -> Result:
            return _result(function(**arguments))

        async def awaited(**arguments: Any) -> Result:
            return _result(await function(**arguments))

        answering: Callable[..., Any] = awaited if inspect.iscoroutinefunction(function) else plain
        functools.update_wrapper(answering, function)
        return tool(answering, name=name, permission=permission, annotations=hints, timeout=timeout)

    return decorate


def _result(answer: Any) -> Result:
    data = to_jsonable_python(answer, inf_nan_mode="null")
    return Result.of_text(answer.as_text() if hasattr(answer, "as_text") else to_json(data).decode(), data)


def with_notice(text: str, notice: str | None) -> str:
    """Says in the text what a flag says in the data, for hosts that show a model only the text."""
    return f"{text}\n[{notice}]" if notice else text
