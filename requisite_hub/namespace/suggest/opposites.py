"""Tells apart the tools and arguments that share nearly all their words, and still mean different things."""

import functools
import re

from requisite_hub.knowledge.words import spaced, terms

_CONTRASTS = """
start begin resume play/stop end finish pause
open/close closed
add/remove subtract
buy/sell
approve accept allow/reject deny decline block
import/export
upload push/download pull
show/hide
on/off
up/down
next forward/previous prev back backward
before until/after since
first oldest/last latest newest
min minimum lowest/max maximum highest
login/logout
deposit credit/withdraw debit
input in/output out
source src from origin base sender/target destination dest dst to recipient
latitude lat/longitude lon lng
width/height
"""
"""On each line, the words on one side of a slash exclude those on another."""
_UNITS = """
ms millis milliseconds/sec secs seconds/minutes mins/hours/days/weeks
celsius/fahrenheit/kelvin
meters metres/km kilometers kilometres/miles/feet
kmh kph/mph/knots
grams/kg kilograms/lb lbs pounds/ounces oz
degrees/radians
percent percentage/fraction ratio
bytes/kb kilobytes/mb megabytes/gb gigabytes
cents pence smallest/dollars usd/euros eur/gbp
"""
_COUNTED_FROM = re.compile(r"\b(0|1|zero|one)[- ](?:based|indexed)|\b(?:start|count)\w* (?:at|from) (0|1|zero|one)\b")
_PREFIXES = ("", "un", "dis", "de", "en", "in", "ex", "non")
_SHORTEST_STEM = 3


@functools.cache
def _contrasts() -> list[list[frozenset[str]]]:
    lines = filter(None, (_CONTRASTS + _UNITS).splitlines())
    return [[frozenset(side.split()) for side in line.split("/")] for line in lines]


def _words(text: str) -> list[str]:
    return spaced(text).lower().split()


@functools.lru_cache(10_000)
def _sides(text: str) -> dict[int, set[int]]:
    """Return for each contrast that the text touches, the sides that it names."""
    words = set(_words(text))
    named = ({number for number, side in enumerate(sides) if side & words} for sides in _contrasts())
    return {line: sides for line, sides in enumerate(named) if sides}


def on_one_side(first: str, second: str) -> bool:
    """Say whether two names have the same role, as `from` and `base_currency` do."""
    theirs = _sides(second)
    return any(theirs.get(line) == sides for line, sides in _sides(first).items())


def in_contrast(first: str, second: str) -> bool:
    theirs = _sides(second)
    return any(sides.isdisjoint(theirs.get(line, sides)) for line, sides in _sides(first).items())


def in_other_units(first: str, second: str) -> bool:
    """Say whether two descriptions of a number give it in different units, or count it from 0 and from 1."""
    origins = [_COUNTED_FROM.search(text.lower()) for text in (first, second)]
    if len({(found[1] or found[2]) in ("0", "zero") for found in origins if found}) > 1:
        return True
    units = set(_words(_UNITS))
    ours, theirs = (" ".join(units.intersection(_words(text))) for text in (first, second))
    return in_contrast(ours, theirs)


def are_opposites(first: str, second: str) -> bool:
    """Say whether two names are such as `lock` and `unlock`, `buy` and `sell`, or `a_to_b` and `b_to_a`."""
    ours = _words(first)
    theirs = _words(second)
    if any(_stems(one) & _stems(other) for one in set(ours) - set(theirs) for other in set(theirs) - set(ours)):
        return True
    if ("reverse" in ours) != ("reverse" in theirs):
        return True
    (our_source, our_target), (their_source, their_target) = _direction(ours), _direction(theirs)
    if our_source & their_target and our_target & their_source:
        return True
    return in_contrast(*(" ".join(word for word in words if word not in ("to", "from")) for words in (ours, theirs)))


def _stems(word: str) -> set[str]:
    stems = {word.removeprefix(prefix) for prefix in _PREFIXES}
    return {stem for stem in stems if len(stem) >= _SHORTEST_STEM}


def _direction(words: list[str]) -> tuple[set[str], set[str]]:
    """Return what a name converts from, and what to."""
    before, to, after = " ".join(words).partition(" to ")
    if not to:
        after, _, before = before.partition(" from ")
    return set(terms(before)), set(terms(after))
