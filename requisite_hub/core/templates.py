"""The one template grammar, for prompts, steps and argument mappings.

`{a}` is a value, `{a.b.0}` goes inside one, `{a?}` may be absent, and `{{a}}` is the text `{a}`. All other braces are
plain text, so JSON needs no escaping. Only keys and list positions are followed, never an object's attributes.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from requisite_hub._runtime.codec import encode
from requisite_hub.errors import HubError, did_you_mean

_PATH = r"[^\W\d][\w-]*(?:\.(?!__)[\w-]+)*\??"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_PATH}\}}|{_PATH})\}}")
ABSENT: Any = object()
"""Stands for a value that is not there, which is not the same as null."""


class MissingValue(HubError):
    """A template names a value that is not there."""

    def __init__(self, path: str, advice: str) -> None:
        super().__init__(f"There is no value for {{{path}}}.{advice}")
        self.path = path
        self.advice = advice


class Placeholder(NamedTuple):
    path: str
    """Such as `a.b.0`, without the question mark."""
    optional: bool

    @property
    def name(self) -> str:
        """The top-level value that it reads."""
        return self.path.partition(".")[0]

    def look_up(self, values: Mapping[str, Any]) -> Any:
        """Returns the value, or `ABSENT` for an optional one. Raises `MissingValue` for any other."""
        value: Any = values
        for part in self.path.split("."):
            if isinstance(value, Mapping) and part in value:
                value = value[part]
            elif isinstance(value, list | tuple) and part.isdecimal() and int(part) < len(value):
                value = value[int(part)]
            elif self.optional:
                return ABSENT
            else:
                hint = did_you_mean(part, map(str, value) if isinstance(value, Mapping) else ())
                advice = f" Write {{{self.path}?}} if it may be absent, or {{{{{self.path}}}}} for that text itself."
                raise MissingValue(self.path, hint or advice)
        return value


def _placeholder(written: str) -> Placeholder:
    return Placeholder(written.removesuffix("?"), written.endswith("?"))


def placeholders(template: Any) -> Iterator[Placeholder]:
    """Yields the placeholders of a text, or of the texts at any depth of a list or dictionary."""
    if isinstance(template, str):
        yield from (_placeholder(found) for found in _PLACEHOLDER.findall(template) if found[0] != "{")
    elif isinstance(template, dict):
        yield from placeholders(list(template.values()))
    elif isinstance(template, list):
        for item in template:
            yield from placeholders(item)


def alone(template: Any) -> Placeholder | None:
    """Returns the placeholder that a template consists of, if it has nothing else."""
    found = _PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    if found is None or found[1][0] == "{":
        return None
    return _placeholder(found[1])


def text_of(value: object) -> str:
    """Returns a value as it stands in a text: nothing for null, and JSON for whatever has a form in JSON."""
    if isinstance(value, str):
        return value
    if value is None or value is ABSENT:
        return ""
    try:
        written = encode(value).decode()
    except (TypeError, ValueError):
        from pydantic_core import to_json

        written = to_json(value, fallback=str, inf_nan_mode="null").decode()
    return str(value) if written.startswith('"') else written  # A date or a path needs no quotes.


def fill_text(template: str, values: Mapping[str, Any]) -> str:
    """Returns the text with its values put in. What is put in is never read as a template."""

    def replacement(found: re.Match[str]) -> str:
        if found[1][0] == "{":
            return found[1]
        return text_of(_placeholder(found[1]).look_up(values))

    return _PLACEHOLDER.sub(replacement, template)


def fill(template: Any, values: Mapping[str, Any]) -> Any:
    """Fills a template of any shape. A placeholder that stands alone keeps its value's type.

    An absent one leaves its key or item out, and gives `ABSENT` if it is the whole template.
    """
    if isinstance(template, dict):
        filled = {key: fill(item, values) for key, item in template.items()}
        return {key: value for key, value in filled.items() if value is not ABSENT}
    if isinstance(template, list):
        return [value for item in template if (value := fill(item, values)) is not ABSENT]
    if not isinstance(template, str):
        return template
    if placeholder := alone(template):
        return placeholder.look_up(values)
    return fill_text(template, values)
