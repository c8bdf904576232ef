"""Gives a workflow's function the type that its parameter names. Between steps, values are text and JSON."""

import dataclasses
import functools
import inspect
import types
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from requisite_hub._runtime.codec import encode
from requisite_hub.core.schemas import as_json, validation_faults
from requisite_hub.workflows.errors import WorkflowError

_JSON = (str, int, float, bool, list, dict, type(None))
_Structure = dict[str, Any] | list[Any]


def reader_for(parameter: inspect.Parameter, function: object, name: str) -> Callable[[Any], Any] | None:
    """Returns what turns an argument into the parameter's type, or None if it is to be given as it is."""
    if parameter.annotation in (parameter.empty, str, "str"):
        return None
    try:
        kind = _resolved(parameter.annotation, function)
    except (NameError, TypeError):  # Only a type checker knows the type.
        return None
    is_json = _is_json(kind)

    def read(argument: Any) -> Any:
        if is_json and not isinstance(argument, str):
            return argument
        try:
            return _validated(adapter, argument) if (adapter := adapter_for()) else argument
        except ValidationError as error:
            faults = "; ".join(validation_faults(error))
            raise WorkflowError(f"What '{name}' was given does not fit its '{parameter.name}': {faults}.") from error

    @functools.cache
    def adapter_for() -> TypeAdapter[Any] | None:
        try:
            if is_json and _has_typed_dict(kind):  # Checking against one would drop the keys that it does not name.
                return TypeAdapter(Any if str in get_args(kind) and get_origin(kind) is not list else _Structure)
            return TypeAdapter(kind)
        except (NameError, TypeError, PydanticUserError):  # No JSON stands for it.
            return None

    return read


def _resolved(annotation: object, function: Any) -> Any:
    """Only this one is looked up, since the function's other annotations may name what is not imported."""
    owner = inspect.getmodule(getattr(function, "func", function))
    holder = types.SimpleNamespace(__annotations__={"kind": annotation})
    return get_type_hints(holder, vars(owner) if owner else {}, include_extras=True)["kind"]


def _is_json(kind: Any) -> bool:
    """Returns whether JSON values are of this type already, as they are of `dict`, `Sequence[int]` or a `TypedDict`."""
    origin = get_origin(kind)
    if origin is Annotated:
        return _is_json(get_args(kind)[0])
    if origin is Literal:
        return True
    outer = origin or kind
    is_class = isinstance(outer, type) and outer not in (Any, types.UnionType)
    if is_class and not (issubclass(outer, dict) or any(issubclass(each, outer) for each in _JSON)):
        return False
    return all(map(_is_json, get_args(kind)))


def _has_typed_dict(kind: Any) -> bool:
    return hasattr(kind, "__required_keys__") or any(map(_has_typed_dict, get_args(kind)))


def _validated(adapter: TypeAdapter[Any], argument: Any) -> Any:
    """It goes by way of JSON, where a strict model takes a date as text too."""
    if isinstance(argument, str):
        try:
            return adapter.validate_json(encode(argument))
        except ValidationError:
            if not argument.lstrip().startswith(("{", "[")):
                raise
            return adapter.validate_json(argument)  # A step's answer is text, also where it has a structure.
    try:
        return adapter.validate_python(argument)
    except ValidationError:
        return adapter.validate_json(encode(as_json(argument, by_alias=True, fallback=str)))


def copied(value: Any, leaf: Callable[[Any], Any] = lambda other: other) -> Any:
    """Returns a copy of the dictionaries and lists in a value, with what `leaf` makes of anything else."""
    if type(value) is dict:
        return {key: copied(item, leaf) for key, item in value.items()}
    return [copied(item, leaf) for item in value] if type(value) is list else leaf(value)


def without_models(answer: Any) -> Any:
    """Returns a function's answer with its models and dataclasses as JSON, as an agent's typed answer is."""

    def dumped(value: Any) -> Any:
        is_model = isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))
        return as_json(value, by_alias=True) if is_model else value

    return copied(answer, dumped)
