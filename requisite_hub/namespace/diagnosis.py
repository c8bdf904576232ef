"""What `check` and `explain` say about a capability that cannot fail over, or has a key with no effect."""

from collections.abc import Iterator, Mapping

from requisite_hub.config.capabilities import CapabilitySettings
from requisite_hub.config.section import Where
from requisite_hub.namespace.entry import Entry
from requisite_hub.namespace.parts import untaken
from requisite_hub.namespace.sources import Source
from requisite_hub.namespace.table import Table

Remark = tuple[Where, str]
"""A place within the capability's entry in the config, and a sentence about it."""


def some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def is_unannotated(source: Source) -> bool:
    if source.server is None or source.definition is None:
        return False
    return {"readOnlyHint", "destructiveHint"}.isdisjoint(source.definition.get("annotations") or ())


def remarks(name: str, declared: Mapping[str, CapabilitySettings], table: Table) -> Iterator[Remark]:
    settings = declared.get(name)
    entries = [entry for entry in table.entries.values() if entry.declared and entry.capability == name]
    # Nothing can be said while a server's tools are unknown.
    if settings is None or not entries or any(source.unlisted for source in table.sources_of[name]):
        return
    family = entries[0].name != name or any(source.family for source in entries[0].sources)
    with_standby = [entry for entry in entries if len(_working(entry)) > 1]
    if family:
        yield from _family(settings, entries, with_standby)
    stuck = [entry.name for entry in with_standby if not entry.safe_to_repeat and _may_only_read(entry)]
    if stuck and settings.safe_to_repeat is None:
        yield (
            (),
            f"a call to {some(stuck)} will not go to the next source after a crash, time-out or error, as "
            "nothing says that it is safe to repeat. Set safe_to_repeat, or the servers' read_only.",
        )
    yield from _on_error(settings, entries, with_standby)
    yield from _sticky(name, declared, table, entries)
    yield from _source_keys(settings, entries)


def _working(entry: Entry) -> list[Source]:
    return [source for source in entry.sources if source.definition]


def _may_only_read(entry: Entry) -> bool:
    """Say whether no source says that it writes."""
    stated = (source.definition or {} for source in _working(entry) if source.server and not is_unannotated(source))
    return all(definition["annotations"].get("readOnlyHint") for definition in stated)


def _family(settings: CapabilitySettings, entries: list[Entry], with_standby: list[Entry]) -> Iterator[Remark]:
    for key in ("description", "input", "output"):
        if getattr(settings, key) is not None:
            yield (key,), f"{key} has no effect in a family, whose tools keep their own. Remove it."
    places = list(dict.fromkeys(source.place for entry in entries for source in _working(entry)))
    if len(places) < 2:
        return
    if not with_standby:
        yield (
            ("sources",),
            f"nothing can fail over, as {' and '.join(places)} share no tool name. Give tools that do the same job one "
            "name under a server's overrides, or run: requisite-hub suggest",
        )
    elif alone := [entry.name for entry in entries if entry not in with_standby]:
        yield ("sources",), f"{some(alone)} cannot fail over, as only one source has each."
    unfit = [
        f"{source.label} ({', '.join(sorted(source.refuses))})"
        for entry in with_standby
        for source in _working(entry)
        if source.refuses
    ]
    if unfit:
        yield (
            ("sources",),
            f"these are passed over when the arguments in brackets are given or have a default: {some(unfit)}. "
            "Add those that they may go without to drop.",
        )
    if narrower := [
        f"{source.label} ({', '.join(parts)})"
        for entry in with_standby
        for source in _working(entry)
        for parts in (source.refuses_parts or {}).values()
    ]:
        yield ("sources",), f"these are passed over when the fields in brackets are given: {some(narrower)}."


def _on_error(settings: CapabilitySettings, entries: list[Entry], with_standby: list[Entry]) -> Iterator[Remark]:
    if settings.on_error is None:
        return
    if not any(entry.safe_to_repeat for entry in entries):
        if settings.on_error != "return":
            yield (
                ("on_error",),
                "on_error has no effect, as a call that is not safe to repeat never moves on after an answer. "
                "Set safe_to_repeat: true if it is, or remove on_error.",
            )
    elif not with_standby and not settings.is_automatic:
        yield ("on_error",), "on_error has no effect, as there is no other source to move on to."


def _sticky(
    name: str, declared: Mapping[str, CapabilitySettings], table: Table, entries: list[Entry]
) -> Iterator[Remark]:
    sticky = declared[name].sticky
    if not sticky:
        return
    group = sticky if isinstance(sticky, str) else name
    routes = [entry.route for entry in table.entries.values() if entry.route and entry.route.group == group]
    places = {source.place for entry in entries for source in entry.sources}
    if not any(route.writes for route in routes):
        advice = "Give it the group of the capability that writes, as in sticky: browser."
        yield ("sticky",), f"sticky has no effect, as nothing in the group '{group}' writes. {advice}"
    elif not any(source.place in places for route in routes if route.writes for source in route.sources):
        yield ("sticky",), f"sticky has no effect here, as the writes of the group '{group}' go to other servers."
    elif all(len(route.sources) == 1 for route in routes):
        yield ("sticky",), "sticky has no effect, as there is no other source to move to."


def _source_keys(settings: CapabilitySettings, entries: list[Entry]) -> Iterator[Remark]:
    schemas = [source.input_schema() for entry in entries for source in entry.sources]
    schemas += [entry.definition["inputSchema"] for entry in entries]
    arguments = {name for schema in schemas for name in schema.get("properties") or ()}
    for index, written in enumerate(settings.sources or ()):
        members = [source for entry in entries for source in _working(entry) if source.family == written.tool]
        stray = [untaken((source.definition or {})["inputSchema"], written.args) for source in members]
        for name in sorted(frozenset.intersection(*stray)) if stray else ():
            yield ("sources", index, "args", name), f"args has no effect on '{name}', which no tool of the source has."
        for name in written.drop:
            if name not in arguments and all(schema.get("properties") for schema in schemas):
                yield ("sources", index, "drop"), f"drop has no effect on '{name}', which is not an argument."
