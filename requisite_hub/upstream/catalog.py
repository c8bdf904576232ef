"""What a server offers, kept on disk so that the hub can list it before the server has started."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import Unavailable
from requisite_hub.upstream import shapes
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.wire import protocol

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
    """One that mentions a secret is not saved. Blanking that out would change the tools."""
    text = encode({**vars(catalog), "hubs": []}).decode()
    with contextlib.suppress(OSError):
        files.write_private(_path(key), text.encode()) if redact(text) == text else _path(key).unlink()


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
            if fault := shapes.fault(item, kind):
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
