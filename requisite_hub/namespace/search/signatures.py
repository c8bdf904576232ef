"""A tool in one short line of Python, for a model that writes a program."""

from typing import Any

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.core.schemas import referenced

_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_DEEPEST = 3
_MOST_CHOICES = 8


def signature(tool: Json, longest: int) -> str:
    """Return such as `read(path: str, head?: int) -> str`. To fit, it loses detail, then optional arguments."""
    schema = tool.get("inputSchema") or {}
    output = tool.get("outputSchema")
    for depth in range(_DEEPEST, -1, -1):
        arguments = _fields(schema, schema, depth)
        returned = _type(output, output, depth + 1) if output else "str"
        if len(line := f"{tool['name']}({', '.join(arguments)}) -> {returned}") <= longest:
            return line
    required = len(schema.get("required") or ())
    while len(line) > longest and len(arguments) > required:
        arguments.pop()
        line = f"{tool['name']}({', '.join([*arguments, '…'])}) -> {returned}"
    return line if len(line) <= longest else f"{line[: longest - 1]}…"


def _fields(schema: Json, root: Json, depth: int) -> list[str]:
    required = schema.get("required") or ()
    properties = schema.get("properties") or {}
    return [
        f"{name}{'' if name in required else '?'}: {_type(properties[name], root, depth)}"
        for name in sorted(properties, key=lambda name: name not in required)
    ]


def _type(schema: Any, root: Json, depth: int) -> str:
    if not isinstance(schema, dict) or depth < 0:
        return "Any"
    if isinstance(reference := schema.get("$ref"), str):
        target = referenced(root, reference)
        return "Any" if target is None or "$ref" in target else _type(target, root, depth)
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(choices, list) and depth and len(choices) <= _MOST_CHOICES:
        return "|".join(encode(choice).decode().replace('"', "'") for choice in choices)
    kind = schema.get("type")
    if options := schema.get("anyOf") or schema.get("oneOf"):
        # A union that refers to itself must end, so it counts as a level unless it is only "this or null".
        inner = depth if len(options) == 2 and {"type": "null"} in options and "$ref" not in str(options) else depth - 1
        return "|".join(dict.fromkeys(_type(option, root, inner) for option in options))
    if isinstance(kind, list):
        return "|".join(_type({**schema, "type": one}, root, depth) for one in kind)
    if kind == "array":
        return f"list[{_type(schema.get('items'), root, depth - 1)}]" if depth else "list"
    if kind == "object" or "properties" in schema:
        return f"{{{', '.join(_fields(schema, root, depth - 1))}}}" if depth and schema.get("properties") else "dict"
    return _TYPES.get(str(kind), "Any")
