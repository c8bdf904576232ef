"""Fills a step's prompt or arguments from the state, in the grammar of `core.templates`."""

from collections.abc import Mapping
from typing import Any

from requisite_hub.core import templates
from requisite_hub.core.templates import text_of as text_of
from requisite_hub.workflows.errors import WorkflowError


def _with_answer(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first step is handed the prompt."""
    return {**state, "answer": state["prompt"]} if "answer" not in state and "prompt" in state else state


def fill(template: Any, state: Mapping[str, Any]) -> Any:
    try:
        filled = templates.fill(template, _with_answer(state))
    except templates.MissingValue as error:
        raise WorkflowError(f"The state has no '{error.path}'.{error.advice}") from None
    return None if filled is templates.ABSENT else filled


def part_read_by(template: Any, state: Mapping[str, Any]) -> dict[str, Any]:
    """Returns just as much of the state as fills the template in the same way."""
    paths = [placeholder.path.split(".") for placeholder in templates.placeholders(template)]
    return dict(_along(paths, _with_answer(state))) if paths else {}


def _along(paths: list[list[str]], value: Any) -> Any:
    if [] in paths:
        return value
    part = {}
    for key in dict.fromkeys(path[0] for path in paths):
        inner = templates.Placeholder(f"value.{key}", optional=True).look_up({"value": value})
        if inner is not templates.ABSENT:
            part[key] = _along([path[1:] for path in paths if path[0] == key], inner)
    return part
