"""Turns a capability, as the config or Python declares it, into entries."""

import contextlib
import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, field

from requisite_hub.config.capabilities import AUTO, BUILTIN, CapabilitySettings, SourceSettings
from requisite_hub.core.context import CallContext
from requisite_hub.core.patterns import is_pattern
from requisite_hub.core.schemas import Checker
from requisite_hub.core.tools import LocalPrompt, Permission, Tool
from requisite_hub.namespace import names
from requisite_hub.namespace.definitions import merged
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.extraction import Extraction
from requisite_hub.namespace.listing import ServerEntries
from requisite_hub.namespace.mapping import Mapping, family_mapping
from requisite_hub.namespace.route import CapabilityRoute
from requisite_hub.namespace.sources import LocalSource, MissingSource, ServerSource, Source
from requisite_hub.namespace.sticky import Homes
from requisite_hub.upstream.pool import Pool

_LAST = -(2**31)
_EVERY_MEMBER = "*"

Members = dict[str | None, list[Source]]
"""Sources by the family member that they serve, in listed order. None is the capability's one tool."""


@dataclass
class Declarations:
    """Everything in the namespace other than servers."""

    capabilities: dict[str, CapabilitySettings] = field(default_factory=dict)
    provided: dict[str, dict[str, tuple[Tool, int]]] = field(default_factory=dict)
    """For each capability, Python's sources by label, with their priorities."""
    tools: dict[str, Tool] = field(default_factory=dict)
    """Published under their own names: functions, agents and workflows. It is replaced, never edited."""
    own: dict[str, Tool] = field(default_factory=dict)
    """The hub's own tools."""
    prompts: dict[str, LocalPrompt] = field(default_factory=dict)


@dataclass
class Capability:
    entries: list[Entry] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    """All of them, whether or not anything could be published."""
    absorbed: set[Source] = field(default_factory=set)
    """Those that are no longer to be published under their own names."""


