"""Groups the tools that do one job, and writes each group as the config would."""

from collections import Counter
from collections.abc import Collection, Sequence

from requisite_hub._runtime.codec import Json, encode, rounded
from requisite_hub.config.capabilities import AUTO, CapabilitySettings
from requisite_hub.core.schemas import Checker
from requisite_hub.core.tools import Permission
from requisite_hub.knowledge.cache import VectorCache
from requisite_hub.knowledge.words import spaced
from requisite_hub.namespace import names
from requisite_hub.namespace.known import known_capabilities
from requisite_hub.namespace.listing import ServerEntries
from requisite_hub.namespace.mapping_check import mapping_faults
from requisite_hub.namespace.suggest.arguments import narrowest, paired
from requisite_hub.namespace.suggest.likeness import ComparedTool, Likeness, job_words
from requisite_hub.namespace.table import Table

_ALIKE = 0.5
"""The score from which two tools are paired."""
_NOT_UNLIKE = 0.4
"""The score that a tool needs with each other member of a group that it joins."""
_CLEAR_LEAD = 0.04

Group = dict[ComparedTool, dict[str, str]]
"""Tools in config order, each with its own name for the first tool's arguments."""


async def drafts(table: Table, taken: Collection[str], embeddings: VectorCache | None = None) -> dict[str, Json]:
    """Return entries for `capabilities`. `taken` are the names that the config uses for other things."""
    used = {source.label for sources in table.sources_of.values() for source in sources}
    free = {
        listing: {
            tool: ComparedTool(listing.server.name, source.definition)
            for tool, entry in zip(listing.tools or (), listing.entries, strict=True)
            if (source := entry.sources[0]).definition and entry.for_models and source.label not in used
        }
        for listing in table.listings.values()
    }
    in_use = {*taken, *table.entries, *table.listings, *table.sources_of}
    found = _automatic(free, {*taken, *table.sources_of}, in_use)
    found |= _families(free, in_use)
    tools = [tool for of_server in free.values() for tool in of_server.values()]
    if len({tool.server for tool in tools}) < 2:
        return found
    meanings = (
        await embeddings.embed([f"{spaced(tool.name)}: {tool.summary}" for tool in tools]) if embeddings else None
    )
    groups = _groups(tools, Likeness(tools, meanings))
    jobs = dict(zip(tools, job_words(tools), strict=True))
    together = Counter(_servers(group) for group in groups)
    writing = {
        _servers(group)
        for group in groups
        if any(Permission.of(t.definition) is not Permission.READ_ONLY for t in group)
    }
    for group in groups:
        if draft := _draft(group):
            if together[_servers(group)] > 2 and _servers(group) in writing:
                draft["sticky"] = names.clean("_".join(_servers(group)))  # They are likely to share state.
            found[_unused(_name(group, jobs), in_use)] = draft
    return found


def _name(group: Group, jobs: dict[ComparedTool, list[str]]) -> str:
    """Name the need, and if possible not who supplies it."""
    for tool in group:
        brand = spaced(tool.server).lower().split()
        if len(words := [word for word in jobs[tool] if word not in brand]) > 1:
            return "_".join(words)
    return "_".join(jobs[next(iter(group))])


def _servers(group: Group) -> tuple[str, ...]:
    return tuple(tool.server for tool in group)


def _unused(wanted: str, in_use: set[str]) -> str:
    stem = names.clean(wanted).removeprefix("hub_")[: names.LONGEST - 6]
    name = next(name for name in (stem, f"any_{stem}", *(f"{stem}_{n}" for n in range(2, 9999))) if name not in in_use)
    in_use.add(name)
    return name


def _automatic(
    free: dict[ServerEntries, dict[str, ComparedTool]], declared: set[str], in_use: set[str]
) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for name, capability in known_capabilities().items():
        known = [
            (listing, tool)
            for listing in free
            for source in capability.sources
            if (tool := source.tool_in(listing)) in free[listing]
        ]
        # A tool of that name is no obstacle if it is one of the sources, as the capability takes its place.
        absorbed = {listing.own_source(tool).published_name for listing, tool in known if tool}
        if len(known) > 1 and name not in declared and (name not in in_use or name in absorbed):
            found[name] = {"sources": AUTO}
            in_use.add(name)
            for listing, tool in known:
                free[listing].pop(tool or "", None)
    return found


def _families(free: dict[ServerEntries, dict[str, ComparedTool]], in_use: set[str]) -> dict[str, Json]:
    """Find servers whose tools are all the same, such as two copies of one."""
    twins: dict[bytes, list[ServerEntries]] = {}
    for listing, tools in free.items():
        if len(tools) > 1 and len(tools) == len(listing.entries):
            shapes = sorted(
                (t.name, t.summary, sorted(t.definition["inputSchema"].get("properties") or ())) for t in tools.values()
            )
            twins.setdefault(encode(shapes), []).append(listing)
    found: dict[str, Json] = {}
    for listings in twins.values():
        if len(listings) > 1:
            name = _unused(listings[0].server.name, in_use)
            found[name] = {"sources": [f"{listing.server.name}.*" for listing in listings]}
            for listing in listings:
                free[listing] = {}
    return found


