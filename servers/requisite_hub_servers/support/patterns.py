"""Globs and regular expressions that a caller wrote."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from requisite_hub import ToolError
from requisite_hub_servers.support.text import composed

if TYPE_CHECKING:
    import regex

_PIECE = re.compile(r"\\[pPN]\{[^}]*\}|\\.|\{\d+,?\d*\}|\{,\d+\}|.", re.DOTALL)


def line_pattern(pattern: str, ignore_case: bool, literal: bool) -> "regex.Pattern[str]":
    """Compile with `regex`, which unlike `re` has a time limit and lets other threads run meanwhile."""
    import regex

    if "\n" in pattern or "\0" in pattern or (not literal and re.search(r"(?<!\\)(?:\\\\)*\\n(?![^\[]*\])", pattern)):
        raise ToolError("A pattern matches within one line of text, so it cannot hold a line break or NUL.")
    pattern = composed(pattern)
    if literal:
        pattern = regex.escape(pattern)
    else:
        # It writes out counted repeats in memory, and counts that are nested multiply.
        nested = math.prod(filter(None, map(int, re.findall(r"[)}]\{(\d+)", pattern))))
        if nested * max(map(int, re.findall(r"\{(\d+)", pattern)), default=1) > 10**6:
            raise _bad_pattern("its counts of repeats are too large.")
        pieces = _PIECE.findall(pattern)
        if other := next((piece for piece in pieces if piece in (r"\<", r"\>")), None):
            raise _bad_pattern(f"{other} has two readings. Write \\b for the edge of a word, or a bare {other[1]}.")
        # The library would take `row{i}` for a fuzzy match. In Python's syntax that brace is text.
        pattern = "".join(r"\{" if piece == "{" else piece for piece in pieces)
    try:
        return regex.compile(pattern, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
    except regex.error as error:
        raise _bad_pattern(f"{error}.") from error


def _bad_pattern(cause: str) -> ToolError:
    return ToolError(f"The pattern cannot be used: {cause}\nEscape special characters, or set `literal`.")


def glob_matcher(glob: str) -> Callable[[str], bool]:
    import regex
    from wcmatch import glob as globs

    flags = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB | globs.MATCHBASE
    if glob.startswith(("/", "../")):
        raise ToolError("A glob starts from `path`. Put the folder there, and only the rest in the glob.")
    if glob.startswith("!") or glob.endswith("/"):
        raise ToolError("A glob names the files to take, so it cannot begin with ! or end with /. Write it as src/**.")
    if re.search(r"\||, ?\*", re.sub(r"\{.*\}|\[.*?\]", "", glob)):
        raise ToolError("A glob takes its alternatives in braces, as in *.{ts,tsx}.")
    written = composed(glob).removeprefix("./")
    # Brackets may be a class of letters, or part of a name, as in app/[id]/page.tsx.
    readings = [written, re.sub(r"(?<!\\)\[", "[[]", written)]
    try:
        match = regex.compile("|".join(globs.translate(readings, flags=flags)[0])).match
    except Exception as error:  # The library keeps the class of this error private.
        raise ToolError(f"The glob cannot be used: {error}. Give fewer alternatives in braces.") from error
    ending = re.findall(r"[\w.-]*$", glob, re.ASCII)[0].lower()
    return lambda path: path.lower().endswith(ending) and match(composed(path), timeout=1) is not None
