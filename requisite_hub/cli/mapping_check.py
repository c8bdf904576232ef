"""Tries a source's mapping against the real schemas on both sides of it, without calling anything."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.config.capabilities import SourceSettings
from requisite_hub.config.section import Where
from requisite_hub.core.schemas import Checker
from requisite_hub.errors import did_you_mean
from requisite_hub.namespace.mapping import Mapping


class _Argument(str):
    """Stands for an argument's value on its way through a mapping."""


def _hint(name: str, known: Json) -> str:
    return did_you_mean(name, known) or f" There are: {', '.join(known) or 'none'}."


def _types(schema: Any) -> set[str]:
    """Empty if it does not say."""
    if not isinstance(schema, dict):
        return set()
    if options := schema.get("anyOf"):
        return set().union(*map(_types, options)) if all(map(_types, options)) else set()
    kinds = schema.get("type") or []
    return {kinds} if isinstance(kinds, str) else set(kinds)


def mapping_faults(written: SourceSettings, capability: Json, source: Json) -> Iterator[tuple[Where, str]]:
    """`capability` is an input schema, and `source` a tool's definition."""
    mapping, schema, label = Mapping(written), source["inputSchema"], written.tool
    offered, taken = capability.get("properties") or {}, schema.get("properties") or {}
    unknown = sorted(mapping.uses - offered.keys())
    for name in unknown:
        yield ("args",), f"the capability has no argument '{name}'.{_hint(name, offered)}"
    stray = sorted(Mapping(SourceSettings(tool=label)).cannot_take(schema, frozenset(written.args)))
    for name in stray:
        yield ("args", name), f"{label} has no such argument.{_hint(name, taken)}"
    if unknown or stray:
        return  # What follows would only repeat them.
    refused = sorted(mapping.cannot_take(schema, frozenset(offered)))
    for name in refused:
        yield (), f"{label} is passed over whenever '{name}' is given. Map it under args, or add it to drop."
    sent = mapping.arguments({name: _Argument(name) for name in offered})
    for name in schema.get("required") or ():
        if name not in sent:
            yield (), f"{label} needs '{name}', and nothing supplies it. Add it under args."
    constants = mapping.arguments({})
    for name, value in sent.items():
        if name in constants:
            with contextlib.suppress(ValueError):  # A schema that cannot stand alone is its server's to enforce.
                for problem in Checker(taken.get(name, {})).faults(value)[:1]:
                    yield ("args", name), f"{label} would refuse this value: {problem.rstrip('.')}. Correct it."
        elif isinstance(value, str):
            given, wanted = (
                _types(offered[value]) if isinstance(value, _Argument) else {"string"},
                _types(taken.get(name)),
            )
            if given and wanted and not (given | {"number"} if "integer" in given else given) & wanted - {"null"}:
                kinds = [" or ".join(sorted(side)) for side in (wanted, given)]
                yield (), f"{label} takes '{name}' as {kinds[0]} and would get {kinds[1]}. Change input or args."
    yield from _result_faults(written, source.get("outputSchema") or {})


def _result_faults(written: SourceSettings, schema: Any) -> Iterator[tuple[Where, str]]:
    path = re.match(r"[A-Za-z_]\w*+(\.[A-Za-z_]\w*+)*+(?=$|\[)", written.result or "")
    for name in path[0].split(".") if path else ():
        if not isinstance(schema, dict) or not schema.get("properties") or schema.get("additionalProperties"):
            return
        if name not in schema["properties"]:
            yield ("result",), f"the output of {written.tool} has no '{name}'.{_hint(name, schema['properties'])}"
            return
        schema = schema["properties"][name]
