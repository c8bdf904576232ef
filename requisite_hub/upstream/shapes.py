"""The shapes that strict clients insist on. They refuse a whole list, all servers' items in it, for one that is off."""

import contextlib
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from requisite_hub._runtime.codec import decode

Name = Annotated[str, msgspec.Meta(min_length=1)]


class _Icon(Struct, rename="camel"):
    src: str
    mime_type: str = ""
    sizes: list[str] = []
    theme: Literal["light", "dark"] = "light"


class _Item(Struct, rename="camel", kw_only=True):
    name: Name
    title: str = ""
    description: str = ""
    icons: list[_Icon] = []
    meta: dict[str, Any] = msgspec.field(default={}, name="_meta")


class _Schema(Struct):
    properties: dict[str, dict[str, Any] | bool] = {}
    required: list[str] = []
    dialect: str = msgspec.field(default="", name="$schema")


class _InputSchema(_Schema):
    type: Literal["object"] = "object"


class _Hints(Struct, rename="camel"):
    title: str = ""
    read_only_hint: bool = False
    destructive_hint: bool = False
    idempotent_hint: bool = False
    open_world_hint: bool = False


class _Execution(Struct, rename="camel"):
    task_support: Literal["forbidden", "optional", "required"] = "forbidden"


class _Tool(_Item):
    input_schema: _InputSchema
    output_schema: _Schema | None = None
    annotations: _Hints | None = None
    execution: _Execution | None = None


class _Argument(Struct):
    name: str
    title: str = ""
    description: str = ""
    required: bool = False


class _Prompt(_Item):
    arguments: list[_Argument] = []


class _Audience(Struct):
    audience: list[Literal["user", "assistant"]] = []
    priority: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0


class _Readable(_Item, kw_only=True):
    mime_type: str = ""
    annotations: _Audience | None = None


class _Resource(_Readable):
    uri: Name
    size: int = 0


class _Template(_Readable):
    uri_template: Name


_SHAPES = {"tools": _Tool, "prompts": _Prompt, "resources": _Resource, "resourceTemplates": _Template}
_OBJECTS = ("properties", "annotations", "execution", "_meta")
_FLAGS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_LISTS = ("required", "arguments", "icons")


def fault(item: Any, kind: str) -> str | None:
    """What is wrong with an item, once the slips that can mean only one thing have been mended in place."""
    try:
        if kind == "tools":
            item["inputSchema"].setdefault("type", "object")
        msgspec.convert(item, _SHAPES[kind])
        if None not in item.values():
            return None
    except (msgspec.ValidationError, UnicodeError, TypeError, KeyError, AttributeError):
        pass
    if isinstance(item, dict):
        _mend_item(item, kind)
    try:
        msgspec.convert(item, _SHAPES[kind])
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    return None


def _mend_item(item: dict[str, Any], kind: str) -> None:
    if kind == "tools":
        _mend_schemas(item)
    elif "name" not in item and (address := item.get("uri") or item.get("uriTemplate")):
        item["name"] = address
    _mend(item, depth=2)


def _mend_schemas(tool: dict[str, Any]) -> None:
    """A tool with no schema takes no arguments. Some servers use a model provider's key for it, or write it as text."""
    schema = tool.get("inputSchema") or tool.get("input_schema") or tool.get("parameters") or {}
    if isinstance(schema, str):
        with contextlib.suppress(ValueError):
            schema = decode(schema)
    tool["inputSchema"] = schema
    if isinstance(schema, dict):
        if schema.get("type") in (None, "", ["object"], ["object", "null"], ["null", "object"]):
            schema["type"] = "object"
        properties = schema.get("properties")
        for name, written in properties.items() if isinstance(properties, dict) else ():
            if written is None or written == []:
                schema["properties"][name] = {}
    if tool.get("outputSchema") == []:
        del tool["outputSchema"]


def _mend(part: Any, depth: int) -> None:
    """Many languages write null for what is absent. PHP writes an empty object as [], and Lua an empty list as {}."""
    if isinstance(part, list):
        for child in part:
            _mend(child, depth)
    if not isinstance(part, dict):
        return
    for key, value in list(part.items()):
        if value is None and key not in ("default", "const"):
            del part[key]
        elif value == [] and key in _OBJECTS:
            part[key] = {}
        elif value == {} and key in _LISTS:
            part[key] = []
        elif value in ("true", "false") and key in _FLAGS:
            part[key] = value == "true"
        elif depth > 1 and key != "_meta":
            _mend(value, depth - 1)
