"""Shows a result's notice to a host's model. Hosts give a model neither `_meta` nor log messages."""

from requisite_hub._runtime.codec import Json
from requisite_hub.core.results import NOTICE_FIELD, NOTICE_KEY, Result
from requisite_hub.core.schemas import Checker


def show_notice(result: Result, output_schema: Json | None) -> None:
    """Put the notice in a last text block. `output_schema` is the one that the host was given for the tool.

    Some hosts give their model only the structured content, so the notice goes there too if the schema allows it.
    """
    notice = result.notice
    if notice is None or not result.is_complete:
        return
    result.fields["content"] = [*result.content, {"type": "text", "text": notice, "_meta": {NOTICE_KEY: True}}]
    structured = result.structured
    if isinstance(structured, dict):
        extended = {**structured, NOTICE_FIELD: notice}
        if output_schema is None or _fits(extended, output_schema):
            result.fields["structuredContent"] = extended


def _fits(value: Json, schema: Json) -> bool:
    try:
        return not Checker(schema).faults(value)
    except ValueError:
        return False


def with_room_for_notice(definition: Json) -> Json:
    """Return the tool with an output schema that lets structured content carry a notice."""
    schema = definition.get("outputSchema")
    if not schema or schema.get("type") != "object":
        return definition
    if schema.get("additionalProperties", True) is True and schema.get("unevaluatedProperties", True) is True:
        return definition
    properties = {**(schema.get("properties") or {}), NOTICE_FIELD: {"type": "string"}}
    return {**definition, "outputSchema": {**schema, "properties": properties}}
