"""Fills in the defaults that a capability publishes, since the source that answers may have others."""

from typing import Any

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.core.schemas import referenced


def may_have_defaults(schema: Any) -> bool:
    written = encode(schema)
    return b'"default"' in written or b'"$ref"' in written


def with_defaults(value: Any, schema: Json, root: Json) -> Any:
    """Return a value with the defaults of every object in it. `root` is the schema that references point into."""
    schema = followed(schema, root)
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [with_defaults(item, schema["items"], root) for item in value]
    properties = schema.get("properties")
    if not isinstance(value, dict) or not isinstance(properties, dict):
        return value
    filled = dict(value)
    for name, inner in properties.items():
        if not isinstance(inner, dict):
            continue
        if name not in value:
            # A default of null is how schema generators say "optional".
            if (default := inner.get("default", followed(inner, root).get("default"))) is not None:
                filled[name] = default
        elif isinstance(value[name], dict | list):
            filled[name] = with_defaults(value[name], inner, root)
    return filled


def followed(schema: Json, root: Json) -> Json:
    """Look through "this or null", a lone `allOf`, and a reference into the same schema."""
    written = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or ()
    options = [option for option in written if option != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict) and "properties" not in schema:
        schema = options[0]
    reference = schema.get("$ref")
    target = referenced(root, reference) if isinstance(reference, str) else None
    return schema if target is None else target
