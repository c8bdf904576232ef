"""Fits tool names, call ids and schemas to what every provider takes."""

import functools
import graphlib
import re
from collections.abc import Callable
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.files import digest
from requisite_hub.core.schemas import referenced

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_COMBINATORS = ("allOf", "anyOf", "oneOf")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "not", "if", "then", "else", "contains", *_COMBINATORS)
_LIMITS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_STRICT_KEYS = frozenset(
    "type title description properties required additionalProperties items anyOf enum const $ref $defs default "  # noqa: SIM905
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems minLength maxLength pattern "
    "format".split()
)
_STRICT_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


@functools.lru_cache(4096)
def fit_name(name: str) -> str:
    """It depends on the name alone, so a call in the history keeps its name when the tools change."""
    if _NAME.fullmatch(name):
        return name
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name)
    return f"{plain if _NAME.match(plain) else '_' + plain:.55}_{digest(name, 8)}"


def fit_id(call_id: str | None, allowed: re.Pattern[str]) -> str:
    """One provider's ids may reach another, after a fallback or in a saved conversation."""
    return call_id if call_id and allowed.fullmatch(call_id) else digest(call_id or "", 9)


def fit_schema(schema: Any) -> Json:
    """A tool's input as one plain object in today's dialect. It may allow more: the tool checks its own arguments."""
    if not isinstance(schema, dict):
        return {"type": "object", "properties": {}}
    moved: dict[str, Any] = {}

    def fit(node: Json) -> Json:
        target = node.get("$ref")
        if isinstance(target, str) and target != "#" and not re.fullmatch(r"#/\$defs/[^/]+", target):
            # Only references into $defs are understood everywhere, so whatever else is meant moves there.
            del node["$ref"]
            if (found := referenced(schema, target)) is not None:
                node["$ref"] = f"#/$defs/{(name := 'ref_' + digest(target, 8))}"
                if name not in moved:
                    moved[name] = {}
                    moved[name] = _walk(found, fit)
        return _modern(node)

    root = _flat({key: value for key, value in schema.items() if key != "definitions"}, schema, set())
    fitted: Json = _walk(root, fit)
    if moved:
        fitted["$defs"] = {**fitted.get("$defs", {}), **moved}
    return fitted


def _walk(node: Any, change: Callable[[Json], Json]) -> Any:
    """A copy with `change` applied to each schema in it. Data, such as a default, is left alone."""
    if isinstance(node, list):
        return [_walk(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _MAPS and isinstance(value, dict):
            copy[key] = {name: _walk(item, change) for name, item in value.items()}
        elif key in _NESTED:
            copy[key] = _walk(value, change)
    return change(copy)


def _modern(node: Json) -> Json:
    for key in ("$schema", "$id"):
        node.pop(key, None)
    for exclusive, inclusive in _LIMITS.items():  # Draft 4 wrote these as flags.
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and inclusive in node:
            node[exclusive] = node.pop(inclusive)
    if not isinstance(node.get("required", []), list):
        del node["required"]
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
    kind = node.get("type")
    if kind == "array" or (isinstance(kind, list) and "array" in kind):
        node.setdefault("items", {})  # OpenAI and Gemini refuse an array without.
    return node


def _flat(node: Json, root: Json, seen: set[str]) -> Json:
    """One object with the properties of all branches. A combinator at the root fails a whole request."""
    flat = {key: value for key, value in node.items() if key not in (*_COMBINATORS, "$ref", "not", "enum", "const")}
    properties, required = node.get("properties"), node.get("required")
    properties = dict(properties) if isinstance(properties, dict) else {}
    required = list(required) if isinstance(required, list) else []
    groups = {key: node[key] for key in _COMBINATORS if isinstance(node.get(key), list)}
    if isinstance(target := node.get("$ref"), str) and target not in seen:
        seen.add(target)
        groups["allOf"] = [*groups.get("allOf", ()), referenced(root, target)]
    for key, written in groups.items():
        branches = [_flat(branch, root, seen) for branch in written if isinstance(branch, dict)]
        choices: dict[str, list[Any]] = {}
        for branch in branches:
            for name, value in branch["properties"].items():
                if value not in choices.setdefault(name, []):
                    choices[name].append(value)
        for name, values in choices.items():
            properties.setdefault(name, values[0] if len(values) == 1 else {"anyOf": values})
        wanted = [branch.get("required", []) for branch in branches]
        required += [name for names in wanted for name in names if key == "allOf" or all(name in w for w in wanted)]
    flat.update(type="object", properties=properties, required=list(dict.fromkeys(map(str, required))))
    for name in flat["required"]:
        properties.setdefault(name, {})
    if not flat["required"]:
        del flat["required"]
    return flat


def strict_schema(schema: Json) -> Json | None:
    """An answer's schema with each object closed and each property required, as providers need it to enforce one.

    None if that would change what can be said, as with a map of free keys.
    """
    fits = True

    def close(node: Json) -> Json:
        nonlocal fits
        fits &= node.keys() <= _STRICT_KEYS and node.get("format") in _STRICT_FORMATS
        fits &= "type" in node or "anyOf" in node or "$ref" in node
        fits &= not isinstance(node.get("type"), list) and (node.get("type") != "array" or "items" in node)
        if node.get("type") == "object":
            fits &= "properties" in node and not node.get("additionalProperties")
            required = node.get("required", ())
            for name, value in node.get("properties", {}).items():
                # Without a default, a model could not say "left out" but by making a value up.
                known = isinstance(value, dict) and ("default" in value or value.get("type") == "array")
                fits &= name in required or known
            node["properties"] = {name: _bare(value) for name, value in node.get("properties", {}).items()}
            node.update(additionalProperties=False, required=list(node["properties"]))
        return node

    closed: Json = _walk(schema, close)
    return closed if fits else None


def is_recursive(schema: Json) -> bool:
    """Says whether a schema refers to itself, which Anthropic cannot enforce."""

    def references(node: Any) -> set[str]:
        found = set()

        def note(inner: Json) -> Json:
            if isinstance(inner.get("$ref"), str):
                found.add(inner["$ref"])
            return inner

        _walk(node, note)
        return found

    graph = {f"#/$defs/{name}": references(node) for name, node in schema.get("$defs", {}).items()}
    graph["#"] = references(schema)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return True
    return False


def _bare(node: Any) -> Any:
    """Strict modes take no default, and nothing beside a reference."""
    if not isinstance(node, dict):
        return node
    node = dict(node)
    if "default" in node:
        node["description"] = f"{node.get('description', '')} Default: {node.pop('default')!r}.".lstrip()
    return {"anyOf": [{"$ref": node.pop("$ref")}], **node} if "$ref" in node and len(node) > 1 else node
