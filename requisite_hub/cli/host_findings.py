"""What `check` finds when it looks at the hub's list as a host would."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing.borrowed_rules import borrowed_rules
from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.installed import InstalledHub, installed_hubs
from requisite_hub.cli.installing.receipts import Receipt
from requisite_hub.cli.installing.rules import stand_ins
from requisite_hub.cli.installing.rules.carrying import read_rules
from requisite_hub.cli.installing.rules.files import RuleFiles
from requisite_hub.cli.installing.scopes import HostFiles
from requisite_hub.config import hosts
from requisite_hub.config.hosts import HOSTS, KnownHost
from requisite_hub.core.context import CallContext
from requisite_hub.errors import ConfigError
from requisite_hub.hub.engine import HubEngine
from requisite_hub.namespace.entry import Entry
from requisite_hub.serving.instructions import CAP, instructions_for
from requisite_hub.telemetry.usage import definition_tokens

Level = Literal["fault", "advice"]
_MANY_TOKENS = 20_000
"""Above this, a host that sends every definition on every turn is better off with `search`."""
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_CLAUDE = (hosts.CLAUDE_CODE, hosts.CLAUDE_DESKTOP)


def tokens_of(definitions: list[Json]) -> int:
    """Returns about how much of a model's context these tools take."""
    return sum(map(definition_tokens, definitions))


@dataclass(frozen=True)
class HostView:
    """The hub as one host gets it. With no host, it is judged for any."""

    host: KnownHost | None
    installed: InstalledHub | None
    context: CallContext
    entries: dict[str, Entry]
    listed: list[Json]
    """What the host is sent, which under `search` is not the entries."""

    def summary(self) -> Json:
        return {"name": self.host and self.host.name, "tools": len(self.listed), "tokens": tokens_of(self.listed)}


async def host_views(engine: HubEngine, context: CallContext, named: str | None) -> list[HostView]:
    """Returns a view for the named host, or else for each that has this config installed."""
    path = engine.config.path
    installed = [hub for hub in (installed_hubs(path) if path else ()) if named in (None, hub.host.name)]
    if not installed:
        return [await _view(engine, context, HOSTS.get(named or ""), None, named)]
    return [await _view(engine, context, hub.host, hub, hub.labels) for hub in installed]


async def _view(
    engine: HubEngine, context: CallContext, host: KnownHost | None, installed: InstalledHub | None, labels: str | None
) -> HostView:
    settings = engine.config.settings
    if installed and installed.profile in settings.profiles and context.profile.name is None:
        context = context.but(profile=settings.profiles[installed.profile].build(installed.profile))
    others = {name for name, server in settings.for_host(labels).servers.items() if server.disabled}
    everything = engine.guard.view(context).entries
    entries = {
        name: entry
        for name, entry in everything.items()
        if not all(source.server and source.server.name in others for source in entry.sources)
    }
    listed = [
        tool
        for tool in await engine.toolset.tools(context)
        if tool["name"] in entries or tool["name"] not in everything
    ]
    return HostView(host, installed, context, entries, listed)


def host_findings(engine: HubEngine, view: HostView) -> Iterator[tuple[Level, str]]:
    """Yields what would go wrong in that host, each as a level and a line."""
    installed = view.installed
    if installed and installed.profile and installed.profile not in engine.config.settings.profiles:
        yield "fault", f"{installed.path} starts the hub with profile '{installed.profile}', which is gone. Declare it."
    yield from (("advice", line) for line in (*_size(view), *_schemas(view)))
    if view.host in (None, hosts.CLAUDE_CODE):
        served = {source.server.name for entry in view.entries.values() for source in entry.sources if source.server}
        if cut := [name for name in instructions_for(engine.guard, view.context).past_cap if name in served]:
            message = f"Claude Code shows its model {CAP:,} characters of instructions, so those of {', '.join(cut)}"
            yield "advice", f"{message} lose their end. Leave a server in the host if it needs all of its own."
    if installed:
        servers = engine.config.settings.for_host(installed.labels).servers
        try:
            for name in (name for name, server in servers.items() if not server.disabled):
                yield from (("fault", line) for line in borrowed_rules(installed, name, servers))
            if stand_ins.stand_ins(view.context.profile):
                yield from _unkept_rules(view, installed)
        except ConfigError as error:
            yield "advice", f"The rules of {installed.host.title} cannot be read: {error}"


