"""Globs and regular expressions, and the use of ripgrep to pass over files that cannot match one."""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Sequence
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
    try:
        match = regex.compile("|".join(globs.translate(composed(glob).removeprefix("./"), flags=flags)[0])).match
    except Exception as error:  # The library keeps the class of this error private.
        raise ToolError(f"The glob cannot be used: {error}. Give fewer alternatives in braces.") from error
    ending = re.findall(r"[\w.-]*$", glob, re.ASCII)[0].lower()
    return lambda path: path.lower().endswith(ending) and match(composed(path), timeout=1) is not None


def needed_words(pattern: str, literal: bool) -> list[str]:
    """Give plain words, of which each line that matches holds one. There are none if that cannot be told."""
    pieces = list(pattern) if literal else _PIECE.findall(pattern)
    if not literal and ("(?" in pattern or ("|" in pieces and ("(" in pieces or "[" in pieces))):
        return []
    branches = [[""]]
    for piece in pieces:
        runs = branches[-1]
        if piece.isascii() and (piece.isalnum() or piece in "_ "):
            runs[-1] += piece
            continue
        if not literal and piece == "|":
            branches.append([""])
            continue
        if not literal and (piece in ("(", "[") or re.fullmatch(r"\\[^\WbBdDsSwW]", piece)):
            if "|" in pieces:
                return []
            break
        if not literal and piece[0] in "?*{":
            runs[-1] = runs[-1][:-1]
        runs.append("")
    words = [max(runs, key=len) for runs in branches]
    return words if all(words) else []


def worth_reading(names: Sequence[str], folder: str, words: Sequence[str], seconds: float) -> Sequence[str]:
    """Leave out the files that ripgrep finds to be plain ASCII with none of the words.

    It only saves time. What matches, and what is skipped, is decided on the files that remain.
    """
    if not (words and (program := shutil.which("rg"))):
        return names
    command = [program, "--no-config", "--no-unicode", "--text", "--encoding=none", "--ignore-case", "-l", "--null"]
    command += [f"--regexp={word}" for word in (*words, r"[\x00\x80-\xff]")]
    try:
        done = subprocess.run(
            [*command, "--", *(f".{os.sep}{name}" for name in names)],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
        )
    except (OSError, subprocess.TimeoutExpired):
        return names
    if done.returncode not in (0, 1):
        return names
    found = {os.fsdecode(name)[2:] for name in done.stdout.split(b"\0")}
    return [name for name in names if name in found]
