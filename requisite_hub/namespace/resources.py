"""The resources that a caller may use, from all servers, and which server each URI leads to."""

import asyncio
import contextlib
import functools
import posixpath
import re
import sys
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import monotonic
from urllib.parse import unquote

import msgspec

from requisite_hub._runtime.codec import Json, Raw, decode, encode
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.errors import ProtocolError
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.namespace import Namespace
from requisite_hub.namespace.uris import alias, app_of, unalias
from requisite_hub.upstream.external import ExternalServer
from requisite_hub.upstream.server import Server
from requisite_hub.wire import protocol

_IDENTITY = {"resources": "uri", "resourceTemplates": "uriTemplate"}
_NOT_FOUND = (protocol.RESOURCE_NOT_FOUND, protocol.INVALID_PARAMS)
_MENTIONS_RESOURCE = re.compile(rb'"resource').search
_VARIABLE = re.compile(r"\{[^}]*\}")
_PARTS = re.compile(r"([^:/?#]*:(?://[^/?#]*)?|)([^?#]*)")
_LINKS_KEPT = 10_000
_INDEX_SECONDS = 600


def _meanings(uri: str) -> tuple[str, ...]:
    """Returns a URI, and what a server may take it for. The last is its plainest form, with any query."""
    parts = _PARTS.match(uri)
    assert parts is not None
    origin, path = unquote(parts[1]), unquote(parts[2])
    if re.search(r"(^|/)\.\.?(/|$)|//", path):
        path = re.sub("^//", "/", posixpath.normpath(path)) + "/" * path.endswith("/")
    scheme, colon, host = origin.partition(":")
    plain = scheme.lower() + colon + host + path
    return uri, plain, origin.lower() + path, plain + uri[parts.end() :].partition("#")[0]


@dataclass(frozen=True)
class ResourceLocation:
    server: ExternalServer
    uri: str
    """What the server calls it."""


class _Index(dict[str, tuple[ResourceLocation, Json]]):
    lists: list[list[Json]]
    """What it was made from. Holding them keeps their ids from being reused."""