def _size(view: HostView) -> Iterator[str]:
    count, tokens = len(view.listed), tokens_of(view.listed)
    judged = [view.host] if view.host else HOSTS.values()
    over = [f"{host.title} takes {host.tool_limit}" for host in judged if host.tool_limit and count > host.tool_limit]
    fix = "Serve a profile with allow or search: true."
    if over:
        yield f"The hub publishes {count} tools, and {' and '.join(over)}. {fix}"
    elif view.host and not view.host.defers_tools and tokens > _MANY_TOKENS:
        yield f"{view.host.title} sends all {count} tools, about {tokens:,} tokens, on every turn. {fix}"


def _schemas(view: HostView) -> Iterator[str]:
    for tool in view.listed:
        if fault := next(schema_faults(tool.get("inputSchema") or {}, view.host), None):
            yield (
                f"The schema of {tool['name']} {fault}. A model's API may then refuse every request, "
                "and the host would blame the hub. Deny the tool, or serve a profile with search: true."
            )


def schema_faults(schema: Json, host: KnownHost | None) -> Iterator[str]:
    """Yields what the APIs behind a host are known to refuse in a tool's input schema."""
    import jsonschema_rs

    for keyword in ("anyOf", "oneOf", "allOf"):
        if keyword in schema:
            yield f"has {keyword} at its top level"
    if host is hosts.CODEX:
        return  # It reduces every schema to a few keywords.
    for name in schema.get("properties") or ():
        if not _ARGUMENT_NAME.fullmatch(name):
            yield f"has the argument '{name}', which is not 1 to 64 of A-Z a-z 0-9 _ . -"
    try:
        jsonschema_rs.meta.validate({key: value for key, value in schema.items() if key != "$schema"})
    except jsonschema_rs.ValidationError as error:
        yield f"is not JSON Schema 2020-12 at {'.'.join(map(str, error.instance_path))}"
    if host not in _CLAUDE and _has_bare_array(schema):
        yield "has an array that does not say what its items are"


def _has_bare_array(schema: Any) -> bool:
    if isinstance(schema, list):
        return any(map(_has_bare_array, schema))
    if not isinstance(schema, dict):
        return False
    if schema.get("type") == "array" and "items" not in schema:
        return True
    inner = [schema.get(key) for key in ("items", "anyOf", "oneOf", "allOf", "additionalProperties")]
    for key in ("properties", "$defs"):
        inner += schema[key].values() if isinstance(schema.get(key), dict) else ()
    return _has_bare_array(inner)


def _unkept_rules(view: HostView, installed: InstalledHub) -> Iterator[tuple[Level, str]]:
    """A rule that is added to the host after `install`, or a profile that gains `search`, leaves a gap."""
    host, profile, hub = installed.host, view.context.profile, str(installed.where[-1])
    project: Path | None = installed.project
    folders = HostFiles(host, project).folders
    lists = read_rules(host, RuleFiles(FileChanges(), Receipt(), hub, folders), folders)
    tools = {name: entry for name, entry in view.entries.items() if not entry.exempt}
    duties = stand_ins.duties(host, lists, hub, tools, profile, project)
    unasked = [
        name
        for name in sorted(duties.approve)
        if not any(profile.approve.match(*tools[name].names, *source.names) for source in tools[name].sources)
    ]
    for verb, names in (("asks before", unasked), ("denies", sorted(duties.deny))):
        if names:
            message = (
                f"{host.title} {verb} {', '.join(names)}, and profile '{profile.name}' lets a model go round that."
            )
            yield "fault", f"{message} Run again: requisite-hub install {host.name}"
    for reason in dict.fromkeys(duties.impossible.values()):
        yield (
            "advice",
            f"Under profile '{profile.name}', {reason}. Serve {host.title} a profile without search and code.",
        )
