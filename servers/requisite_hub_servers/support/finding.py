"""Finds files and lines under a folder, and counts what it did not search."""

import contextlib
import os
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from pathlib import PurePath
from typing import TYPE_CHECKING

from requisite_hub import Confinement, ToolError
from requisite_hub_servers.support.patterns import glob_matcher, line_pattern
from requisite_hub_servers.support.ripgrep import Ripgrep
from requisite_hub_servers.support.text import (
    LARGEST_FILE,
    composed,
    decode,
    encoding_of,
    plain_breaks,
    printable,
    read_text,
)

if TYPE_CHECKING:
    import regex
    from pathspec import GitIgnoreSpec

SECONDS = 30
LONGEST_LINE = 500
FEW_FILES = 200
"""So many are read sooner than ripgrep starts, and often hold all the matches that were asked for."""
_EXAMPLES = 3
_TOO_SLOW = f"The search took more than {SECONDS} s. Name a smaller folder, or a simpler pattern."
_IGNORED = "left out by .gitignore (set `ignored` to search them)"
_UNREADABLE = "unreadable"

FoundLine = tuple[str, int, str]
"""The path from the root, the line's number, and its text."""
IgnoreRules = list[tuple[int, "GitIgnoreSpec"]]
"""Each .gitignore that applies, innermost first, with the length of its folder's path from the root."""


@dataclass
class Unsearched:
    reason: str
    count: int
    examples: list[str]

    def __str__(self) -> str:
        examples = ", ".join([*self.examples, *["…"] * (self.count > len(self.examples))])
        return f"{self.count} {self.reason}" + (f": {examples}" if self.examples else "")


