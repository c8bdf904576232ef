"""Answers of a given type: the schema to ask for, the reading of the answer, and the words that ask for a repair."""

import functools
import re
from collections.abc import Hashable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import from_json

from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.core.schemas import Checker, validation_faults
from requisite_hub.errors import ConfigError
from requisite_hub.models.errors import OutputError
from requisite_hub.models.messages import Message, StopReason

REPAIRS = 1
"""How many more tries a model gets after an answer that does not fit."""
CUT_OFF = "The model was cut off before it had an answer. Raise max_tokens, which its thinking counts towards."
_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)


class Output:
    """A type that pydantic can check, or a JSON Schema. Get one with `Output.of`."""

    schema: Json
    """For `Request.output_schema`. Providers take only objects, so any other type is wrapped as `{"value": …}`."""
    wrapped: bool

    def __init__(self, kind: Any) -> None:
        try:
            self._adapter = None if isinstance(kind, dict) else TypeAdapter(kind)
            schema: Json = self._adapter.json_schema() if self._adapter else kind
            self._checker = None if self._adapter else Checker(schema)
        except (PydanticUserError, ValueError) as error:
            raise ConfigError(
                f"{kind!r} cannot be an answer's type. Give a pydantic model, a dataclass or a JSON Schema."
            ) from error
        self.wrapped = not (schema.get("type") == "object" and "properties" in schema)
        if self.wrapped:
            inner = {key: value for key, value in schema.items() if key != "$defs"}
            outer = {"type": "object", "properties": {"value": inner}, "required": ["value"]}
            schema = {**outer, "$defs": schema["$defs"]} if "$defs" in schema else outer
        self.schema = schema

    @staticmethod
    def of(kind: Any) -> "Output":
        if isinstance(kind, dict):
            return _of_schema(encode(kind))
        return _known(kind) if isinstance(kind, Hashable) else Output(kind)

    def _data(self, text: str) -> Any:
        if not text.lstrip().startswith(("{", "[")) and (fenced := _FENCE.search(text)):
            text = fenced[1]
        try:
            value = decode(text)
        except ValueError as error:
            raise OutputError(f"The answer is not JSON: {error}") from error
        return value["value"] if self.wrapped and isinstance(value, dict) and value.keys() == {"value"} else value

    def bare(self, text: str) -> str:
        """An answer that fits, as JSON of the type that was asked for: with no fence or `{"value": …}` around it."""
        return encode(self._data(text)).decode() if self.wrapped or not text.lstrip().startswith("{") else text

    def parse(self, text: str) -> Any:
        """Raises `OutputError`."""
        value = self._data(text)
        if self._adapter:
            try:
                return self._adapter.validate_json(encode(value))
            except ValidationError as error:
                raise _misfit(validation_faults(error)) from error
        if self._checker and (faults := self._checker.faults(value)):
            raise _misfit(faults)
        return value

    def partial(self, text: str) -> Any:
        """Returns the JSON data of an answer that is still being written, unchecked, or None if there is none yet."""
        if (opening := re.search(r"[{\[]", text)) is None:
            return None
        try:
            value = from_json(text[opening.start() :].rstrip("`\n"), allow_partial="trailing-strings")
        except ValueError:
            return None
        if self.wrapped and isinstance(value, dict) and value.keys() <= {"value"}:
            return value.get("value")
        return value

    def structured(self, value: Any) -> Json:
        """Returns what `parse` gave as a JSON object that fits `schema`."""
        data = self._adapter.dump_python(value, mode="json", by_alias=True) if self._adapter else value
        return {"value": data} if self.wrapped else data

    def repair(self, error: OutputError, stop: StopReason, repairs: int) -> Message:
        """What to say after an answer that did not fit and this many `repairs`. Raises if asking again is no use."""
        if stop == "length":
            raise OutputError(CUT_OFF) from error
        if repairs >= REPAIRS:
            raise error
        # With the schema, for hosts that ignore the request's.
        return Message("user", f"{error}\nAnswer again with only JSON of this schema: {encode(self.schema).decode()}")


_known = functools.lru_cache(256)(Output)


@functools.lru_cache(256)
def _of_schema(schema: bytes) -> Output:
    return Output(decode(schema))


def _misfit(faults: list[str]) -> OutputError:
    return OutputError(f"The answer does not fit its type: {'; '.join(faults)}")
