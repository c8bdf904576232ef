"""The shapes that strict clients insist on. They refuse a whole list, all servers' items in it, for one that is off."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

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
_OBJECTS = ("properties", "annotations", "_meta")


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
    _mend(item, depth=2)
    try:
        msgspec.convert(item, _SHAPES[kind])
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    return None


def _mend(part: Any, depth: int) -> None:
    """Many languages write null for what is absent, and PHP writes an empty object as []."""
    for child in part if isinstance(part, list) else ():
        _mend(child, depth)
    for key, value in list(part.items()) if isinstance(part, dict) else ():
        if value is None and key not in ("default", "const"):
            del part[key]
        elif value == [] and key in _OBJECTS:
            part[key] = {}
        elif depth > 1 and key != "_meta":
            _mend(value, depth - 1)
