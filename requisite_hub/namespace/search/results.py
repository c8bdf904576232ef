"""What a search shows of the tools that it finds. Five, as text and as structured content, are under 6 KB."""

from collections.abc import Iterator, Sequence
from typing import Any

from requisite_hub._runtime.codec import Json, encode
from requisite_hub.core.tools import Permission
from requisite_hub.namespace.search.signatures import signature

_BRIEF = 520
"""Bytes of one tool that is found for a program."""
_EACH = 1140
"""Bytes of a result for each tool asked for, in its text and structured content together."""
_FEWEST = 5
_SMALLEST = 620
"""Of those, what is kept for each further tool while a better one is fitted."""


def whole(tool: Json) -> Json:
    return {
        "name": tool["name"],
        "description": tool.get("description") or "",
        "inputSchema": tool.get("inputSchema") or {"type": "object"},
        "readOnly": Permission.of(tool) is Permission.READ_ONLY,
    }


def brief(tool: Json) -> Json:
    """Return the tool as a program's author needs it."""
    read_only = Permission.of(tool) is Permission.READ_ONLY
    shown = {"name": tool["name"], "signature": signature(tool, 300), "description": "", "readOnly": read_only}
    return shown | {"description": _opening(tool, _BRIEF - len(encode(shown)))}


def fitted(tools: Sequence[Json], limit: int) -> list[Json]:
    """Return the tools whole as far as there is room, the best first, and the others shortened."""
    room = _EACH * max(limit, _FEWEST)
    shown = []
    for position, tool in enumerate(tools):
        to_come = len(tools) - position - 1
        entry = whole(tool)
        if _size(entry) > room - _SMALLEST * to_come:
            entry = _shortened(tool, room // (to_come + 1))
        room -= _size(entry)
        shown.append(entry)
    return shown


def _size(entry: Json) -> int:
    written = encode(entry)
    return len(written) + len(encode(written.decode()))


def _shortened(tool: Json, room: int) -> Json:
    entry: Json = {**whole(tool), "description": "", "shortened": True}
    for schema in _outlines(entry["inputSchema"]):
        entry["inputSchema"] = schema
        if _size(entry) <= room * 2 // 3:
            break
    spare = (room - _size(entry)) // 2
    while (described := entry | {"description": _opening(tool, spare)})["description"] and _size(described) > room:
        spare = spare * 3 // 4  # Quotes and backslashes take more room than they seem to.
    return described


def _outlines(schema: Json) -> Iterator[Json]:
    """Yield the schema, then its arguments' types, then those of the required ones, and last nothing of it."""
    yield schema
    types = {name: _type_of(inner) for name, inner in (schema.get("properties") or {}).items()}
    required = schema.get("required") or []
    yield {"type": "object", "properties": types, "required": required}
    yield {"type": "object", "properties": {name: types.get(name, {}) for name in required}, "required": required}
    yield {"type": "object"}


def _type_of(schema: Any) -> Json:
    return {"type": schema["type"]} if isinstance(schema, dict) and "type" in schema else {}


def _opening(tool: Json, room: int) -> str:
    """Return as many of the description's sentences as fit in so many bytes."""
    if room <= 0:
        return ""
    description = " ".join((tool.get("description") or "")[: 4 * room].split()).encode(errors="replace")
    if len(description) > room:
        description = description[:room]
        description = description[: description.rfind(b". ") + 1] or description + "…".encode()
    return description.decode(errors="ignore")
