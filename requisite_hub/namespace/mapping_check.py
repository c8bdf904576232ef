"""Tries a source's mapping against the real schemas on both sides of it, without calling anything."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.config.capabilities import SourceSettings
from requisite_hub.config.section import Where
from requisite_hub.core.schemas import Checker
from requisite_hub.core.templates import placeholders
from requisite_hub.errors import did_you_mean
from requisite_hub.namespace.defaults import followed, with_defaults
from requisite_hub.namespace.mapping import Mapping, Unfit, unread
from requisite_hub.namespace.parts import fields, untaken

_TYPE_NAMES: dict[type, str] = {str: "string", list: "array", dict: "object"}


class _Argument(str):
    """Stands for an argument's value on its way through a mapping."""


class _Structure(dict[str, Any]):
    """Stands for an argument that a template reaches into, and for whatever it finds there but `absent`."""

    def __init__(self, path: str, absent: str | None) -> None:
        self._path, self._absent = path, absent

    def __contains__(self, key: object) -> bool:
        return f"{self._path}.{key}" != self._absent

    def __missing__(self, key: str) -> "_Structure":
        return _Structure(f"{self._path}.{key}", self._absent)


def _samples(written: SourceSettings, names: Iterable[str], absent: str | None = None) -> Json:
    entered = {placeholder.name for placeholder in placeholders(written.args) if placeholder.path != placeholder.name}
    return {name: _Structure(name, absent) if name in entered else _Argument(name) for name in names if name != absent}


def _optional(path: str, capability: Json) -> Iterator[str]:
    """Yield the argument and the fields along a path that a caller may leave out, with no default to stand in."""
    schema = capability
    names = path.split(".")
    for depth, name in enumerate(names, 1):
        if (inner := fields(schema, capability).get(name)) is None:
            return
        required = followed(schema, capability).get("required") or ()
        if name not in required and name not in with_defaults({}, schema, capability):
            yield ".".join(names[:depth])
        schema = inner


def _outline(schema: Any) -> Json:
    """Return a value that has every property of the schema."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return {name: _outline(inner) for name, inner in (properties or {}).items()}


def _hint(name: str, known: Json) -> str:
    return did_you_mean(name, known).strip() or f"There are: {', '.join(known) or 'none'}."


def types_of(schema: Any) -> set[str]:
    """Return the JSON types that a schema allows, or none if it does not say."""
    if not isinstance(schema, dict):
        return set()
    if options := schema.get("anyOf"):
        return set().union(*map(types_of, options)) if all(map(types_of, options)) else set()
    kinds = schema.get("type") or []
    return {kinds} if isinstance(kinds, str) else set(kinds)


def types_fit(given: set[str], wanted: set[str]) -> bool:
    if "integer" in given:
        given = given | {"number"}
    return not given or not wanted or bool(given & wanted - {"null"})


@dataclass(frozen=True)
class MappingFault:
    where: Where
    """Within the source's entry in the config."""
    what: str
    fix: str


def schema_faults(written: SourceSettings, capability: Json, source: Json) -> Iterator[MappingFault]:
    """Yield what keeps the source from taking any call. `capability` is an input schema, and `source` a definition."""
    mapping = Mapping(written.args, written.drop)
    schema = source["inputSchema"]
    label = written.tool
    offered = capability.get("properties") or {}
    taken = schema.get("properties") or {}
    unknown = sorted(mapping.uses - offered.keys())
    for name in unknown:
        yield MappingFault(("args",), f"the capability has no argument '{name}'", _hint(name, offered))
    stray = sorted(untaken(schema, written.args))
    for name in stray:
        yield MappingFault(("args", name), f"{label} has no such argument, '{name}'", _hint(name, taken))
    if unknown or stray:
        return  # What follows would only repeat them.
    refused = mapping.cannot_take(schema, frozenset(offered))
    sent = mapping.arguments(_samples(written, (name for name in offered if name not in refused)))
    for name in schema.get("required") or ():
        if name not in sent:
            yield MappingFault((), f"{label} needs '{name}', and nothing supplies it", "Add it under args.")
    constants = mapping.arguments({})
    for name, value in sent.items():
        if name in constants and constants[name] == value:
            with contextlib.suppress(ValueError):  # A schema that cannot stand alone is its server's to enforce.
                for problem in Checker(taken.get(name, {})).faults(value)[:1]:
                    what = f"{label} would refuse this value: {problem.rstrip('.')}"
                    yield MappingFault(("args", name), what, "Correct it.")
            continue
        if isinstance(value, _Structure):
            continue
        given = types_of(offered[value]) if isinstance(value, _Argument) else {_TYPE_NAMES[type(value)]}
        wanted = types_of(taken.get(name))
        if not types_fit(given, wanted):
            what = f"{label} takes '{name}' as {' or '.join(sorted(wanted))} and would get {' or '.join(sorted(given))}"
            yield MappingFault((), what, "Change input or args.")


def mapping_faults(written: SourceSettings, capability: Json, source: Json) -> Iterator[MappingFault]:
    """Yield the schema's faults, and also what keeps the source from taking some calls."""
    faults = list(schema_faults(written, capability, source))
    yield from faults
    if any(fault.where[:1] == ("args",) and " has no " in fault.what for fault in faults):
        return
    mapping = Mapping(written.args, written.drop)
    offered = capability.get("properties") or {}
    refused = mapping.cannot_take(source["inputSchema"], frozenset(offered))
    defaults = with_defaults({}, capability, capability)
    for name in sorted(refused):
        when = f"always, as '{name}' has a default" if name in defaults else f"whenever '{name}' is given"
        yield MappingFault((), f"{written.tool} is passed over {when}", "Map it under args, or add it to drop.")
    for name in mapping.entered:
        for part in unread(_outline(offered.get(name)) or {}, name, mapping.paths):
            what = f"{written.tool} is passed over whenever '{part}' is given"
            yield MappingFault((), what, f"Map it under args, or add '{name}' to drop.")
    for parts in mapping.cannot_take_parts(source["inputSchema"], capability).values():
        for part in parts:
            what = f"{written.tool} is passed over whenever '{part}' is given"
            yield MappingFault((), what, "Map the argument's fields one by one under args.")
    for name in sorted({name for path in mapping.paths for name in _optional(path, capability)}):
        try:
            mapping.arguments(_samples(written, offered.keys() - refused, absent=name))
        except Unfit as error:
            what = f"{written.tool} is passed over whenever '{name}' is left out: {error}"
            yield MappingFault(
                ("args",), what, f"Require '{name}', give it a default, or write {{{name}?}} to leave it empty."
            )
    yield from _result_faults(written, source.get("outputSchema") or {})


def _result_faults(written: SourceSettings, schema: Any) -> Iterator[MappingFault]:
    path = re.match(r"[A-Za-z_]\w*+(\.[A-Za-z_]\w*+)*+(?=$|\[)", written.result or "")
    for name in path[0].split(".") if path else ():
        if not isinstance(schema, dict) or not schema.get("properties") or schema.get("additionalProperties"):
            return
        if name not in schema["properties"]:
            yield MappingFault(
                ("result",), f"the output of {written.tool} has no '{name}'", _hint(name, schema["properties"])
            )
            return
        schema = schema["properties"][name]
