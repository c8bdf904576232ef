"""A workflow's typed input: the schema of its tool, and the state that a run starts from."""

import contextlib
import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.config.capabilities import CapabilitySettings
from requisite_hub.core.schemas import Checker, as_json, referenced, types_of, validation_faults
from requisite_hub.errors import ConfigError


def schema_of(label: str, written: Mapping[str, Any]) -> Json:
    """Returns a JSON Schema as it is, and the config's shorthand, such as `{"limit": "integer?"}`, as one."""
    return CapabilitySettings.from_python(label, {"input": dict(written)}).input or {}


def value_of(text: str, name: str, schema: Json) -> Any:
    """Returns a step's text as the value for a field: as it is, or read as JSON if the field takes no text."""
    kinds = types_of((schema.get("properties") or {}).get(name), schema)
    if kinds - {"null"} and "string" not in kinds:
        with contextlib.suppress(ValueError):
            return decode(text)
    return text


def as_stated(value: Any) -> Any:
    """Returns input in a form that equal calls share: without a model's defaults, and with sets sorted."""
    if isinstance(value, BaseModel):
        # A default such as a list may have been filled in place.
        value = {name: item for name, item in value if name in value.model_fields_set or not isinstance(item, Hashable)}
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {str(key): as_stated(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(as_stated, value), key=repr)
    if isinstance(value, list | tuple):
        return [as_stated(item) for item in value]
    return value


def _leaves_out_a_field(core_schema: object) -> bool:
    if isinstance(core_schema, dict):
        return core_schema.get("serialization_exclude") is True or _leaves_out_a_field(list(core_schema.values()))
    return isinstance(core_schema, list | tuple) and any(map(_leaves_out_a_field, core_schema))


class InputType:
    def __init__(self, workflow: str, kind: Any) -> None:
        """`kind` is a model, a dataclass, a typed dictionary, a JSON Schema or the shorthand for one."""
        self._workflow = workflow
        self._kind = kind
        self._adapter: TypeAdapter[Any] | None = None
        schema: Json = {}
        if isinstance(kind, Mapping):
            schema = schema_of(f"Workflow '{workflow}'", kind)
        else:
            with contextlib.suppress(PydanticUserError):
                self._adapter = TypeAdapter(kind)
                schema = self._adapter.json_schema()
        if "$ref" in schema:  # A model that contains itself.
            schema |= referenced(schema, schema.pop("$ref")) or {}
        if self._adapter and b'"format":"password"' in encode(schema):
            raise ConfigError(
                f"The input of '{workflow}' has a secret field, whose value its steps would get only as asterisks. "
                "Input is stored and shown to models, so pass a secret in Hub(deps=), or declare the field as str."
            )
        if self._adapter and _leaves_out_a_field(self._adapter.core_schema):
            raise ConfigError(
                f"The input of '{workflow}' has a field with exclude=True, which its steps would never get. "
                "Remove that option, or the field."
            )
        if "properties" not in schema:
            raise ConfigError(
                f"The input of '{workflow}' must have named fields, and {kind!r:.80} has none. "
                "Give a pydantic model, a dataclass, or a dictionary such as {'folder': 'string'}."
            )
        self.schema = {"additionalProperties": False, **schema}
        self._checker = Checker(self.schema)

    def read(self, given: Any) -> Json:
        """Returns the input as JSON values with its defaults. Raises `ConfigError` if it does not fit."""
        if self._adapter and type(given) is self._kind:  # Checking it again would run its validators twice.
            return self._dumped(self._adapter, given)
        if isinstance(given, str):
            given = self._of_text(given)
        try:
            data = as_json(dict(given) if isinstance(given, Mapping) else given, by_alias=True)
        except ValueError as error:
            raise self._misfit([str(error)]) from error
        if not isinstance(data, dict):
            raise self._misfit([f"it is a {type(given).__name__}"])
        fields = self.schema["properties"]
        unknown = [key for key in data if key not in fields]
        if unknown and self.schema["additionalProperties"] is False and isinstance(given, Mapping):
            raise self._misfit([f"there is no field '{unknown[0]}'"])
        if self._adapter:
            return self._validated(self._adapter, data)
        if faults := self._checker.faults(data):
            raise self._misfit(faults)
        defaults = {
            key: field["default"] for key, field in fields.items() if isinstance(field, dict) and "default" in field
        }
        return defaults | data

    def _validated(self, adapter: TypeAdapter[Any], data: Json) -> Json:
        try:
            return self._dumped(adapter, adapter.validate_json(encode(data)))
        except ValidationError as error:
            raise self._misfit(validation_faults(error)) from error

    @staticmethod
    def _dumped(adapter: TypeAdapter[Any], value: object) -> Json:
        data: Json = adapter.dump_python(value, mode="json", by_alias=True)
        return data

    def _of_text(self, text: str) -> Json:
        """Text is the input as JSON, as an earlier step gives it, or else the value of the only required field."""
        with contextlib.suppress(ValueError):
            if isinstance(data := decode(text), dict):
                return data
        needed = self.schema.get("required") or list(self.schema["properties"])
        if not text:
            return {}
        if len(needed) == 1:
            return {needed[0]: value_of(text, needed[0], self.schema)}
        raise self._misfit(["it is text, and no JSON object"])

    def _misfit(self, faults: list[str]) -> ConfigError:
        fields = ", ".join(self.schema["properties"])
        return ConfigError(
            f"The input of '{self._workflow}' does not fit: {'; '.join(faults)}. Its fields are: {fields}."
        )
