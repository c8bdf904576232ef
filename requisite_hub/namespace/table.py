"""The namespace at one moment, for all callers to whom the servers show the same tools. It is never edited."""

import copy
import fnmatch
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from requisite_hub.config.capabilities import AUTO, CapabilitySettings, SourceSettings
from requisite_hub.core.context import Scope
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.namespace import names
from requisite_hub.namespace.capabilities import Capabilities, Declarations
from requisite_hub.namespace.definitions import worst_annotations
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.listing import ServerEntries
from requisite_hub.namespace.owners import Owners
from requisite_hub.namespace.sources import LocalSource, MissingSource, Source
from requisite_hub.namespace.sticky import Homes
from requisite_hub.upstream.pool import Pool
from requisite_hub.upstream.server import Server

_NOTHING_DECLARED = CapabilitySettings()
_AUTOMATIC = CapabilitySettings(sources=[SourceSettings(tool=AUTO)])


class Table:
    def __init__(
        self,
        pool: Pool,
        declarations: Declarations,
        listings: dict[str, ServerEntries],
        apps: dict[str, Server],
        owners: Owners,
        homes: Homes,
    ) -> None:
        """`owners` remembers which source each plain name has stood for, so that a clash never reroutes one."""
        self._declarations = declarations
        self._timeout = pool.environment.config.settings.limits.timeout
        self._capabilities = Capabilities(pool, declarations, listings, homes)
        self.listings = listings
        self.apps = apps
        """The server of each app's page, by published URI."""
        self.unlisted = [listing.server for listing in listings.values() if listing.tools is None]
        """Servers whose catalog is not known yet."""
        self.entries: dict[str, Entry] = {}
        self.problems: list[tuple[str, str]] = []
        """Each is a name and what is wrong with it."""
        self.sources_of: dict[str, list[Source]] = {}
        """For each declared capability, whether or not it could be published."""
        self.automatic = {name for name, settings in declarations.capabilities.items() if settings.is_automatic}
        """The capabilities that any server may turn out to serve."""
        self.withheld = {name for name, settings in declarations.capabilities.items() if settings.is_withheld}
        """The capabilities that nobody may use until a fault in the saved config is mended."""
        self._served: dict[str, dict[str, None]] = {}
        """For each source's label, the names of the capabilities and family members that it serves."""
        self._fallbacks: dict[str, list[Entry]] = {}

        self._publish_servers(owners, self._publish_declared())
        owners.save()
        self._by_capability: dict[str, list[Entry]] = {}
        for entry in self.entries.values():
            self._by_capability.setdefault(entry.capability, []).append(entry)
        for entry in self.entries.values():
            self.annotate(entry)
        self.page_names = self._page_names()
        """An app's page calls tools by its server's names. This gives the published name for each that is clear."""

    def _publish_declared(self) -> set[str]:
        """Publish all but the servers' plain tools. Returns the labels of the sources that capabilities absorb."""
        declarations = self._declarations
        absorbed: set[Source] = set()
        declared: list[Entry] = []
        for name in {**declarations.capabilities, **declarations.provided}:
            capability = self._capabilities.make(name, declarations.capabilities.get(name, _NOTHING_DECLARED))
            self.sources_of[name] = capability.sources
            absorbed |= {source for source in capability.absorbed if source.definition}
            declared += capability.entries
        for entry in declared:
            for source in entry.sources:
                if source.definition or not source.family:
                    self._served.setdefault(source.label, {}).update(dict.fromkeys(entry.names))
        self._add_served_names(source for sources in self.sources_of.values() for source in sources)

        labels = {source.label for source in absorbed}
        for tool in declarations.own.values():
            self._publish(self.local(tool, exempt=True))
        for name, tool in declarations.tools.items():
            if name not in labels:
                self._publish(self._with_served_names(self.local(tool)))
        for entry in declared:
            if not self._publish(entry):
                absorbed.difference_update(entry.sources)  # Or nothing would lead to them.
        return {source.label for source in absorbed}

    def _add_served_names(self, sources: Iterable[Source]) -> None:
        """A rule about a name is about the sources behind it, wherever else they are published."""
        for source in sources:
            source.names = (*source.names, *self._served.get(source.label, ()))

    def _with_served_names(self, plain: Entry) -> Entry:
        if plain.sources[0].label not in self._served:
            return plain
        sources = [copy.copy(plain.sources[0])]  # Other tables share the original.
        self._add_served_names(sources)
        return replace(plain, sources=sources)

    def _publish(self, entry: Entry) -> bool:
        holder = self.entries.setdefault(entry.name, entry)
        if holder is not entry:
            problem = f"{_title(entry)} is not published: {_title(holder)} has the name '{entry.name}'."
            fix = "Rename one of them."
            if entry.declared and entry.name != entry.capability:
                problem = problem.replace(" is not published:", f" is left out of the family '{entry.capability}':")
                fix = "Rename one of them under its server's overrides, or narrow the pattern."
            self.problems.append((entry.name, f"{problem} {fix}"))
        return holder is entry

    def _publish_servers(self, owners: Owners, absorbed: set[str]) -> None:
        plain = [
            self._with_served_names(entry)
            for listing in self.listings.values()
            for entry in listing.entries
            if entry.sources[0].label not in absorbed
        ]
        # Whoever has had a name keeps it, even while its server lists nothing.
        plain.sort(key=lambda entry: owners.get(entry.name, entry.sources[0].label) != entry.sources[0].label)
        away = tuple(f"{server.name}." for server in self.unlisted)
        for entry in plain:
            name = entry.name
            if name in self.entries or not owners.get(name, "").startswith(away):
                if self._publish(entry):
                    owners[name] = entry.sources[0].label
                else:
                    owners.contested(name)

    def _page_names(self) -> dict[str, str]:
        claims = Counter(tool for listing in self.listings.values() for tool in listing.page_names)
        return {
            tool: name
            for listing in self.listings.values()
            for tool, name in listing.page_names.items()
            if claims[tool] == 1 and name in self.entries and self.entries[name].sources[0].server is listing.server
        }

    def local(self, tool: Tool, *, exempt: bool = False) -> Entry:
        entry = Entry.plain(tool.definition, tool.name, LocalSource(tool, self._timeout))
        entry.exempt = exempt
        return entry

    def matching(self, wanted: str) -> list[Entry]:
        """Return what `requires` gets for a capability, a tool's name or a pattern."""
        return [entry for entry in self._matching(wanted) if entry.for_models]

    def _matching(self, wanted: str) -> list[Entry]:
        if found := self._by_capability.get(wanted):
            return found
        if wanted in self.sources_of or wanted in self.listings:
            return []
        found = [entry for entry in self.entries.values() if _answers_to(entry, wanted)]
        tools = self._declarations.tools.items()
        found = found or [self.entries[n] for n, tool in tools if tool.stands_for == wanted and n in self.entries]
        if found or any(not server.settings.prefix for server in self.unlisted):
            return found
        if wanted not in self._fallbacks:
            self._fallbacks[wanted] = self._fallback(wanted)
        return self._fallbacks[wanted]

    def _fallback(self, wanted: str) -> list[Entry]:
        """Serve a need that nothing is declared for: by the servers that are known to meet it, and by the built-in."""
        from requisite_hub.namespace.known import known_capabilities

        builtin = self._capabilities.builtin(wanted)
        if wanted in known_capabilities():
            self.automatic.add(wanted)
            capability = self._capabilities.make(wanted, _AUTOMATIC)
            usable = [source for source in capability.sources if source.definition]
            if any(builtin is None or source.server is not builtin.server for source in usable):
                self._add_served_names(capability.sources)
                return capability.entries
        return [self._with_served_names(entry) for entry in builtin.entries] if builtin else []

    def reachable(self, scope: Scope) -> list[Entry]:
        own = [self.local(tool, exempt=True) for tool in scope.own]
        for entry in own:
            self.annotate(entry)
        return [*(entry for wanted in scope.requires for entry in self.matching(wanted)), *own]

    def annotate(self, entry: Entry) -> None:
        """Give a tool that runs other tools the worst annotations of all that it can reach."""
        scopes = [source.scope for source in entry.sources if source.scope]
        if not scopes:
            return
        direct = [source.definition for source in entry.sources if source.definition and not source.scope]
        reached = list(direct)
        seen: set[Scope] = set()
        while scopes:
            if (scope := scopes.pop()) in seen:
                continue
            seen.add(scope)
            scopes += [*scope.members, *(tool.scope for tool in scope.own if tool.scope)]
            reached += [tool.definition for tool in scope.own if not tool.scope]
            for wanted in scope.requires:
                others = self.matching(wanted)
                sources = [s for other in others for s in other.sources if not isinstance(s, MissingSource)]
                scopes += [source.scope for source in sources if source.scope]
                reached += [source.definition or {} for source in sources if not source.scope] if sources else [{}]
        hints = worst_annotations(reached) if reached else {"readOnlyHint": True}
        if not hints["readOnlyHint"]:
            hints.setdefault("destructiveHint", True)  # The host cannot see the calls inside, so it should ask first.
        entry.definition = {**entry.definition, "annotations": hints}
        # The calls that it makes are approved one by one, so it is never dangerous as a whole.
        if Permission.DANGEROUS not in map(Permission.of, direct):
            entry.permission = Permission.READ_ONLY if hints["readOnlyHint"] else Permission.MUTATING
        if entry.route:
            entry.route.writes = entry.permission is not Permission.READ_ONLY


def _title(entry: Entry) -> str:
    if entry.declared and entry.name == entry.capability:
        return entry.capability
    return next(source.label for source in entry.sources if source.definition)


def _answers_to(entry: Entry, wanted: str) -> bool:
    if any(fnmatch.fnmatchcase(name, wanted) for name in entry.names):
        return True
    # A server whose names pass as they are, such as another hub, has capabilities of its own.
    server = entry.sources[0].server if entry.sources else None
    return (
        not entry.declared
        and server is not None
        and not server.settings.prefix
        and names.may_publish(f"{wanted}_", entry.name)
    )
