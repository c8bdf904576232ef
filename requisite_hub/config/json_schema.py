"""The config's JSON Schema, made from the settings' own classes. It describes what people may write."""

import ast
import inspect
import itertools
import textwrap
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from requisite_hub._runtime.codec import Json
from requisite_hub.config.capabilities import SourceSettings
from requisite_hub.config.section import Section
from requisite_hub.config.settings import Settings


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        """Such a validator lets a lone value stand for a list, and a number or boolean for text."""
        made = super().function_before_schema(schema)
        if made.get("type") == "array":
            return {"anyOf": [made, {"type": "string"}]}
        if made.get("type") == "string":
            return made | {"type": ["string", "number", "boolean"]}
        return {"anyOf": [made, {"type": "string"}]} if "anyOf" in made else made

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        made, kind = super().model_schema(schema), schema["cls"]
        made.pop("title", None)
        if issubclass(kind, Section) and "properties" in made:
            takes_more = kind.tolerant or kind.takes.__func__ is not Section.takes.__func__  # type: ignore[attr-defined]
            made["additionalProperties"] = takes_more
            made["type"] = ["object", "null", *(["string"] if kind is SourceSettings else ())]
            remarks = _remarks(kind)
            for name, field in kind.model_fields.items():
                key = field.alias or name
                if (written := made["properties"].get(key)) is None:
                    continue
                if written.get("type") in ("object", "array"):  # A section may be left empty.
                    written["type"] = [written["type"], "null"]
                if name in remarks:
                    written["description"] = remarks[name]
        return made


def _remarks(kind: type[Section]) -> dict[str, str]:
    """The docstrings under its fields. pydantic can collect them too, but would do so on every start."""
    remarks = {}
    for base in reversed([base for base in kind.__mro__ if issubclass(base, Section)]):
        definition: Any = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        for statement, following in itertools.pairwise(definition.body):
            match statement, following:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(remark))):
                    remarks[name] = inspect.cleandoc(remark)
    return remarks


def json_schema() -> Json:
    made = Settings.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect, "title": "requisite-hub config", **made}
