"""What a server offers, kept on disk so that the hub can list it before the server has started."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from requisite_hub.core import files
from requisite_hub.core.codec import Json, decode, encode
from requisite_hub.core.errors import Unavailable
from requisite_hub.core.secrets import redact
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.wire import protocol

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
LISTS = {
    "tools": ("tools/list", "name", "tools"),
    "prompts": ("prompts/list", "name", "prompts"),
    "resources": ("resources/list", "uri", "resources"),
    "resourceTemplates": ("resources/templates/list", "uriTemplate", "resources"),
}
"""For each kind of item: the method that lists it, the field that names one, and the capability that offers it."""


@dataclass(frozen=True)
class Catalog:
    lists: dict[str, list[Json]]
    instructions: str | None = None
    capabilities: Json = field(default_factory=dict)
    version: str | None = None
    hubs: list[str] = field(default_factory=list)
    """The hubs that the server is, or reaches."""

    @property
    def tools(self) -> list[Json]:
        return self.lists.get("tools", [])


def _path(key: str) -> Path:
    return files.cache_folder() / "catalogs" / f"{key}.json"


def load(key: str) -> Catalog | None:
    try:
        return Catalog(**decode(_path(key).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None  # It is only a cache.


def save(key: str, catalog: Catalog) -> None:
    with contextlib.suppress(OSError):
        files.write_private(_path(key), redact(encode({**vars(catalog), "hubs": []}).decode()).encode())


async def fetch(connection: Connection, kind: str, most: int, log: ServerLog) -> tuple[list[Json], list[str]]:
    """Every page of one list, and the hubs that it came through. A malformed item costs only itself."""
    method, identity, capability = LISTS[kind]
    items: dict[str, Json] = {}
    cursors: list[Any] = []
    fruitless = 0
    if connection.offers(capability) is None and (kind != "tools" or connection.greeting.get("capabilities")):
        return [], []
    while True:
        page = await connection.request(method, {"cursor": cursors[-1]} if cursors else {})
        listed, before = page.get(kind), len(items)
        for item in listed if isinstance(listed, list) else ():
            if fault := _fault(item, identity, kind):
                log.write(f"[hub] skipped one of its {kind}: {fault}: {item!r:.200}")
            else:
                items.setdefault(item[identity], item)
        if len(items) > most:
            raise Unavailable(f"it lists more than {most} {kind}. Raise limits.tools_per_server if that is right.")
        cursor = page.get("nextCursor")
        if cursor in (None, ""):
            break
        cursors.append(cursor)
        # Empty pages are allowed, but a run of them, or a cursor seen before, means that no end is coming.
        fruitless = 0 if len(items) > before else fruitless + 1
        if fruitless >= 20 or cursor in cursors[-21:-1]:
            log.note(f"its list of {kind} never ends; the {len(items)} so far are used")
            break
    hubs = page.meta.get(protocol.HUBS_KEY)
    return list(items.values()), hubs if isinstance(hubs, list) else []


def _fault(item: Any, identity: str, kind: str) -> str | None:
    """Strict clients refuse a whole list for one such item."""
    if not isinstance(item, dict) or not isinstance(item.get(identity), str) or not item[identity]:
        return f"it has no {identity}"
    expected: dict[str, type] = {"description": str, "title": str, "annotations": dict, "_meta": dict, "icons": list}
    expected |= {"outputSchema": dict, "execution": dict, "arguments": list}
    for key, kind_of_value in expected.items():
        if item.get(key) is not None and not isinstance(item[key], kind_of_value):
            return f"its {key} has the wrong type"
    if kind != "tools":
        return None if isinstance(item.get("name"), str) else "it has no name"
    schema = item.get("inputSchema")
    if not isinstance(schema, dict) or schema.setdefault("type", "object") != "object":
        return "its inputSchema does not describe an object"
    required = schema.get("required") or []
    if not isinstance(schema.get("properties") or {}, dict) or not isinstance(required, list):
        return "its inputSchema has malformed properties or required"
    if not all(isinstance(name, str) for name in required):
        return "its inputSchema requires something that is no name"
    hints = item.get("annotations") or {}
    if any(not isinstance(hints.get(key), bool | None) for key in _HINTS):
        return "its annotations are not true or false"
    return None