class FileSearch:
    """One search. Paths go from the root, and those of folders end in a separator."""

    def __init__(self, confinement: Confinement, path: str, glob: str | None, ignored: bool) -> None:
        self._confinement = confinement
        self._path = path
        self._glob = glob
        self._ignored = ignored
        start = confinement.resolve(path)
        if not (start.is_dir() or start.is_file()):
            raise ToolError(f"There is no file or folder '{path}'.")
        self._root = os.fspath(confinement.root).rstrip(os.sep) + os.sep
        self._file = None if start.is_dir() else os.fspath(start)[len(self._root) :]
        folder = start.parent if self._file else start
        self._base = (os.fspath(folder).rstrip(os.sep) + os.sep)[len(self._root) :]
        self._fits = glob_matcher(glob) if glob else None
        self._deadline = time.monotonic() + SECONDS
        self._skipped: dict[str, Unsearched] = {}
        self._any_file_fits = False
        self._entered: list[str] = []

    def skipped(self) -> list[Unsearched]:
        """Tell what was passed over so far, by reason."""
        return [self._skipped[reason] for reason in sorted(self._skipped)]

    def files(self) -> Iterator[str]:
        """Yield the files that fit the glob, in the same order every time."""
        if self._file:
            self._any_file_fits = self._wanted(self._file)
            yield from [self._file] * self._any_file_fits
            return
        waiting = [(self._base, self._rules_above())]
        while waiting:
            self._time_left()
            folder, rules = waiting.pop()
            self._entered.append(folder)
            try:
                entries = self._confinement.entries(self._root + folder)
            except (OSError, ToolError):
                self._skip(_UNREADABLE, folder)
                continue
            if ".gitignore" in map(attrgetter("name"), entries):
                rules = self._rules_in(folder) + rules
            folders = []
            for entry in entries:
                name = folder + entry.name + os.sep * entry.is_folder
                if entry.name == ".git" or (self._fits and not (entry.is_folder or self._wanted(name))):
                    continue
                self._any_file_fits |= not entry.is_folder
                if not entry.in_reach:
                    self._skip("out of reach", None)
                elif rules and _ignores(rules, name):
                    self._skip(_IGNORED, name)
                elif entry.is_link:
                    self._skip("behind a link (give it as `path`)", name)
                elif entry.is_folder:
                    folders.append((name, rules))
                elif entry.is_file:
                    yield name
            waiting += reversed(folders)
        if self._fits and not self._any_file_fits:
            for folder in self._entered[1:]:
                if self._wanted(folder[:-1]):
                    self._skip("that the glob fits only as a folder (add /** for its files)", folder)

    def lines(
        self, pattern: str, ignore_case: bool, literal: bool, encoding: str | None
    ) -> Generator[FoundLine, None, None]:
        compiled = line_pattern(pattern, ignore_case, literal)
        if encoding:
            decode(b"    ", self._path, encoding)  # It names a misspelt encoding.
        # Anchors and look-around would see past the line in a search of the whole text.
        by_line = not literal and any(sign in pattern for sign in (r"\A", r"\Z", r"\z", "(?!", "(?<!"))
        for name in self._worth_reading(compiled):
            # A file that was asked for by name gets the error that reading it would.
            text = read_text(self._confinement, self._path, encoding) if self._file else self._text(name, encoding)
            try:
                yield from self._matches(name, composed(text), compiled, by_line)
            except TimeoutError as error:
                raise ToolError(_TOO_SLOW) from error
        if self._glob and not self._any_file_fits:
            passed = f" Passed over: {'; '.join(map(str, self.skipped()))}." if self._skipped else ""
            raise ToolError(f"No file in '{self._path}' fits the glob '{self._glob}', so nothing was searched.{passed}")

    def _worth_reading(self, pattern: "regex.Pattern[str]") -> Iterator[str]:
        """Yield the files, less those that ripgrep has found to be plain text with no match."""
        files = self.files()
        yield from islice(files, FEW_FILES)
        if (following := next(files, None)) is None:
            return
        yield following
        with contextlib.closing(Ripgrep(self._confinement, self._root + self._base)) as ripgrep:
            if ripgrep.start(pattern, self._glob, self._ignored):
                rest = list(files)
                above = map(os.fspath, PurePath(self._base).parents)
                folders = (self._root + folder for folder in (*above, *self._entered))
                cleared = ripgrep.cleared(folders, self._time_left() / 2)
                files = (name for name in rest if name[len(self._base) :] not in cleared)
        yield from files

    def _matches(self, name: str, text: str, pattern: "regex.Pattern[str]", by_line: bool) -> Iterator[FoundLine]:
        start = 0
        number = 1
        while start < len(text):
            if not by_line:
                if not (found := pattern.search(text, start, timeout=self._time_left())):
                    return
                number += text.count("\n", start, found.start())
                start = text.rfind("\n", 0, found.start()) + 1
            end = text.find("\n", start)
            line = text[start:end] if end >= 0 else text[start:]
            # A match that runs over a line break is none.
            if start < len(text) and (found := pattern.search(line, timeout=self._time_left())):
                yield name, number, _around(line, found.start())
            start += len(line) + 1
            number += 1

    def _text(self, name: str, encoding: str | None) -> str:
        try:
            with self._confinement.open_entry(self._root + name, name, judged=True) as file:
                if os.fstat(file.fileno()).st_size > LARGEST_FILE:
                    self._skip(f"over {LARGEST_FILE // 2**20} MB", name)
                    return ""
                data = file.read()
        except (OSError, ToolError):
            self._skip(_UNREADABLE, name)
            return ""
        try:
            text = data.decode(encoding_of(data))
        except UnicodeDecodeError:
            text = data.decode(encoding or "utf-8", errors="replace")
            if not encoding and "\0" not in text:
                self._skip("not Unicode, so only ASCII was matched (give `encoding`)", name)
        if "\0" in text:
            self._skip("with NUL bytes, taken for binary", name)
            return ""
        return plain_breaks(text)

    def _skip(self, reason: str, name: str | None) -> None:
        skipped = self._skipped.setdefault(reason, Unsearched(reason, 0, []))
        skipped.count += 1
        if name is not None:
            skipped.examples = sorted([*skipped.examples, printable(name)])[:_EXAMPLES]

    def _wanted(self, name: str) -> bool:
        return not self._fits or self._fits(name[len(self._base) :])

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise ToolError(_TOO_SLOW)
        return left

    def _rules_above(self) -> IgnoreRules:
        """The rules from the root down hold in the folder searched, unless they ignore that very folder."""
        rules: IgnoreRules = []
        folder = ""
        for name in self._base.split(os.sep)[:-1]:  # noqa: PTH206
            rules = self._rules_in(folder) + rules
            folder += name + os.sep
        return [] if _ignores(rules, folder) else rules

    def _rules_in(self, folder: str) -> IgnoreRules:
        from pathspec import GitIgnoreSpec

        if self._ignored:
            return []
        try:
            lines = read_text(self._confinement, self._root + folder + ".gitignore", None).splitlines()
            return [(len(folder), GitIgnoreSpec.from_lines(lines))]
        except (ToolError, ValueError):
            return []


def _ignores(rules: IgnoreRules, name: str) -> bool:
    for start, spec in rules:
        if (verdict := spec.check_file(name[start:]).include) is not None:
            return verdict
    return False


def _around(line: str, at: int) -> str:
    """Cut a long line so that the start of its match is in it."""
    start = 0 if at < LONGEST_LINE - 100 or len(line) <= LONGEST_LINE else at - 100
    end = start + LONGEST_LINE
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