def _groups(tools: Sequence[ComparedTool], likeness: Likeness) -> list[Group]:
    """Join the best pairs first. A tool is in one group at most, and a group has one tool of each server."""
    group_of: dict[ComparedTool, list[ComparedTool]] = {}
    order = {tool: position for position, tool in enumerate(tools)}
    pairs = sorted(
        (pair for pair in likeness.pairs(_NOT_UNLIKE) if _matched(list(pair[1:]))), key=lambda pair: -pair[0]
    )
    alike = {frozenset((first, second)) for _, first, second in pairs}
    rivals: dict[tuple[ComparedTool, str], list[float]] = {}
    for score, first, second in pairs:
        rivals.setdefault((first, second.server), []).append(score)
        rivals.setdefault((second, first.server), []).append(score)
    for score, first, second in pairs:
        # Each must be the other's clear favourite. Two tools that fit equally well both do some other job.
        others = rivals[first, second.server] + rivals[second, first.server]
        if score < _ALIKE or sum(other > score - _CLEAR_LEAD for other in others) > 2:
            continue
        ours = group_of.get(first, [first])
        theirs = group_of.get(second, [second])
        joined = sorted({*ours, *theirs}, key=order.__getitem__)
        if all(frozenset((one, other)) in alike for one in ours for other in theirs) and _matched(joined):
            group_of |= dict.fromkeys(joined, joined)
    leads = sorted({joined[0] for joined in group_of.values()}, key=order.__getitem__)
    return [group for lead in leads if (group := _matched(group_of[lead]))]


def _matched(tools: list[ComparedTool]) -> Group | None:
    lead = tools[0].definition["inputSchema"]
    group: Group = {tools[0]: {name: name for name in lead.get("properties") or ()}}
    for tool in tools[1:]:
        if (matches := paired(lead, tool.definition["inputSchema"])) is None:
            return None
        if _needs_a_choice(tool, tools[0], matches.keys()) or _needs_a_choice(tools[0], tool, matches.values()):
            return None
        group[tool] = matches
    return group


def _needs_a_choice(tool: ComparedTool, other: ComparedTool, matched: Collection[str]) -> bool:
    """Say whether the other does this job only when told to, as `navigate(type="back")` does `navigate_back`."""
    words = set(spaced(tool.name).lower().split()).difference(spaced(other.name).lower().split())
    return any(
        isinstance(choice, str) and choice.lower() in words and choice != schema.get("default")
        for name, schema in (other.definition["inputSchema"].get("properties") or {}).items()
        if name not in matched and isinstance(schema, dict)
        for choice in schema.get("enum") or ()
    )


def _draft(group: Group) -> Json | None:
    """The capability takes only what every source takes, so that no argument is ever dropped."""
    lead = next(iter(group))
    shared = [name for name in group[lead] if all(name in matches for matches in group.values())]
    schemas = {tool: tool.definition["inputSchema"] for tool in group}
    required = [
        name for name in shared if any(group[tool][name] in (schemas[tool].get("required") or ()) for tool in group)
    ]
    properties = {
        name: narrowest([schemas[tool]["properties"][group[tool][name]] for tool in group]) for name in shared
    }
    schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    if b'"$ref"' in encode(properties):
        schema |= {key: schemas[lead][key] for key in ("$defs", "definitions") if key in schemas[lead]}
    sources = []
    for tool, matches in group.items():
        source: Json = {"tool": tool.label}
        if args := {matches[name]: f"{{{name}}}" for name in shared if matches[name] != name}:
            source["args"] = args
        if len(schemas[tool].get("properties") or ()) > len(shared):
            source["keep"] = True  # It can do more under its own name.
        sources.append(source)
    draft: Json = {"input": schema, "sources": sources}
    if len(group[lead]) > len(shared) and lead.summary:
        draft = {"description": " ".join(lead.summary.split()), **draft}  # The rest may name what is left out.
    try:
        for name, inner in properties.items():
            if "default" in inner and Checker({**schema, "required": []}).faults({name: inner["default"]}):
                del inner["default"]
        written = CapabilitySettings.model_validate(draft).sources or []
    except ValueError:
        return None
    faults = (
        fault
        for source, tool in zip(written, group, strict=True)
        for fault in mapping_faults(source, schema, tool.definition)
    )
    return None if any(faults) else rounded(draft)  # A copy, which shares no parts that YAML would write as aliases.
