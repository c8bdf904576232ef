"""Finds which argument of one tool stands for which of another."""

from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.knowledge.words import spaced
from requisite_hub.namespace.mapping_check import types_fit, types_of
from requisite_hub.namespace.suggest.likeness import concepts
from requisite_hub.namespace.suggest.opposites import are_opposites, in_contrast, in_other_units, on_one_side

_SAME = """
query q keyword keywords term search searchquery searchterm querystring querytext searchtext
limit count maxresults numresults maxcount maxitems topk pagesize perpage resultcount
symbol ticker tickersymbol stocksymbol
url uri link href
path file filepath filename
path dir directory folder dirpath directorypath
city location place cityname locationname
latitude lat
longitude lon lng
language lang
timezone tz timezonename
content text body contents
script code expression
amount value quantity
source src from
destination dest dst to target
"""
_KINDS = [frozenset(line.split()) for line in _SAME.strip().splitlines()]
_ENOUGH = 0.5
_ENOUGH_IF_BOTH_NEEDED = 0.3


def paired(lead: Json, other: Json) -> dict[str, str] | None:
    """Return the other schema's name for each of the lead's arguments, or None if a required one has no match."""
    ours = lead.get("properties") or {}
    theirs = other.get("properties") or {}
    we_need = set(lead.get("required") or ())
    they_need = set(other.get("required") or ())
    scored = [
        (_likeness(name, schema, own, own_schema), name, own)
        for name, schema in ours.items()
        for own, own_schema in theirs.items()
        if _compatible(schema, own_schema)
    ]
    matches: dict[str, str] = {}
    for score, name, own in sorted(scored, key=lambda match: -match[0]):
        enough = _ENOUGH_IF_BOTH_NEEDED if name in we_need and own in they_need else _ENOUGH
        if score >= enough and name not in matches and own not in matches.values():
            matches[name] = own
    return matches if we_need <= matches.keys() and they_need <= set(matches.values()) else None


def _plain(name: str) -> str:
    return spaced(name).replace(" ", "").lower()


def _overlap(first: str, second: str) -> float:
    ours = set(concepts(first))
    theirs = set(concepts(second))
    return len(ours & theirs) / len(ours | theirs) if ours and theirs else 0


def _likeness(name: str, schema: Any, other: str, other_schema: Any) -> float:
    described = f"{name} {schema.get('description', '')}"
    other_described = f"{other} {other_schema.get('description', '')}"
    if in_other_units(described, other_described) or in_contrast(name, other) or are_opposites(name, other):
        return 0
    if _plain(name) == _plain(other):
        return 2
    if any({_plain(name), _plain(other)} <= kind for kind in _KINDS):
        return 1.5
    # A bare `from` may be the other's `base_currency`.
    if on_one_side(name, other) and not (concepts(name) and concepts(other)):
        return 1
    return (_overlap(name, other) + _overlap(described, other_described)) * 0.7


def _compatible(schema: Any, other: Any) -> bool:
    """Say whether a value that suits one suits the other. Objects and lists must agree all the way down."""
    if not isinstance(schema, dict) or not isinstance(other, dict):
        return False
    ours = types_of(schema) - {"null"}
    theirs = types_of(other) - {"null"}
    if not (types_fit(ours, theirs) or types_fit(theirs, ours)):
        return False
    if "enum" in schema and "enum" in other and not any(value in other["enum"] for value in schema["enum"]):
        return False
    if not ours.isdisjoint(("integer", "number")) and _on_other_scales(schema, other):
        return False
    if "items" in schema and "items" in other:
        return _compatible(schema["items"], other["items"])
    inner = schema.get("properties") or {}
    other_inner = other.get("properties") or {}
    return inner.keys() == other_inner.keys() and all(_compatible(inner[key], other_inner[key]) for key in inner)


def _on_other_scales(schema: Json, other: Json) -> bool:
    """Say whether one number is a fraction and the other a percentage, or their first pages are 0 and 1."""
    maxima = schema.get("maximum"), other.get("maximum")
    return maxima in ((1, 100), (100, 1)) or (schema.get("default"), other.get("default")) in ((0, 1), (1, 0))


def narrowest(schemas: list[Json]) -> Json:
    """Return the first schema of an argument, narrowed to what all of them take."""
    common = {key: value for key, value in schemas[0].items() if key != "title"}
    if any(types_of(schema) - {"null"} == {"integer"} for schema in schemas):
        common.pop("anyOf", None)
        common["type"] = "integer"
    for key, strictest in (("minimum", max), ("maximum", min), ("minLength", max), ("maxLength", min)):
        if bounds := [schema[key] for schema in schemas if key in schema]:
            common[key] = strictest(bounds)
    if choices := [schema["enum"] for schema in schemas if "enum" in schema]:
        common["enum"] = [value for value in choices[0] if all(value in others for others in choices)]
    return common
