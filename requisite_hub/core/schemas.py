"""Checks arguments against a JSON Schema, in words that a model can act on."""

from itertools import islice

from requisite_hub._runtime.codec import Json
from requisite_hub.core.results import Result


class Checker:
    def __init__(self, schema: Json) -> None:
        """Raises `ValueError` for a schema that is wrong, or that refers to anything outside itself."""
        import jsonschema_rs

        self._schema = schema
        self._validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)

    def faults(self, value: object) -> list[str]:
        try:
            if self._validator.is_valid(value):
                return []
            errors = islice(self._validator.iter_errors(value), 5)
            return [fault_at(error.instance_path, error.message) for error in errors]
        except ValueError as error:  # Such as half a surrogate pair.
            return [str(error)]


def without_nulls(arguments: Json) -> Json:
    """Some models send null for an argument that they mean to leave out."""
    return {key: value for key, value in arguments.items() if value is not None}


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
