"""Fetches one of a server's lists, page by page."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import msgspec

from requisite_hub._runtime.codec import Json, Raw, decode
from requisite_hub.core.results import Result
from requisite_hub.errors import OutcomeUnknown, ProtocolError, Unavailable
from requisite_hub.upstream import shapes
from requisite_hub.upstream.connection import Connection
from requisite_hub.wire import protocol


@dataclass(frozen=True)
class ListKind:
    method: str
    identity: str
    """The field that names an item."""
    capability: str
    words: str


KINDS = {
    "tools": ListKind("tools/list", "name", "tools", "tools"),
    "prompts": ListKind("prompts/list", "name", "prompts", "prompts"),
    "resources": ListKind("resources/list", "uri", "resources", "resources"),
    "resourceTemplates": ListKind("resources/templates/list", "uriTemplate", "resources", "resource templates"),
}
_FRUITLESS_PAGES = 20
_ABOUT_A_PAGE = frozenset({"_meta", "nextCursor", "resultType", "ttlMs", "cacheScope"})
_NAMED = 20
"""How many of the items that were left out are named."""
_UNDECLARED_TIMEOUT = 3


@dataclass
class Listing:
    items: list[Json] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    hubs: list[str] = field(default_factory=list)
    """The hubs that it came through."""
    ttl: float | None = None
    """The seconds for which the server says that it holds."""


async def fetch(connection: Connection, kind: str, most: int) -> Listing:
    """A malformed item costs only itself."""
    capabilities = connection.greeting["capabilities"]
    if KINDS[kind].capability in capabilities or (kind == "tools" and not capabilities):
        return await _pages(connection, kind, most)
    try:
        if kind == "tools":  # Some servers have tools without saying so.
            return await asyncio.wait_for(_pages(connection, kind, most), _UNDECLARED_TIMEOUT)
    except TimeoutError:
        return Listing(left_out=[f"does not say that it has tools, and listed none within {_UNDECLARED_TIMEOUT} s."])
    except ProtocolError:
        pass
    except (Unavailable, OutcomeUnknown) as error:
        if error.status is None:
            raise
    return Listing()


async def _pages(connection: Connection, kind: str, most: int) -> Listing:
    words = KINDS[kind].words
    listing = Listing()
    items: dict[str, Json] = {}
    cursors: list[Any] = []
    fruitless = 0
    try:
        page = await connection.request(KINDS[kind].method, {})
    except ProtocolError as error:
        if error.code != protocol.METHOD_NOT_FOUND:
            raise
        return listing
    while True:
        before = len(items)
        _take_page(page, kind, items, listing, checks_headers=connection.modern and connection.transport.has_exchanges)
        if len(items) > most:
            raise Unavailable(f"it lists more than {most} {words}. Raise limits.tools_per_server if that is right.")
        cursor = page.get("nextCursor")
        if cursor is None or (cursor == "" and not connection.modern):
            break
        # Empty pages are allowed, but a run of them, or a cursor seen before, means that no end is coming.
        fruitless = 0 if len(items) > before else fruitless + 1
        if fruitless >= _FRUITLESS_PAGES or cursor in cursors[-_FRUITLESS_PAGES:]:
            if "" not in cursors:  # That server meant the end by it, and began again.
                listing.left_out.append(f"has a list of {words} that never ends. The first {len(items)} are used.")
            break
        cursors.append(cursor)
        try:
            page = await connection.request(KINDS[kind].method, {"cursor": cursor})
        except ProtocolError as error:
            if cursor == "":
                break
            if error.code != protocol.METHOD_NOT_FOUND:
                raise
            listing.left_out.append(f"refuses the next page of its {words}. The first {len(items)} are used.")
            break
    listing.items = list(items.values())
    listing.left_out = list(dict.fromkeys(listing.left_out))
    if (unnamed := len(listing.left_out) - _NAMED) > 0:
        listing.left_out[_NAMED:] = [f"has {unnamed} more {words} that are left out."]
    return listing


def _readable_items(written: Raw, kind: str, listing: Listing) -> list[Any]:
    """A number that no float holds costs only the item that it is in."""
    items = []
    for item in msgspec.json.decode(written, type=list[Raw]):
        try:
            items.append(decode(item))
        except ValueError as error:
            start = bytes(item)[:100].decode(errors="replace")
            listing.left_out.append(f"lists {start!r} among its {KINDS[kind].words}, which is left out: {error}.")
    return items


def _take_page(page: Result, kind: str, items: dict[str, Json], listing: Listing, *, checks_headers: bool) -> None:
    identity = KINDS[kind].identity
    try:
        listed = page.get(kind) or []
    except ValueError:
        listed = _readable_items(page.fields[kind], kind, listing)
    if isinstance(listed, dict) and all(key.isdecimal() for key in listed):  # PHP writes a list with gaps so.
        listed = list(listed.values())
    if not isinstance(listed, list):
        listing.left_out.append(f"gives its {KINDS[kind].words} in something other than a list, so they are left out.")
        listed = []
    if kind not in page.fields and (keys := sorted(page.fields.keys() - _ABOUT_A_PAGE)):
        listing.left_out.append(f"answers {KINDS[kind].method} with {keys!r:.100} in place of '{kind}'.")
    for item in listed:
        fault = shapes.fault(item, kind)
        if not fault and kind == "tools" and checks_headers and protocol.mirrors_arguments(item):
            from requisite_hub.wire.sdk import inbound

            fault = inbound.find_invalid_x_mcp_header(item["inputSchema"])
        if not fault and items.setdefault(item[identity], item) != item:
            fault = "an earlier one has the same name"
        if fault:
            name = item.get(identity, item) if isinstance(item, dict) else item
            listing.left_out.append(f"lists {name!r:.100} among its {KINDS[kind].words}, which is left out: {fault}.")
    if type(milliseconds := page.get("ttlMs")) in (int, float):
        ttl = min(milliseconds, 86_400_000) / 1000
        listing.ttl = ttl if listing.ttl is None else min(ttl, listing.ttl)
    if isinstance(left_out := page.meta.get(protocol.LEFT_OUT_KEY), list):
        listing.left_out += [sentence[:500] for sentence in left_out if isinstance(sentence, str)]
    if isinstance(hubs := page.meta.get(protocol.HUBS_KEY), list):
        listing.hubs = [str(hub) for hub in hubs]