class Resources:
    def __init__(self, namespace: Namespace, usable: Callable[[CallContext], Iterable[Entry]]) -> None:
        """`usable` gives the tools that a caller may use."""
        self._namespace = namespace
        self._usable = usable
        self._links: dict[tuple[str, str], str] = {}
        """Which server's result showed a caller a URI that no server lists."""
        self._indexes: weakref.WeakValueDictionary[tuple[object, ...], _Index] = weakref.WeakValueDictionary()
        """Callers who are shown the same lists share one."""
        self._in_use: dict[tuple[str, str], tuple[_Index, float]] = {}
        """Each caller's latest index of each kind, and when it was last used. The oldest comes first."""

    def _offering(self, context: CallContext) -> list[ExternalServer]:
        return [server for server in self._namespace.pool.external if server.offers("resources", context)]

    async def _look_up(self, context: CallContext, *kinds: str, again: bool = True) -> None:
        await self._namespace.wait_for_catalogs(context)
        servers = self._offering(context)
        await asyncio.gather(*(server.look_up(kind, context, again=again) for server in servers for kind in kinds))

    def _index(self, kind: str, context: CallContext) -> dict[str, tuple[ResourceLocation, Json]]:
        """By published URI or template, whatever the profile: a URI must mean the same to everyone."""
        servers = self._offering(context)
        lists = [server.listed(kind, context) for server in servers]
        key = kind, *servers, *map(id, lists)
        if (index := self._indexes.get(key)) is None:
            index = self._indexes[key] = self._make_index(kind, servers, lists, context)
        now = monotonic()
        self._in_use.pop((kind, context.caller.id), None)
        self._in_use[kind, context.caller.id] = index, now
        while self._in_use[oldest := next(iter(self._in_use))][1] < now - _INDEX_SECONDS:
            del self._in_use[oldest]
        return index

    def _make_index(
        self, kind: str, servers: list[ExternalServer], lists: list[list[Json]], context: CallContext
    ) -> _Index:
        index = _Index()
        index.lists = lists
        apps = self._namespace.table(context).apps
        owners = self._namespace.owners
        present = self._namespace.pool.servers
        for server, items in zip(servers, lists, strict=True):
            for item in items:
                uri = item[_IDENTITY[kind]]
                claim = _VARIABLE.sub("{}", uri) if kind == "resourceTemplates" else uri
                if uri in apps:
                    owners[claim] = apps[uri].name
                elif owners.get(claim) not in present:
                    owners[claim] = server.name
                published = uri
                if owners[claim] != server.name:
                    owners.contested(claim)
                    published = alias(server, uri)
                index[published] = ResourceLocation(server, uri), {**item, _IDENTITY[kind]: published}
        owners.save()
        return index

    def _permitted(self, place: ResourceLocation, context: CallContext) -> bool:
        name, profile = place.server.name, context.profile
        known_as = place.uri, name, f"{name}_", f"{name}."
        meanings = _meanings(place.uri)
        if any(map(place.server.denies, meanings)) or profile.deny.match(*known_as, *meanings):
            return False
        if profile.permits(*known_as) and profile.permits(meanings[-1], *known_as[1:]):
            return True
        # The page of an app comes with the tool that shows it.
        entries = self._usable(context) if place.uri.startswith("ui://") else ()
        pages = {app_of(entry.definition) for entry in entries if any(s.server is place.server for s in entry.sources)}
        return not pages.isdisjoint({place.uri, alias(place.server, place.uri)})

    async def listing(self, kind: str, context: CallContext) -> list[Json]:
        await self._look_up(context, kind)
        context.rules.confirm()
        return [item for place, item in self._index(kind, context).values() if self._permitted(place, context)]

    def _owner(self, uri: str, context: CallContext) -> ResourceLocation | None:
        for kind in _IDENTITY:
            if found := self._index(kind, context).get(uri):
                return found[0]
        servers = self._offering(context)
        for server in servers:
            if (own := unalias(server, uri)) is not None:
                return ResourceLocation(server, own)
        shown_by = self._namespace.table(context).apps.get(uri)
        known = self._links.get((context.caller.id, uri)) or self._namespace.owners.get(uri, "")
        shown_by = shown_by or self._namespace.pool.servers.get(known)
        if isinstance(shown_by, ExternalServer):
            return ResourceLocation(shown_by, uri)
        templates = self._index("resourceTemplates", context).items()
        return next(
            (ResourceLocation(place.server, uri) for template, (place, _) in templates if _fits(template, uri)), None
        )

    async def places(self, uri: str, context: CallContext) -> list[ResourceLocation]:
        """Where a URI may lead, among the servers that the caller may use. Several only if none has claimed it."""
        await self._namespace.wait_for_catalogs(context)
        if len(self._offering(context)) > 1:
            await self._look_up(context, *_IDENTITY, again=False)
            if self._owner(uri, context) is None:
                await self._look_up(context, *_IDENTITY)
        if owner := self._owner(uri, context):
            places = [owner]
        else:
            scheme = f"{uri.partition(':')[0]}:"
            known = [place for kind in _IDENTITY for place, _ in self._index(kind, context).values()]
            kin = dict.fromkeys(place.server for place in known if place.uri.startswith(scheme))
            places = [ResourceLocation(server, uri) for server in kin or self._offering(context)]
        if places := [place for place in places if self._permitted(place, context)]:
            return places
        raise _not_found(uri, context)

    async def read(self, uri: str, context: CallContext) -> Result:
        places = await self.places(uri, context)
        for place in [place for place in places if context.pinned in (None, place.server.name)]:
            try:
                result = await place.server.relay("resources/read", {"uri": place.uri}, context)
            except ProtocolError as error:
                if error.code not in _NOT_FOUND:
                    raise
                if len(places) == 1:
                    raise _not_found(uri, context, error) from error
                continue
            if place.uri != uri and "contents" in result.fields:
                _alias_contents(result, place.server)
            return result
        raise _not_found(uri, context)

    async def subscribe(
        self, uri: str, listener: Callable[[Json], None], context: CallContext, renew: Callable[[CallContext], None]
    ) -> Callable[[], None]:
        """Returns what ends the subscription. Each update is put to the rights that `renew` gives the caller then."""
        place = (await self.places(uri, context))[0]

        def updated(params: Json) -> None:
            renew(context)
            if self._permitted(ResourceLocation(self._present(place.server), str(params["uri"])), context):
                listener(params if place.uri == uri else {**params, "uri": alias(place.server, params["uri"])})

        return await place.server.subscribe(place.uri, updated, context)

    def _present(self, server: ExternalServer) -> ExternalServer:
        """A reload may have handed its subscribers to a successor, with other rules."""
        return next((each for each in self._namespace.pool.external if each.name == server.name), server)

    async def mend_links(self, result: Result, server: Server, context: CallContext) -> None:
        """Make the resources that a result points at lead back to the server that it came from."""
        if len(self._offering(context)) < 2 or not may_hold_links(result, sys.maxsize):
            return
        for block in result.content:
            holder = block.get("resource") if block.get("type") == "resource" else block
            if isinstance(holder, dict) and isinstance(uri := holder.get("uri"), str):
                await self._look_up(context, *_IDENTITY, again=False)
                if (owner := self._owner(uri, context)) is None:
                    self._links[context.caller.id, uri] = server.name
                    if len(self._links) > _LINKS_KEPT:
                        del self._links[next(iter(self._links))]
                elif owner.server is not server and server in self._offering(context):
                    holder["uri"] = alias(server, uri)


def _alias_contents(result: Result, server: Server) -> None:
    """Their texts stay unparsed, as they may be very large."""
    if type(raw := result.fields["contents"]) is Raw:
        with contextlib.suppress(msgspec.DecodeError):  # Half of a surrogate pair, which `get` can read.
            result.fields["contents"] = msgspec.json.decode(raw, type=list[dict[str, Raw]])
    items = result.get("contents", [])
    for item in items:
        item["uri"] = alias(server, decode(item["uri"]) if type(item["uri"]) is Raw else item["uri"])
    result.fields["contents"] = Raw(encode(items))


def _not_found(uri: str, context: CallContext, cause: ProtocolError | None = None) -> ProtocolError:
    """Each era has its own code for this."""
    code = protocol.INVALID_PARAMS if context.host.modern else protocol.RESOURCE_NOT_FOUND
    data = cause.data if cause and isinstance(cause.data, dict) else {}
    return ProtocolError(code, cause.message if cause else f"Resource not found: {uri[:500]}", {**data, "uri": uri})


@functools.lru_cache(maxsize=4096)
def _matcher(template: str) -> Callable[[str], object]:
    from requisite_hub.wire.sdk import uri_template

    try:
        return uri_template.UriTemplate.parse(template).match
    except uri_template.InvalidUriTemplate:
        return lambda uri: None


def _fits(template: str, uri: str) -> bool:
    return uri.startswith(template.partition("{")[0]) and _matcher(template)(uri) is not None


def may_hold_links(result: Result, longest: int = 4096) -> bool:
    """Returns False if a result surely points at no resource. Content of over `longest` bytes is not searched."""
    content = result.fields.get("content")
    return type(content) is not Raw or len(content) > longest or _MENTIONS_RESOURCE(memoryview(content)) is not None
