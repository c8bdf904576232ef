"""Fits a capability's arguments to one source, and that source's result back to the capability."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from requisite_hub._runtime.codec import Json, decode, to_text
from requisite_hub.config.capabilities import SourceSettings
from requisite_hub.core.results import Result

_PLACEHOLDER = re.compile(r"\{(\{[^\W\d][\w-]*\}|[^\W\d][\w-]*)\}")
"""`{city}`, or `{{city}}` for that text itself."""
_ABSENT: Any = object()


def _placeholders(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from (name for name in _PLACEHOLDER.findall(template) if not name.startswith("{"))
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _placeholders(item)


def _whole(template: Any) -> str | None:
    """The argument that a template stands for as it is, with its type."""
    found = _PLACEHOLDER.fullmatch(template) if isinstance(template, str) else None
    return found[1] if found and not found[1].startswith("{") else None


def _fill(template: Any, arguments: Json) -> Any:
    if isinstance(template, dict):
        return {key: value for key, item in template.items() if (value := _fill(item, arguments)) is not _ABSENT}
    if isinstance(template, list):
        return [value for item in template if (value := _fill(item, arguments)) is not _ABSENT]
    if not isinstance(template, str) or "{" not in template:
        return template
    if name := _whole(template):
        return arguments.get(name, _ABSENT)
    if any(arguments.get(name) is None for name in _placeholders(template)):
        return _ABSENT
    return _PLACEHOLDER.sub(lambda found: found[1] if found[1][0] == "{" else to_text(arguments[found[1]]), template)


class Mapping:
    def __init__(self, settings: SourceSettings) -> None:
        self._args, self._dropped = settings.args, frozenset(settings.drop)
        self.uses = frozenset(_placeholders(settings.args))
        """The capability's arguments that `args` reads."""
        self._withheld = self.uses | self._dropped
        self._copied = {target: name for target, template in settings.args.items() if (name := _whole(template))}
        self._built = {target: template for target, template in settings.args.items() if target not in self._copied}
        self.expression: Any = None
        if settings.result:
            import jmespath

            self.expression = jmespath.compile(settings.result)

    def arguments(self, supplied: Json) -> Json:
        if not self._args and not self._withheld:
            return supplied
        passed = {
            name: value for name, value in supplied.items() if name not in self._withheld and name not in self._args
        }
        for target, name in self._copied.items():
            if name in supplied:
                passed[target] = supplied[name]
        return passed | _fill(self._built, supplied) if self._built else passed

    def cannot_take(self, schema: Json, names: frozenset[str]) -> frozenset[str]:
        """Those of the capability's arguments that the source would ignore or refuse."""
        takes_any = "properties" not in schema or schema.get("additionalProperties") not in (None, False)
        takes_any = takes_any or any(key in schema for key in ("patternProperties", "allOf", "anyOf", "oneOf", "$ref"))
        passed = names - self._withheld
        overwritten = passed.intersection(self._args)
        return overwritten if takes_any else overwritten | passed.difference(schema["properties"] or ())

    def schema(self, source: Json) -> Json:
        """A source's input schema, as it looks from the capability's side."""
        if not self._args:
            return source
        given, needed = source.get("properties") or {}, source.get("required") or []
        properties = {name: schema for name, schema in given.items() if name not in self._args}
        required = [name for name in needed if name not in self._args]
        for target, template in self._args.items():
            for name in _placeholders(template):
                properties[name] = given.get(target, {}) if _whole(template) else properties.get(name, {})
                if target in needed and name not in required:
                    required.append(name)
        return {**source, "properties": properties, "required": required}

    def result(self, result: Result) -> Result:
        if self.expression is None or result.is_error or not result.is_complete:
            return result
        data, value = result.structured, None
        with contextlib.suppress(ValueError):  # Text that is not JSON, or a JMESPath function given the wrong type.
            value = self.expression.search(decode(result.text) if data is None else data)
        if value is None:
            message = (
                f"Nothing in the source's answer matches '{self.expression.expression}'. The call itself was made."
            )
            return Result.error(message, "no_match")
        kept = {key: field for key, field in result.fields.items() if key not in ("content", "structuredContent")}
        return Result(kept | Result.of_text(to_text(value), value if isinstance(value, dict) else None).fields)
