"""Fills a step's prompt or arguments from the state, in the grammar of `core.templates`."""

from collections.abc import Mapping
from typing import Any

from requisite_hub.core import templates
from requisite_hub.core.templates import text_of as text_of
from requisite_hub.workflows.errors import WorkflowError


def fill(template: Any, state: Mapping[str, Any]) -> Any:
    if "answer" not in state and "prompt" in state:
        state = {**state, "answer": state["prompt"]}  # The first step is handed the prompt.
    try:
        filled = templates.fill(template, state)
    except templates.MissingValue as error:
        raise WorkflowError(f"The state has no '{error.path}'.{error.advice}") from None
    return None if filled is templates.ABSENT else filled
