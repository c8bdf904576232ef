"""JSON with comments and trailing commas, and where each value stands in the text.

JSON5 parsers would read it, but they give no positions, keep the last of two equal keys, and drop the backslash
from "C:\\Program Files" without a word.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from requisite_hub.config.section import Where

_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
# The first branch of each takes all that stays in one match, as ~/.claude.json runs to megabytes.
_COMMENT = re.compile(rf"(?:[^\"/]++|{_STRING})++|(//[^\r\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_LAST_COMMA = re.compile(rf"(?:[^\",]++|{_STRING}|,(?!\s*+[\]}}]))++|(,)")
_GAP = re.compile(r"[\s,:]*")
_skip = json.JSONDecoder(strict=False).raw_decode


class JsonMember(NamedTuple):
    key: str | int
    start: int
    """Of its key, or in an array, of its value."""
    value: int
    end: int


def _blank(found: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0]


def without_comments(text: str) -> str:
    """Every other character keeps its position."""
    return _COMMENT.sub(_blank, text)


def strict(text: str) -> str:
    """Plain JSON, in which every value keeps its position."""
    return _LAST_COMMA.sub(_blank, without_comments(text))


def _past_gap(text: str, at: int) -> int:
    return found.end() if (found := _GAP.match(text, at)) else at


def members(text: str, parent: JsonMember) -> Iterator[JsonMember]:
    """Of an object or array in strict text."""
    kind, at, index = text[parent.value : parent.value + 1], parent.value + 1, 0
    while kind in ("{", "[") and text[start := _past_gap(text, at)] not in "}]":
        key, value = _skip(text, start) if kind == "{" else (index, start)
        value = _past_gap(text, value)
        at, index = _skip(text, value)[1], index + 1
        yield JsonMember(key, start, value, at)


def trail(text: str, where: Where) -> list[JsonMember]:
    """The whole strict text, then each part of `where` for as long as the text has it."""
    start = _past_gap(text, 0)
    found = [JsonMember("", start, start, len(text.rstrip()))]
    for key in where:
        if not (member := next((member for member in members(text, found[-1]) if member.key == key), None)):
            break
        found.append(member)
    return found


def repeated(text: str, parent: JsonMember) -> JsonMember | None:
    """The first key below `parent` that its object already has."""
    seen = set()
    for member in members(text, parent):
        if member.key in seen and not is_remark(member.key):
            return member
        seen.add(member.key)
        if inner := repeated(text, member):
            return inner
    return None


def is_remark(key: object) -> bool:
    """How people comment where a host allows no comments."""
    return isinstance(key, str) and key.startswith(("//", "_comment", "$comment"))
