"""Finds what a source would ignore: whole arguments, and fields inside them."""

from collections.abc import Iterable, Iterator
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.namespace.defaults import followed


def untaken(schema: Json, names: Iterable[str]) -> frozenset[str]:
    """Return those of the names that a tool with this input schema would ignore or refuse."""
    takes_any = "properties" not in schema or schema.get("additionalProperties") not in (None, False)
    if takes_any or any(key in schema for key in ("patternProperties", "allOf", "anyOf", "oneOf", "$ref")):
        return frozenset()
    return frozenset(names).difference(schema["properties"] or ())


def fields(schema: Any, root: Json) -> Json:
    """Return the schemas of an object's fields. `root` is the schema that references point into."""
    properties = followed(schema, root).get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def _items(schema: Any, root: Json) -> Any:
    return followed(schema, root).get("items") if isinstance(schema, dict) else None


def _untaken_fields(schema: Any, root: Json, names: Iterable[str]) -> frozenset[str]:
    # An object that names no field is free in form.
    return untaken(followed(schema, root), names) if fields(schema, root) else frozenset()


def lacking(path: str, offered: Any, taken: Any, roots: tuple[Json, Json]) -> Iterator[str]:
    """Yield the fields, at any depth, that the schema `offered` has and `taken` has no place for."""
    waiting = [(path, offered, taken)]
    seen = set()  # A schema may contain itself.
    while waiting:
        path, offered, taken = waiting.pop()
        if not (isinstance(offered, dict) and isinstance(taken, dict)):
            continue
        if (pair := (id(followed(offered, roots[0])), id(followed(taken, roots[1])))) in seen:
            continue
        seen.add(pair)
        given, known = fields(offered, roots[0]), fields(taken, roots[1])
        yield from (f"{path}.{name}" for name in sorted(_untaken_fields(taken, roots[1], given)))
        waiting += [(f"{path}.{name}", inner, known.get(name)) for name, inner in given.items()]
        waiting.append((f"{path}[]", _items(offered, roots[0]), _items(taken, roots[1])))


def ignored(path: str, value: Any, schema: Any, root: Json) -> Iterator[str]:
    """Yield the fields of a value, at any depth, that the schema has no place for."""
    if isinstance(value, list) and (items := _items(schema, root)):
        for index, item in enumerate(value):
            yield from ignored(f"{path}.{index}", item, items, root)
    elif isinstance(value, dict) and (known := fields(schema, root)):
        unknown = _untaken_fields(schema, root, value)
        for name, inner in value.items():
            if name not in unknown:
                yield from ignored(f"{path}.{name}", inner, known.get(name), root)
            elif inner is not None:
                yield f"{path}.{name}"
