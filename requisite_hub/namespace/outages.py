"""Tells an error answer that means "this source is out of order" from one that is the answer to the call."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from requisite_hub._runtime.codec import Json, encode

_READ = 4000
"""Characters of an error that are looked at. The cause comes first, and a long error goes on with data."""
_OWN_KEY = r"(?:api[ _-]?key|(?:subscription|access|auth|api|bearer)[ _-]?token|credentials?)"
_BEFORE_STATUS = (
    r"(?:^\W*|\b(?:http(?:/[\d.]+)?|status|code|error|err|returned|responded(?: with)?|failed(?: with)?)[\W_]{0,4}"
    r"|(?:status_?code|状态码)\W{0,4})"
)
_AFTER_STATUS = r"\b(?![.,]?\d| ?(?:characters|chars|items|bytes|rows|ms)\b)"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_LACKS_ITS_OWN = _any_of(
    rf"\b(?:executable|command|browser|chromium distribution '[\w-]+'|{_OWN_KEY}) "
    r"(?:is |was )?(?:not found|doesn't exist)",
    r"\bcould not find (?:google )?(?:chrome|chromium|the browser)",
    r"\bspawn \S+ ENOENT",
)
"""These read like an answer, but what is missing is a part of the source itself."""
_ANSWER = _any_of(
    r"\bnot[ _-]?found",
    r"(?<=[a-z])(?-i:NotFound)",
    r"denied",
    r"\bno such (?!host)",
    r"\bdoes(?: not|n't) exist",
    r"\bnot (?:permitted|allowed)\b",
    r"\b(?:validation error|invalid (?:arguments?|param|input))",
    r"\b(?:tests?|assertions?) failed|assertionerror",
)
_REFUSED_REQUEST = _any_of(rf"{_BEFORE_STATUS}(?P<status>(?!429|408|402|401)4\d\d){_AFTER_STATUS}")
_KEY_OR_QUOTA = _any_of(
    r"too many requests|rate[ _-]?limit(?:ed|error|[ _](?:was |has been )?(?:exceeded|reached|hit|error))",
    r"throttl(?:ed|ingexception)",
    r"(?:exceeded|reached|hit|exceeds)\b[^.\n]{0,40}\b(?:quota|(?:rate|usage|credits?)[ _-]limit)",
    r"(?:quota|usage limit)[^.\n]{0,30}(?:exceeded|exhausted|reached|spent|used up)|resource_exhausted",
    r"(?:insufficient|out of|no more|not enough)[ _](?:quota|credits?)\b|payment required",
    rf"(?:invalid|incorrect|expired|missing|bad|revoked)[ _](?:or \w+ )?(?:x-)?{_OWN_KEY}",
    rf"{_OWN_KEY}[ _](?!name |id )(?:\w+ ){{0,3}}(?:invalid|not valid|expired|missing|revoked|required|not set)\b",
    r"authentication failed",
)
"""APIs say these under any status."""
_OUTAGE = _any_of(
    rf"{_BEFORE_STATUS}(?P<status>5\d\d|429|408|402|401){_AFTER_STATUS}",
    r"internal ?(?:server ?)?error|bad gateway|service ?(?:is )?unavailable|gateway time-?out|\boverloaded",
    r"(?:^|: |\b(?:server|service|backend|upstream|api|database|system|site|search|resource) (?:is )?)"
    r"(?:(?:temporarily|currently) unavailable|down\b|shutting down|starting up)",
    r"under maintenance|too many (?:connections|clients)|no healthy upstream|database is locked",
    r"(?:\b14 |StatusCode\.|code = )unavailable\b",
    r"\bunauthorized\b(?! to)|\bunauthenticated\b",
    r"(?<!session )timed[ -]?out\b|(?:read|connect|connection|request|operation|upstream|socket) ?time-?out",
    r"timeout ?(?:error|exception)",
    r"timeout(?: of)?(?: \d+ ?m?s)? (?:exceeded|expired)|timeout after|deadline[ _]exceeded|(?:^|: )timeout\W*$",
    r"connection (?:was )?(?:refused|reset|closed|aborted|failed|lost|error|issue|attempts failed)",
    r"connect(?:ion)? ?error|server disconnected|remote end closed|broken pipe|browser has been closed",
    r"certificate[ _](?:has expired|verify[ _]failed)",
    r"(?:(?:failed|unable) to|could ?n[o']t|can ?not|can't) (?:connect|reach|launch|resolve host)|launch failed",
    r"\b(?:ECONN(?:REFUSED|RESET|ABORTED)|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|E(?:HOST|NET)UNREACH)\b",
    r"ERR_(?:CONNECTION_\w+|NAME_NOT_RESOLVED|INTERNET_DISCONNECTED)",
    r"getaddrinfo|name resolution|name or service not known",
    r"\bfetch failed\b|socket hang up|network (?:error|is unreachable)|no route to host|no such host",
)


def reads_as_outage(error: str, arguments: Json) -> bool:
    """Say whether an error blames the source. Whatever it only repeats from the arguments counts for nothing."""
    error = error[:_READ]
    echoes = list(_echoes(error, arguments))
    lacks = _spans(_LACKS_ITS_OWN, error, echoes)
    if _spans(_ANSWER, error, echoes + lacks):
        return False
    if lacks or _spans(_KEY_OR_QUOTA, error, echoes):
        return True
    # After a 4xx, words such as "timed out" are about what was asked for.
    outages = _spans(_OUTAGE, error, echoes)
    return bool(outages) and not any(refusal < outages[0] for refusal in _spans(_REFUSED_REQUEST, error, echoes))


def _spans(pattern: re.Pattern[str], text: str, ignored: list[tuple[int, int]]) -> list[tuple[int, int]]:
    spans = []
    for found in pattern.finditer(text):
        start, end = found.span(found.lastgroup or 0)
        if not any(first <= start and end <= last for first, last in ignored):
            spans.append((start, end))
    return spans


def _echoes(error: str, arguments: Json) -> Iterator[tuple[int, int]]:
    for value in set(_leaves(arguments)):
        for spelling in {
            value,
            encode(value).decode()[1:-1],
            quote(value, errors="ignore"),
            quote_plus(value, errors="ignore"),
        }:
            # A long value is often cut where it is repeated, so its beginning is enough to find it.
            if spelling[:40].lower() in error.lower():
                for found in re.finditer(re.escape(spelling[:40]), error, re.IGNORECASE):
                    yield found.start(), found.start() + len(spelling)


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif len(text := str(value)) >= 3:
        yield text[:_READ]
