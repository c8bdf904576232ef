"""The MCP tool that an agent or workflow is published as."""

from requisite_hub._runtime.codec import Json

RUNNABLE_KEY = "requisite-hub/runnable"
"""In a tool's `_meta`, what kind of runnable it is. In a call's, the options that are not for a model to give."""
CONVERSATION: Json = {"type": "string", "description": "Calls with the same id continue one conversation."}
PROMPT_INPUT: Json = {
    "type": "object",
    "properties": {"prompt": {"type": "string", "description": "The task or question."}, "conversation": CONVERSATION},
    "required": ["prompt"],
    "additionalProperties": False,
}
_UNFINISHED: Json = {
    "type": "object",
    "description": "The run has no answer yet. hub_run waits for it.",
    "properties": {"run_id": {"type": "string"}, "status": {"enum": ["running", "waiting"]}},
    "required": ["run_id", "status"],
}


def or_unfinished(schema: Json) -> Json:
    """Returns the output schema of a durable run's tool, which may answer with the run's id."""
    answer = {key: value for key, value in schema.items() if key != "$defs"}
    either: Json = {"type": "object", "anyOf": [answer, _UNFINISHED]}
    if not schema.get("properties", {}).keys() & _UNFINISHED["properties"].keys():
        either["properties"] = schema.get("properties", {})  # For readers that do not look into anyOf.
    if "$defs" in schema:
        either["$defs"] = schema["$defs"]
    return either
