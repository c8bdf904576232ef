"""Turns OpenAPI's schemas into plain JSON Schema that every host and model takes: no references, and of bounded size.

Whatever is left out only makes a schema looser. The API itself has the last word on what it accepts.
"""

from collections.abc import Iterator
from typing import Any

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.upstream.openapi.documents import ApiDocument

MOST_PARTS = 1000
"""Schemas inside one argument's. A larger one loses its deepest levels."""
_DEPTHS = (12, 8, 6, 5, 4, 3, 2, 1)
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_NUMBERS = (int, float)
_FILES = ("application/octet-stream", "application/pdf", "application/zip", "image/", "audio/", "video/")
_PLAIN: dict[str, Any] = {
    "description": str,
    "format": str,
    "pattern": str,
    "enum": list,
    "const": object,
    "default": object,
    "uniqueItems": bool,
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), int),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), _NUMBERS),
}
"""The keywords that are copied, each with the type that it must have."""


class _TooLarge(Exception):
    pass


def json_schema(schema: Any, document: ApiDocument) -> Json:
    for depth in _DEPTHS:
        try:
            return _Conversion(document).of(schema, depth, (), set())
        except _TooLarge:
            continue
    return _Conversion(document).of(schema, 0, (), set())


def parts_of(schema: Json) -> Iterator[Json]:
    """Yields a converted schema and those that its `allOf` adds to it."""
    yield schema
    for inner in schema.get("allOf", ()):
        yield from parts_of(inner)


class _Conversion:
    def __init__(self, document: ApiDocument) -> None:
        self._document = document
        self._parts = 0

    def of(self, written: Any, depth: int, within: tuple[str, ...], servers_own: set[str]) -> Json:
        """`within` holds the references that led here. A schema that contains itself is not opened again.

        `servers_own` gathers the read-only properties of one object, whose parts may each require another's.
        """
        self._parts += 1
        if self._parts > MOST_PARTS:
            raise _TooLarge
        schema = self._document.resolved(written)
        if not isinstance(schema, dict):
            return {}
        if isinstance(reference := written.get("$ref"), str):
            if reference in within:
                depth = 0
            within = (*within, reference)
        converted = _own_keywords(schema)
        if depth:
            self._add_inner(schema, converted, depth - 1, within, servers_own)
        if converted.get("type") in ("array", ["array", "null"]):
            converted.setdefault("items", {})  # OpenAI refuses an array without.
        if schema.get("nullable") is True and converted.keys() & {"allOf", "anyOf"}:
            return {"anyOf": [converted, {"type": "null"}]}
        return converted

    def _add_inner(
        self, schema: Json, converted: Json, depth: int, within: tuple[str, ...], servers_own: set[str]
    ) -> None:
        properties = schema.get("properties")
        if isinstance(properties, dict):
            converted["properties"] = {}
            for name, inner in properties.items():
                resolved = self._document.resolved(inner)
                if isinstance(resolved, dict) and resolved.get("readOnly") is True:
                    servers_own.add(name)
                else:
                    converted["properties"][name] = self.of(inner, depth, within, set())
        if isinstance(required := schema.get("required"), list):
            converted["required"] = list(dict.fromkeys(map(str, required)))
        # Each applies only to what the keyword beside it leaves, and that one is not copied.
        for key, beside in (("items", "prefixItems"), ("additionalProperties", "patternProperties")):
            if isinstance(schema.get(key), dict) and beside not in schema:
                converted[key] = self.of(schema[key], depth, within, set())
        # Once they are looser, more than one of a `oneOf` may fit.
        for key, ours in (("allOf", "allOf"), ("anyOf", "anyOf"), ("oneOf", "anyOf")):
            if isinstance(schema.get(key), list) and schema[key]:
                converted[ours] = [self.of(inner, depth, within, servers_own) for inner in schema[key]]
        for part in parts_of(converted):
            if names := [name for name in part.pop("required", ()) if name not in servers_own]:
                part["required"] = names


def _own_keywords(schema: Json) -> Json:
    converted = {key: schema[key] for key, kind in _PLAIN.items() if key in schema and isinstance(schema[key], kind)}
    written = schema.get("type")
    types = [name for name in (written if isinstance(written, list) else [written]) if name in _TYPES]
    if types == ["string"]:  # People forget the quotes in `enum: [1, 2]`.
        if "enum" in converted:
            converted["enum"] = [value if value is None else to_text(value) for value in converted["enum"]]
        if isinstance(converted.get("default"), _NUMBERS):
            converted["default"] = to_text(converted["default"])
    if str(schema.get("contentMediaType")).startswith(_FILES) and "contentEncoding" not in schema:
        converted.setdefault("format", "binary")  # That is how 3.0 says it.
    if schema.get("nullable") is True:
        if types and "null" not in types:
            types.append("null")
        if "enum" in converted and None not in converted["enum"]:
            converted["enum"] = [*converted["enum"], None]
    if types:
        converted["type"] = types[0] if len(types) == 1 else types
    for key, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if schema.get(key) is True and bound in converted:  # In 3.0 it is a flag on the bound.
            converted[key] = converted.pop(bound)
        elif type(schema.get(key)) in _NUMBERS:
            converted[key] = schema[key]
    return converted
