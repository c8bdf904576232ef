"""What `check` finds in the capabilities and overrides of a hub whose servers have been tried."""

from collections.abc import AsyncIterator, Iterator
from typing import Literal

from requisite_hub.config.capabilities import AUTO, SourceSettings
from requisite_hub.config.section import Where
from requisite_hub.core.context import CallContext
from requisite_hub.errors import did_you_mean
from requisite_hub.hub.engine import HubEngine
from requisite_hub.namespace.diagnosis import remarks, some
from requisite_hub.namespace.known import known_capabilities, known_sources
from requisite_hub.namespace.listing import ServerEntries
from requisite_hub.namespace.mapping import Mapping
from requisite_hub.namespace.mapping_check import mapping_faults
from requisite_hub.namespace.sources import MissingSource, Source
from requisite_hub.namespace.suggest.drafts import drafts
from requisite_hub.namespace.table import Table
from requisite_hub.policy.code import sandbox_problem

CapabilityFinding = tuple[Literal["fault", "advice"], Where | None, str]
"""How serious it is, where in the config, and what to say."""


async def capability_findings(engine: HubEngine, context: CallContext) -> list[CapabilityFinding]:
    table = engine.namespace.table(context)
    settings = engine.config.settings
    found: list[CapabilityFinding] = []
    for name, capability in settings.capabilities.items():
        for index, written in enumerate(capability.sources or ()):
            where = "capabilities", name, "sources", index
            found += [
                ("fault", (*where, *inner), message) async for inner, message in _source(table, name, written, context)
            ]
        found += [
            ("advice", ("capabilities", name, *inner), said)
            for inner, said in remarks(name, settings.capabilities, table)
        ]
    for listing in table.listings.values():
        found += [
            ("fault", ("mcpServers", listing.server.name, "overrides", *at), said) for at, said in _overrides(listing)
        ]
    found += _drifted(table)
    if problem := sandbox_problem():
        found += [
            ("fault", ("profiles", name, "code"), problem)
            for name, profile in settings.profiles.items()
            if profile.code
        ]
    if drafted := await drafts(table, ()):
        pairs = [name if draft["sources"] == AUTO else _labels(draft["sources"]) for name, draft in drafted.items()]
        advice = f"These could stand in for one another: {some(pairs)}. To draft capabilities: requisite-hub suggest"
        found.append(("advice", None, advice))
    return found


def _labels(sources: list[str | dict[str, str]]) -> str:
    return " and ".join(f'"{source if isinstance(source, str) else source["tool"]}"' for source in sources)


async def _source(
    table: Table, name: str, written: SourceSettings, context: CallContext
) -> AsyncIterator[tuple[Where, str]]:
    sources = table.sources_of.get(name, [])
    if written.tool == AUTO:
        for missing in sources:
            if isinstance(missing, MissingSource) and missing.label == AUTO:
                yield (), missing.reason
        if (need := known_capabilities().get(name)) and (entry := table.entries.get(name)):
            for argument in (need.settings.input or {}).get("required", ()):
                if argument not in entry.definition["inputSchema"]["properties"]:
                    yield (), f"the known servers need '{argument}'. Add it to input, or leave input out."
        return
    place = written.split(table.listings)
    listing = table.listings[place[0]] if place else None
    if written.is_family:
        if not any(listing and source.server is listing.server and source.family == written.tool for source in sources):
            yield (), f"'{written.tool}' matches no tool. Correct the server's name or the pattern."
        return
    source = _named(table, name, written)
    if source is None or source.unlisted:
        return  # A server that is down has its own line.
    if source.definition is None:
        known = (listing.tools or {}) if listing else table.entries
        hint = did_you_mean(written.tool.rpartition(".")[2], known) or " Correct its name, or remove it."
        yield (), f"{await source.problem(context)}.{hint}"
    for misfit in misfits(table, name, written):
        yield misfit


def _named(table: Table, name: str, written: SourceSettings) -> Source | None:
    place = written.split(table.listings)
    label = table.listings[place[0]].source(place[1]).label if place else written.tool
    return next((source for source in table.sources_of.get(name, []) if source.label == label), None)


def misfits(table: Table, name: str, written: SourceSettings) -> Iterator[tuple[Where, str]]:
    """Yield what keeps one named source of a capability from taking its calls, or some of them."""
    source = None if written.is_family else _named(table, name, written)
    if source and source.definition and (entry := table.entries.get(name)):
        for fault in mapping_faults(written, entry.definition["inputSchema"], source.definition):
            yield fault.where, f"{fault.what}. {fault.fix}"


def _overrides(listing: ServerEntries) -> Iterator[tuple[Where, str]]:
    if listing.tools is None:
        return
    for tool, override in listing.settings.overrides.items():
        if listed := listing.tools.get(tool):
            written = SourceSettings(tool=f"{listing.server.name}.{tool}", args=override.args)
            published = Mapping(override.args).schema(listed["inputSchema"])
            for fault in mapping_faults(written, published, listed) if override.args else ():
                yield (tool, *fault.where), f"{fault.what}. {fault.fix}"
        elif tool not in listing.held_back:
            hint = did_you_mean(tool, listing.tools) or " Give the server's own name for it."
            yield (tool,), f"the server has no tool '{tool}'.{hint}"


def _drifted(table: Table) -> Iterator[CapabilityFinding]:
    for name in known_capabilities():
        for source in known_sources(name, table.listings.values(), lambda _: None):
            if isinstance(source, MissingSource) and source.label != AUTO:
                fix = "Upgrade the hub or the server, or name the tool as a source with args of your own."
                message = f"{source.label} is passed over for '{name}', as {source.reason}. {fix}"
                if name not in table.sources_of or name in table.automatic:
                    yield "advice", None, message
