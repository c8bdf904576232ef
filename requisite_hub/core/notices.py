"""Shows a result's notice to a host's model. Hosts give a model neither `_meta` nor log messages."""

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import NOTICE_FIELD, NOTICE_KEY, Result
from requisite_hub.core.schemas import Checker


def session_or_run(context: CallContext) -> object | None:
    """Return whose state a call is about: its session's, or else its outermost run's. None means its caller's.

    The object lives as long as that session or run. It may be unhashable, so keep it by `id` with a finalizer.
    """
    if (session := context.host.lasting_session) is not None or context.run is None:
        return session
    ledger: object = context.run.ledger  # All the branches of a run share one, and nested runs' lead up to it.
    while parent := getattr(ledger, "parent", None):
        ledger = parent
    return ledger


def show_notice(result: Result, output_schema: Json | None) -> None:
    """Put the notice in a last text block. `output_schema` is the one that the host was given for the tool.

    Some hosts give their model only the structured content, so the notice goes there too if the schema allows it.
    """
    notice = result.notice
    if notice is None or not result.is_complete:
        return
    blocks = result.content
    if not blocks or blocks[-1].get("text") != notice:  # A page says so in its own text.
        result.fields["content"] = [*blocks, {"type": "text", "text": notice, "_meta": {NOTICE_KEY: True}}]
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
