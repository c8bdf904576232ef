"""What each published tool costs, and the `deny` that would drop those that are never used."""

import glob
from collections.abc import Collection

import yaml

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.sources import ServerSource
from requisite_hub.policy.guard import Guard
from requisite_hub.telemetry.usage import BYTES_PER_TOKEN, Counts, Tally, definition_tokens


def usage_report(guard: Guard, context: CallContext, counts: Counts) -> Json:
    """Returns a row for each of the caller's tools, the costliest first. Tokens are estimated from sizes."""
    entries = guard.view(context).entries.values()
    rows = {entry.name: _row(entry, counts.tools.get(entry.name, Tally())) for entry in entries}
    unused = {entry.name for entry in entries if entry.name not in counts.tools and not entry.exempt}
    # Before the first call, nothing can be said about what is not needed.
    dropped = _droppable(guard.namespace.table(context).entries.values(), unused) if counts.since else []
    deny = _deny(dropped)
    return {
        "since": counts.since,
        "tools": sorted(rows.values(), key=lambda row: -row["definition_tokens"] - row["result_tokens"]),
        "never_used": sorted(unused),
        "deny": deny,
        "deny_yaml": _as_yaml(deny),
        "deny_drops": sorted(entry.name for entry in dropped),
        "deny_saves_tokens": sum(rows[entry.name]["definition_tokens"] for entry in dropped),
    }


def _row(entry: Entry, tally: Tally) -> Json:
    return {
        "name": entry.name,
        "calls": tally.calls,
        "failures": tally.failures,
        "seconds": tally.seconds,
        "definition_tokens": definition_tokens(entry.definition),
        "result_tokens": tally.result_bytes // BYTES_PER_TOKEN,
        "last_used": tally.last_used or None,
    }


def _droppable(entries: Collection[Entry], unused: set[str]) -> list[Entry]:
    """A server's `deny` takes a tool from everything that it serves, so none that something else needs may be in it."""
    scopes = [source.scope for entry in entries for source in entry.sources if source.scope]
    required = {name for scope in scopes for member in scope.flattened() for name in member.requires}
    candidates = []
    needed: set[str] = set()
    for entry in entries:
        # A capability that the config declares by name would be left with no source. It goes by being deleted.
        from_servers = all(isinstance(s, ServerSource) and (s.family or not entry.declared) for s in entry.sources)
        if entry.name in unused and entry.name not in required and from_servers:
            candidates.append(entry)
        else:
            needed.update(source.label for source in entry.sources)
    return [entry for entry in candidates if not any(source.label in needed for source in entry.sources)]


def _deny(dropped: list[Entry]) -> dict[str, list[str]]:
    """Returns each server's whole list, with what it denies already, so that it can be pasted over the old one."""
    deny: dict[str, list[str]] = {}
    for entry in dropped:
        for source in entry.sources:
            assert isinstance(source, ServerSource)
            patterns = deny.setdefault(source.server.name, list(source.server.settings.deny))
            if (pattern := glob.escape(source.tool)) not in patterns:
                patterns.append(pattern)
    return deny


def _as_yaml(deny: dict[str, list[str]]) -> str:
    if not deny:
        return ""
    servers = {server: {"deny": patterns} for server, patterns in deny.items()}
    return yaml.safe_dump({"mcpServers": servers}, default_flow_style=None, sort_keys=False, allow_unicode=True)
