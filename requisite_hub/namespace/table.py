"""The namespace at one moment. It is built anew when anything changes, and never edited."""

import contextlib
import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, field

from requisite_hub._runtime.codec import Json
from requisite_hub.config.capabilities import BUILTIN, CapabilitySettings, SourceSettings
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.events import Events
from requisite_hub.core.schemas import Checker
from requisite_hub.core.tools import LocalPrompt, Permission, Tool
from requisite_hub.namespace import names
from requisite_hub.namespace.definitions import merged, worst_annotations
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.mapping import Mapping
from requisite_hub.namespace.owners import Owners
from requisite_hub.namespace.sources import LocalSource, MissingSource, ServerSource, Source
from requisite_hub.namespace.uris import separate_apps
from requisite_hub.upstream.pool import Pool
from requisite_hub.upstream.server import Server

_NOTHING_DECLARED = CapabilitySettings()
_LAST = -(2**31)


@dataclass
class Declarations:
    """Everything in the namespace other than servers."""

    capabilities: dict[str, CapabilitySettings] = field(default_factory=dict)
    provided: dict[str, dict[str, tuple[Tool, int]]] = field(default_factory=dict)
    """For each capability, Python's sources by label, with their priorities."""
    tools: dict[str, Tool] = field(default_factory=dict)
    """Published under their own names: functions, agents and workflows."""
    own: dict[str, Tool] = field(default_factory=dict)
    """The hub's own tools."""
    prompts: dict[str, LocalPrompt] = field(default_factory=dict)