class Capabilities:
    """Makes the capabilities of one table."""

    def __init__(
        self, pool: Pool, declarations: Declarations, listings: dict[str, ServerEntries], homes: Homes
    ) -> None:
        self._pool = pool
        self._declarations = declarations
        self._listings = listings
        self._homes = homes
        self._timeout = pool.environment.config.settings.limits.timeout

    def make(self, name: str, settings: CapabilitySettings) -> Capability:
        capability = Capability()
        if settings.is_automatic:
            from requisite_hub.namespace.known import with_known_schema

            settings = with_known_schema(name, settings)
        members = self._members(name, settings, capability)
        best = max(capability.sources, key=lambda source: source.priority, default=None)
        alternatives = {source.place for sources in members.values() if len(sources) > 1 for source in sources}
        for member, sources in members.items():
            if entry := self._entry(name, member, sources, settings):
                # A write that only a standby offers must not draw the family's other calls to the standby.
                if member and entry.route and best and len(entry.sources) == 1 and sources[0].place != best.place:
                    entry.route.binds = False
                    if sources[0].place not in alternatives:  # It only adds tools, and shares no state.
                        entry.route.group = None
                capability.entries.append(entry)
        return capability

    def builtin(self, name: str) -> ServerEntries | None:
        """Return the built-in as the config sets it up under its own name, or else with its default options."""
        configured = self._listings.get(name)
        if configured and configured.settings.builtin == name:
            return configured
        if server := self._pool.builtin(name):
            context = CallContext()
            return ServerEntries(server, server.tools(context), context)
        return None

    def _members(self, name: str, settings: CapabilitySettings, capability: Capability) -> Members:
        implied = settings.sources is None
        members: Members = {}
        unlisted: list[Source] = []
        for written in [SourceSettings(tool=BUILTIN, priority=_LAST)] if settings.sources is None else settings.sources:
            for member, source in self._sources(name, written, implied=implied):
                source.priority = written.priority
                source.retries = written.retries
                source.family = written.tool if member else None
                if (written.args or written.drop) and member and source.definition:
                    source.mapping = family_mapping(written.args, written.drop, source.definition["inputSchema"])
                elif written.args or written.drop:
                    source.mapping = Mapping(written.args, written.drop)
                if written.result:
                    source.reader = Extraction(written.result)
                if not written.keep:
                    capability.absorbed.add(source)
                if member == _EVERY_MEMBER:
                    # A family's server that has listed nothing stands in line for every member.
                    unlisted.append(source)
                    for others in members.values():
                        others.append(source)
                else:
                    members.setdefault(member, list(unlisted)).append(source)
        if provided := self._declarations.provided.get(name):
            functions: list[Source] = []
            for label, (tool, priority) in provided.items():
                functions.append(LocalSource(tool, self._timeout, label))
                functions[-1].priority = priority
            if implied:
                members = {None: functions + members.get(None, [])}
            else:
                members.setdefault(None, []).extend(functions)
        everyone = dict.fromkeys([*(source for sources in members.values() for source in sources), *unlisted])
        capability.sources = [source for source in everyone if not (source.held_back and source.family)]
        return members

    def _sources(self, name: str, written: SourceSettings, *, implied: bool) -> Iterator[tuple[str | None, Source]]:
        if written.tool == AUTO:
            from requisite_hub.namespace.known import known_sources

            yield from ((None, source) for source in known_sources(name, self._listings.values(), self.builtin))
        elif written.tool == BUILTIN:
            if listing := self.builtin(name):
                yield from _matching(listing, name if name in (listing.tools or ()) else "*")
            elif not implied:
                yield None, MissingSource(BUILTIN, f"there is no built-in '{name}'")
        elif place := written.split(self._listings):
            yield from _matching(self._listings[place[0]], place[1])
        elif tool := self._declarations.tools.get(written.tool):
            yield None, LocalSource(tool, self._timeout)
        else:
            is_server = "." in written.tool
            reason = "no such server is enabled" if is_server else "no agent, workflow or function has this name"
            yield _EVERY_MEMBER if written.is_family else None, MissingSource(written.tool, reason)

    def _entry(
        self, capability: str, member: str | None, listed: list[Source], settings: CapabilitySettings
    ) -> Entry | None:
        name = capability if member is None else names.published_name(capability, member)
        usable = [source for source in listed if not source.held_back]
        if (definition := merged(name, usable, settings, family=member is not None)) is None:
            return None
        level = Permission.of(definition)
        writes = level is not Permission.READ_ONLY
        sources = sorted(listed, key=lambda source: -source.priority)
        # In a family, a tool that is held back is there only to stop a write from going past it.
        while member and sources[-1].held_back:
            sources.pop()
        if member and not writes:
            sources = [source for source in sources if not source.held_back]

        published = definition["inputSchema"]
        schemas = [published, *(source.input_schema() for source in sources)]
        arguments = frozenset(key for schema in schemas for key in schema.get("properties") or ())
        for source in sources:
            source.fit_to(published, arguments, alone=len(sources) == 1, declared=not member and bool(settings.input))

        safe = not writes if settings.safe_to_repeat is None else settings.safe_to_repeat
        known_as = name, capability if member is None else names.full_name(capability, member), capability
        entry = Entry(definition, capability, known_as, sources, level, safe)
        entry.route = CapabilityRoute(
            name,
            sources,
            writes=writes,
            safe_to_repeat=safe,
            on_error=settings.on_error or "outage",
            group=settings.sticky_group(capability, family=member is not None),
            homes=self._homes,
            events=self._pool.environment.events,
        )
        entry.unlisted = tuple(source.server for source in sources if source.server and source.unlisted)
        if settings.is_automatic:
            entry.unlisted = tuple(listing.server for listing in self._listings.values() if listing.tools is None)
        if member is None:
            with contextlib.suppress(ValueError):  # A source's own broken schema is its own to enforce.
                entry.checker = Checker(published)
        return entry


def _matching(listing: ServerEntries, pattern: str) -> Iterator[tuple[str | None, ServerSource]]:
    if not is_pattern(pattern):
        yield None, listing.source(pattern)
    elif listing.tools is None:
        yield _EVERY_MEMBER, listing.own_source(pattern)
    else:
        for tool in (*listing.tools, *sorted(listing.held_back)):
            source = listing.own_source(tool)
            if fnmatch.fnmatchcase(tool, pattern) or fnmatch.fnmatchcase(source.name, pattern):
                yield source.name, source
