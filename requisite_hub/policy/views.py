"""What one profile sees of the namespace, within one scope."""

import bisect
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile
from requisite_hub.core.tools import Permission
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.namespace import Namespace
from requisite_hub.namespace.sources import Source
from requisite_hub.namespace.table import Table
from requisite_hub.upstream.server import Server

_WHOLE = Scope()
_NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class View:
    entries: dict[str, Entry]
    definitions: list[Json]
    missing: tuple[str, ...]
    """What the scope requires and has nothing of."""
    complete: bool
    """Whether every server's catalog was known."""
    deny: Patterns

    @cached_property
    def servers(self) -> set[Server | None]:
        """The servers that it may use a tool of."""
        sources = (source for entry in self.entries.values() for source in entry.sources)
        return {source.server for source in sources if not self.deny.match(*source.names)}

    @cached_property
    def tool_counts(self) -> Counter[Server | None]:
        entries = self.entries.values()
        return Counter(server for entry in entries for server in {s.server for s in entry.sources if s.definition})

    @cached_property
    def capabilities(self) -> list[str]:
        """The capabilities of all but the hub's own tools."""
        return list(dict.fromkeys(entry.capability for entry in self.entries.values() if not entry.exempt))

    @cached_property
    def declared(self) -> set[str]:
        return {entry.capability for entry in self.entries.values() if entry.declared}

    @cached_property
    def _spellings(self) -> tuple[list[str], list[str]]:
        return sorted(self.entries), sorted(name[::-1] for name in self.entries)

    def names_near(self, name: str) -> list[str]:
        """Returns the names worth comparing with a mistyped one: in a long list, those that begin or end like it."""
        if len(self.entries) <= 8 * _NEIGHBOURS:
            return list(self.entries)
        forwards, backwards = self._spellings
        return _around(name, forwards) + [other[::-1] for other in _around(name[::-1], backwards)]


def _around(name: str, names: list[str]) -> list[str]:
    place = bisect.bisect(names, name)
    return names[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]


class Views:
    """Callers with one table and one profile share a view. It goes when its table, scope or profile does."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._views: WeakKeyDictionary[Table, WeakKeyDictionary[Scope, WeakKeyDictionary[Profile, View]]]
        self._views = WeakKeyDictionary()
        self._last: tuple[object, object, object, View] | None = None

    def of(self, context: CallContext) -> View:
        table = self._namespace.table(context)
        scope = context.scope or _WHOLE
        profile = context.profile
        last = self._last
        if last and last[0] is table and last[1] is scope and last[2] is profile:
            return last[3]
        try:
            view = self._views[table][scope][profile]
        except KeyError:
            view = _build(table, context.scope, profile)
            self._views.setdefault(table, WeakKeyDictionary()).setdefault(scope, WeakKeyDictionary())[profile] = view
        self._last = table, scope, profile, view
        return view


def _build(table: Table, scope: Scope | None, profile: Profile) -> View:
    candidates = table.reachable(scope) if scope else table.entries.values()
    entries = {entry.name: entry for entry in candidates if permitted(entry, table, profile)}
    missing = tuple(
        wanted
        for wanted in (scope.requires if scope else ())
        if not any(e.name in entries for e in table.matching(wanted))
    )
    return View(
        entries, [entries[name].definition for name in sorted(entries)], missing, not table.unlisted, profile.deny
    )


def permitted(entry: Entry, table: Table, profile: Profile, enclosing: tuple[Scope, ...] = ()) -> bool:
    if entry.capability in table.withheld or not (entry.exempt or profile.permits(*entry.names)):
        return False
    if profile.read_only and entry.permission is not Permission.READ_ONLY and not _only_runs(entry):
        return False
    return not entry.sources or any(_usable(source, table, profile, enclosing) for source in entry.sources)


def _only_runs(entry: Entry) -> bool:
    """A run does nothing but through tools, and the profile holds for each of those."""
    return all(source.scope for source in entry.sources)


def _usable(source: Source, table: Table, profile: Profile, enclosing: tuple[Scope, ...]) -> bool:
    if profile.deny.match(*source.names):
        return False
    if source.scope is None or source.scope in enclosing:
        return True
    for wanted in (name for scope in source.scope.flattened() for name in scope.requires):
        entries = table.matching(wanted)
        # What nothing supplies is judged by its name, so that a call can say why it is missing.
        allowed = any(permitted(e, table, profile, (*enclosing, source.scope)) for e in entries)
        if not (allowed if entries else profile.permits(wanted, f"{wanted}_")):
            return False
    return True