class Table:
    def __init__(self, pool: Pool, declarations: Declarations, context: CallContext, owners: Owners) -> None:
        """`owners` remembers which source each plain name has stood for, so that a clash never reroutes one."""
        self._pool, self._declarations, self._context = pool, declarations, context
        self._events: Events = pool.environment.events
        self._timeout = pool.environment.config.settings.limits.timeout
        self._tools_of = {server: server.tools(context) for server in pool.servers.values()}
        self.apps = separate_apps(self._tools_of)
        self.unlisted = [server for server, tools in self._tools_of.items() if tools is None]
        """Servers whose catalog is not known yet."""
        self.entries: dict[str, Entry] = {}
        self.problems: list[tuple[str, str]] = []
        """Each is a name and what is wrong with it."""
        self.sources_of: dict[str, list[Source]] = {}
        """For each declared capability, whether or not it could be published."""
        self._absorbed: set[str] = set()
        self._fallbacks: dict[str, list[Entry]] = {}

        declared = [
            entry for name in {**declarations.capabilities, **declarations.provided} for entry in self._declared(name)
        ]
        local = [self.local(tool) for name, tool in declarations.tools.items() if name not in self._absorbed]
        own = [self.local(tool, exempt=True) for tool in declarations.own.values()]
        for entry in (*own, *local, *declared):
            self._publish(entry)
        self._publish_servers(owners)
        owners.save()
        self._by_capability: dict[str, list[Entry]] = {}
        for entry in self.entries.values():
            self._by_capability.setdefault(entry.capability, []).append(entry)
        for entry in self.entries.values():
            self.annotate(entry)

    def _publish(self, entry: Entry) -> None:
        holder = self.entries.setdefault(entry.name, entry)
        if holder is not entry:
            loser, winner = (e.capability if e.declared else e.sources[0].label for e in (entry, holder))
            problem = f"{loser} is not published: {winner} has the name '{entry.name}'. Rename one of them."
            self.problems.append((entry.name, problem))

    def _publish_servers(self, owners: Owners) -> None:
        plain = [
            entry
            for server, tools in self._tools_of.items()
            for entry in self._server_entries(server, tools or {})
            if entry.sources[0].label not in self._absorbed
        ]
        # Whoever has had a name keeps it, even while its server lists nothing.
        plain.sort(key=lambda entry: owners.get(entry.name, entry.sources[0].label) != entry.sources[0].label)
        away = tuple(f"{server.name}." for server in self.unlisted)
        for entry in plain:
            if entry.name in self.entries or not owners.get(entry.name, "").startswith(away):
                self._publish(entry)
                if self.entries[entry.name] is entry:
                    owners[entry.name] = entry.sources[0].label
                else:
                    owners.contested(entry.name)

    def _server_entries(self, server: Server, tools: dict[str, Json]) -> Iterator[Entry]:
        for tool, definition in tools.items():
            source = ServerSource(server, tool, definition)
            source.family = f"{server.name}.*"
            name = names.published_name(server.name, tool) if server.settings.prefix else tool
            yield self._plain({**definition, "name": name}, server.name, source)

    def local(self, tool: Tool, *, exempt: bool = False) -> Entry:
        entry = self._plain(tool.definition, tool.name, LocalSource(tool, self._timeout))
        entry.exempt = exempt
        return entry

    def _plain(self, definition: Json, capability: str, source: Source) -> Entry:
        level = Permission.of(definition)
        known_as = definition["name"], *source.names
        return Entry(
            definition,
            capability,
            known_as,
            [source],
            self._events,
            level,
            safe_to_repeat=level is Permission.READ_ONLY,
        )

    def _declared(self, name: str) -> Iterator[Entry]:
        settings = self._declarations.capabilities.get(name, _NOTHING_DECLARED)
        provided = self._declarations.provided.get(name, {})
        listed = settings.sources if settings.sources is not None else [SourceSettings(tool=BUILTIN, priority=_LAST)]
        members: dict[str | None, list[Source]] = {}
        """Sources by the family member that they serve. None is the capability's one tool."""
        unlisted: list[Source] = []
        for written in listed:
            for member, source in self._sources(name, written, implied=settings.sources is None):
                source.priority, source.mapping = written.priority, Mapping(written)
                source.family = written.tool if member else None
                if not written.keep:
                    self._absorbed.add(source.label)
                if member == "*":  # A family's server that has listed nothing yet stands in line for every member.
                    unlisted.append(source)
                    for others in members.values():
                        others.append(source)
                else:
                    members.setdefault(member, list(unlisted)).append(source)
        if provided:
            functions: list[Source] = []
            for label, (tool, priority) in provided.items():
                functions.append(LocalSource(tool, self._timeout, label))
                functions[-1].priority = priority
            if settings.sources is None:
                members = {None: functions + members.get(None, [])}
            else:
                members.setdefault(None, []).extend(functions)
        self.sources_of[name] = list(dict.fromkeys([*(s for sources in members.values() for s in sources), *unlisted]))
        for member, sources in members.items():
            if entry := self._resolved(name, member, sources, settings):
                yield entry

    def _sources(
        self, capability: str, written: SourceSettings, *, implied: bool
    ) -> Iterator[tuple[str | None, Source]]:
        server: Server | None
        if written.tool == BUILTIN:
            configured = self._pool.servers.get(capability)
            server = (
                configured
                if configured and configured.settings.builtin == capability
                else self._pool.builtin(capability)
            )
            if server is None:
                if not implied:
                    yield None, MissingSource(BUILTIN, f"there is no built-in '{capability}'")
                return
            tools = server.tools(self._context)
            pattern = capability if tools and capability in tools else "*"
        elif place := written.split(self._pool.servers):
            server, pattern = self._pool.servers[place[0]], place[1]
            tools = self._tools_of[server]
        elif tool := self._declarations.tools.get(written.tool):
            yield None, LocalSource(tool, self._timeout)
            return
        else:
            reason = (
                "no such server is enabled" if "." in written.tool else "no agent, workflow or function has this name"
            )
            yield "*" if written.is_family else None, MissingSource(written.tool, reason)
            return
        if not any(mark in pattern for mark in "*?["):
            yield None, ServerSource(server, pattern, (tools or {}).get(pattern))
        elif tools is None:
            yield "*", ServerSource(server, pattern, None)
        else:
            for name in fnmatch.filter(tools, pattern):
                yield name, ServerSource(server, name, tools[name])

    def _resolved(
        self, capability: str, member: str | None, sources: list[Source], settings: CapabilitySettings
    ) -> Entry | None:
        name = capability if member is None else names.published_name(capability, member)
        if (definition := merged(name, sources, settings, family=member is not None)) is None:
            return None
        schemas = [
            s.mapping.schema(s.definition["inputSchema"]) if s.mapping else s.definition["inputSchema"]
            for s in sources
            if s.definition
        ]
        arguments = frozenset(
            key for schema in (definition["inputSchema"], *schemas) for key in schema.get("properties") or ()
        )
        for source in sources:
            if source.definition:
                mapping = source.mapping or Mapping(SourceSettings(tool=source.label))
                source.refuses = mapping.cannot_take(source.definition["inputSchema"], arguments)
        level = Permission.of(definition)
        safe = level is Permission.READ_ONLY if settings.safe_to_repeat is None else settings.safe_to_repeat
        known_as = name, capability if member is None else names.full_name(capability, member), capability
        entry = Entry(definition, capability, known_as, sorted(sources, key=lambda s: -s.priority), self._events, level)
        entry.unlisted = tuple(source.server for source in sources if source.server and source.server in self.unlisted)
        entry.declared, entry.safe_to_repeat = True, safe
        entry.errors_move_on = safe and (settings.on_error or ("return" if member else "next")) == "next"
        if member is None:
            with contextlib.suppress(ValueError):  # A source's own broken schema is its own to enforce.
                entry.checker = Checker(definition["inputSchema"])
        return entry

    def matching(self, wanted: str) -> list[Entry]:
        """What `requires` gets for a capability, a tool's name or a pattern. Failing those, a built-in serves."""
        if found := self._by_capability.get(wanted):
            return found
        if wanted in self.sources_of or wanted in self._pool.servers:
            return []
        found = [entry for entry in self.entries.values() if _answers_to(entry, wanted)]
        tools = self._declarations.tools.items()
        found = found or [self.entries[n] for n, tool in tools if tool.stands_for == wanted and n in self.entries]
        if found or any(not server.settings.prefix for server in self.unlisted):
            return found
        if wanted not in self._fallbacks:
            server = self._pool.builtin(wanted)
            self._fallbacks[wanted] = (
                list(self._server_entries(server, server.tools(self._context) or {})) if server else []
            )
        return self._fallbacks[wanted]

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
        reached = [source.definition for source in entry.sources if source.definition and not source.scope]
        seen: set[Scope] = set()
        while scopes:
            if (scope := scopes.pop()) in seen:
                continue
            seen.add(scope)
            scopes += [*scope.members, *(tool.scope for tool in scope.own if tool.scope)]
            reached += [tool.definition for tool in scope.own if not tool.scope]
            for wanted in scope.requires:
                sources = [source for other in self.matching(wanted) for source in other.sources]
                scopes += [source.scope for source in sources if source.scope]
                reached += [source.definition or {} for source in sources if not source.scope] if sources else [{}]
        hints = worst_annotations(reached) if reached else {"readOnlyHint": True}
        if not hints["readOnlyHint"]:
            hints.setdefault("destructiveHint", True)  # The host cannot see the calls inside, so it should ask first.
        entry.definition = {**entry.definition, "annotations": hints}
        # The calls that it makes are approved one by one, so it is never dangerous as a whole.
        direct = [
            Permission.of(source.definition) for source in entry.sources if source.definition and not source.scope
        ]
        if Permission.DANGEROUS not in direct:
            entry.permission = Permission.READ_ONLY if hints["readOnlyHint"] else Permission.MUTATING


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
