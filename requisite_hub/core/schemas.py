"""Checks arguments against a JSON Schema, in words that a model can act on."""

from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from requisite_hub._runtime.codec import Json, rounded
from requisite_hub.core.results import Result

if TYPE_CHECKING:
    from pydantic import ValidationError

_MOST_FAULTS = 5


class Checker:
    def __init__(self, schema: Json) -> None:
        """Raises `ValueError` for a schema that is wrong, or that refers to anything outside itself."""
        import jsonschema_rs

        self._schema = schema
        self._validator = jsonschema_rs.validator_for(rounded(schema), offline=True, validate_formats=False)

    def faults(self, value: object) -> list[str]:
        try:
            return [] if self._validator.is_valid(value) else self._faults(value)
        except ValueError:  # The validator refuses the floats that keep their digits.
            pass
        try:
            return self._faults(rounded(value))
        except ValueError as error:  # Such as half a surrogate pair.
            return [str(error)]

    def _faults(self, value: object) -> list[str]:
        errors = islice(self._validator.iter_errors(value), _MOST_FAULTS)
        return [fault_at(error.instance_path, error.message) for error in errors]


def as_json(value: Any, **options: Any) -> Any:
    """Returns models, dataclasses and the like as JSON values. Those that are JSON already stay as they are."""
    if value is None or type(value) in (str, int, bool) or (isinstance(value, float) and value - value == 0):
        return value
    if type(value) is dict and all(type(key) is str for key in value):
        return {key: as_json(item, **options) for key, item in value.items()}
    if type(value) is list:
        return [as_json(item, **options) for item in value]
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, **options)


def at_pointer(root: Any, pointer: str) -> Any:
    """Returns the part of some JSON that the fragment of a `$ref` names. Raises `LookupError`."""
    before, *steps = unquote(pointer).split("/")
    if before:
        raise KeyError(pointer)
    part = root
    for step in steps:
        if isinstance(part, dict):
            part = part[step.replace("~1", "/").replace("~0", "~")]
        elif isinstance(part, list) and step.isdecimal() and len(step) < 10:
            part = part[int(step)]
        else:
            raise KeyError(pointer)
    return part


def referenced(root: Json, reference: str) -> Json | None:
    """Returns the schema that a `$ref` stands for, or None unless that is within `root`."""
    if not reference.startswith("#"):
        return None
    try:
        target = at_pointer(root, reference[1:])
    except LookupError:
        return None
    return target if isinstance(target, dict) else None


def types_of(field: object, root: Json) -> set[str]:
    """Returns the JSON types that a field of `root` names, also behind references and among alternatives."""
    found: set[str] = set()
    followed: set[str] = set()
    parts = [field]
    while parts:
        part = parts.pop()
        if not isinstance(part, dict):
            continue
        named, choices = part.get("type"), part.get("enum")
        found.update(kind for kind in (named if isinstance(named, list) else [named]) if isinstance(kind, str))
        if isinstance(choices, list) and all(isinstance(choice, str) for choice in choices):
            found.add("string")
        if isinstance(reference := part.get("$ref"), str) and reference not in followed:
            followed.add(reference)
            parts.append(referenced(root, reference))
        for key in ("anyOf", "oneOf", "allOf"):
            if isinstance(part.get(key), list):
                parts += part[key]
    return found


def without_nulls(arguments: Json) -> Json:
    """Some models send null for an argument that they mean to leave out."""
    return {key: value for key, value in arguments.items() if value is not None}


def validation_faults(error: "ValidationError") -> list[str]:
    """Words pydantic's first few faults as a `Checker` words its own."""
    return [fault_at(fault["loc"], fault["msg"]) for fault in error.errors()[:_MOST_FAULTS]]


def fault_at(path: "list[str | int] | tuple[str | int, ...]", message: str) -> str:
    message = message if len(message) < 300 else f"{message[:150]} … {message[-150:]}"
    return f"{'.'.join(map(str, path))}: {message}" if path else message


def wrong_arguments(name: str, schema: Json, faults: list[str]) -> Result:
    required = schema.get("required") or ()
    takes = ", ".join(
        f"{key}{'' if key in required else '?'}: {value.get('type', 'any') if isinstance(value, dict) else 'any'}"
        for key, value in (schema.get("properties") or {}).items()
    )
    return Result.error(f"Wrong arguments for {name}: {'; '.join(faults)}. It takes ({takes}).", "invalid_arguments")
