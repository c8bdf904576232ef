"""Fills a step's prompt or arguments from the state: `{key}`, `{key.field}`, or `{key?}` for one that may be absent."""

import re
from typing import Any

from pydantic_core import to_json

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import did_you_mean
from requisite_hub.workflows.errors import WorkflowError

_PATH = r"[^\W\d][\w-]*(?:\.[\w-]+)*\??"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_PATH}\}}|{_PATH})\}}")
"""`{{key}}` stands for the text `{key}`."""


def text_of(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value, fallback=str, inf_nan_mode="null").decode()


def fill(template: Any, state: Json) -> Any:
    """A placeholder that stands alone keeps its value's type. What is put in is never read as a template."""
    if isinstance(template, dict):
        filled = {key: fill(item, state) for key, item in template.items()}
        return {key: value for key, value in filled.items() if value is not None or template[key] is None}
    if isinstance(template, list):
        return [fill(item, state) for item in template]
    if not isinstance(template, str):
        return template
    if (whole := _PLACEHOLDER.fullmatch(template)) and whole[1][0] != "{":
        return _look_up(whole[1], state)
    return _PLACEHOLDER.sub(lambda at: at[1] if at[1][0] == "{" else text_of(_look_up(at[1], state)), template)


def keys_in(template: Any) -> list[str]:
    """The keys that the state must have."""
    if isinstance(template, dict | list):
        return [
            key for item in (template.values() if isinstance(template, dict) else template) for key in keys_in(item)
        ]
    paths = _PLACEHOLDER.findall(template) if isinstance(template, str) else []
    return [path.partition(".")[0] for path in paths if path[0] != "{" and path[-1] != "?"]


def _look_up(path: str, state: Json) -> Any:
    value: Any = state
    if path == "answer" and "answer" not in state and "prompt" in state:
        return state["prompt"]  # The first step is handed the prompt.
    for part in path.removesuffix("?").split("."):
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        elif path.endswith("?"):
            return None
        else:
            hint = did_you_mean(part, map(str, value) if isinstance(value, dict) else ())
            advice = hint or f" Write {{{path}?}} if it may be absent, or {{{{{path}}}}} for that text itself."
            raise WorkflowError(f"The state has no '{path}'.{advice}")
    return value
