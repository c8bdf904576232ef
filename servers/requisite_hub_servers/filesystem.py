"""Files under one folder. Read-only unless `write` is set."""

import contextlib
import re
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Literal

from pydantic import Field

from requisite_hub import BuiltinSetup, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.finding import FileSearch, Unsearched
from requisite_hub_servers.support.replacing import replace_file
from requisite_hub_servers.support.text import LINE_BREAK, decode, encode_like, printable, read_text
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer, with_notice

Limit = Annotated[int, Field(ge=1, le=10_000)]
Pattern = Annotated[str, Field(min_length=1, max_length=2000)]


@dataclass
class FilePart:
    text: str
    lines: int
    next_line: int | None
    line_cut: bool

    def as_text(self) -> str:
        text = with_notice(self.text, f"This line is cut at {LONGEST_TEXT} characters." if self.line_cut else None)
        return with_notice(
            text, f"Of {self.lines} lines. Go on with line={self.next_line}." if self.next_line else None
        )


@dataclass
class ListedName:
    name: str
    kind: Literal["file", "folder"]
    bytes: int | None


@dataclass
class FolderListing:
    entries: list[ListedName]
    truncated: bool
    out_of_reach: int

    def as_text(self) -> str:
        text = _listed([entry.name + "/" * (entry.kind == "folder") for entry in self.entries], self.truncated, [])
        return with_notice(text, f"Out of reach, and left out: {self.out_of_reach}." if self.out_of_reach else None)


@dataclass
class Paths:
    paths: list[str]
    truncated: bool
    skipped: list[Unsearched]

    def as_text(self) -> str:
        return _listed(self.paths, self.truncated, self.skipped)


@dataclass
class MatchingLine:
    path: str
    line: int
    text: str


@dataclass
class MatchingLines:
    matches: list[MatchingLine]
    truncated: bool
    skipped: list[Unsearched]

    def as_text(self) -> str:
        lines = [f"{match.path}:{match.line}:{match.text}" for match in self.matches]
        return _listed(lines, self.truncated, self.skipped)


@dataclass
class Written:
    path: str
    bytes: int


def _listed(lines: list[str], truncated: bool, skipped: list[Unsearched]) -> str:
    text = "\n".join(lines) or ("[Nothing found in what was searched.]" if skipped else "[Nothing found.]")
    text = with_notice(text, "There are more. Narrow it down, or raise `limit`." if truncated else None)
    return with_notice(text, "Not searched: " + "; ".join(map(str, skipped)) + "." if skipped else None)


def build(setup: BuiltinSetup, *, root: str | None = None, write: bool = False) -> list[Tool]:
    confinement = Confinement.for_server(setup, root)
    return _reading(confinement) + (_writing(confinement) if write else [])


def _reading(confinement: Confinement) -> list[Tool]:
    @offer(Permission.READ_ONLY)
    def read(
        path: str,
        line: Annotated[int, Field(ge=1)] = 1,
        limit: Annotated[int, Field(ge=1)] | None = None,
        encoding: str | None = None,
    ) -> FilePart:
        """Read a text file. A long one comes in parts.

        Args:
            path: The file, from the root folder.
            line: The first line to read.
            limit: The most lines to read.
            encoding: Only for a file that is not Unicode, such as cp1252.
        """
        text = read_text(confinement, path, encoding)
        total = _count_lines(text)
        if line > max(total, 1):
            raise ToolError(f"'{path}' has only {total} lines.")
        part = text.split("\n", line - 1)[-1][: LONGEST_TEXT + 1]
        if limit and limit <= part.count("\n"):
            part = part.removesuffix(part.split("\n", limit)[-1])
        cut = len(part) > LONGEST_TEXT and "\n" not in part[:LONGEST_TEXT]
        if len(part) > LONGEST_TEXT:
            part = part[: LONGEST_TEXT if cut else part.rindex("\n", 0, LONGEST_TEXT) + 1]
        following = line + _count_lines(part)
        return FilePart(part, total, following if following <= total else None, cut)

    @offer(Permission.READ_ONLY, name="list")
    def list_folder(path: str = ".", limit: Limit = 1000) -> FolderListing:
        """List a folder. In the text, the names of folders end in a slash.

        Args:
            path: The folder, from the root folder.
        """
        try:
            everything = confinement.entries(confinement.resolve(path), sizes=True)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ToolError(f"There is no folder '{path}'. List '.' to see what is there.") from error
        except OSError as error:
            raise ToolError(f"'{path}' cannot be listed: {error.strerror}.") from error
        found = [entry for entry in everything if entry.in_reach]
        names = [
            ListedName(printable(entry.name), "folder" if entry.is_folder else "file", entry.size)
            for entry in found[:limit]
        ]
        return FolderListing(names, len(found) > limit, len(everything) - len(found))

    @offer(Permission.READ_ONLY)
    def glob(pattern: Pattern, path: str = ".", ignored: bool = False, limit: Limit = 1000) -> Paths:
        """Find files by name.

        Args:
            pattern: Such as src/**/*.{ts,tsx}. One with no slash, such as *.md, matches at any depth.
            path: The folder to search.
            ignored: Include what .gitignore leaves out.
        """
        search = FileSearch(confinement, path, pattern, ignored)
        found = sorted(search.files())
        return Paths(list(map(printable, found[:limit])), len(found) > limit, search.skipped())

    @offer(Permission.READ_ONLY)
    def grep(
        pattern: Pattern,
        path: str = ".",
        glob: Pattern | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        ignored: bool = False,
        limit: Limit = 200,
        encoding: str | None = None,
    ) -> MatchingLines:
        """Find the lines of text files that match a regular expression, in Python's syntax.

        Args:
            path: The folder or file to search.
            glob: Search only these files, such as *.py.
            literal: Take the pattern as plain text.
            ignored: Include what .gitignore leaves out.
            encoding: For files that are not Unicode, such as cp1252.
        """
        search = FileSearch(confinement, path, glob, ignored)
        with contextlib.closing(search.lines(pattern, ignore_case, literal, encoding)) as lines:
            found = [MatchingLine(printable(name), number, text) for name, number, text in islice(lines, limit + 1)]
        if not (found or literal) and re.search(r"(?<!\\)\\\|", pattern):
            raise ToolError(
                r"No line matches, but \| has two readings. Write a bare | for either, or [|] for the sign."
            )
        return MatchingLines(found[:limit], len(found) > limit, search.skipped())

    return [read, list_folder, glob, grep]


def _writing(confinement: Confinement) -> list[Tool]:
    @offer(Permission.DANGEROUS, idempotent=True)
    def write(path: str, text: str) -> Written:
        """Write a text file, replacing any that is there. Missing folders are made."""
        return Written(path, replace_file(confinement, path, text.encode()))

    @offer(Permission.DANGEROUS)
    def edit(
        path: str, old: Annotated[str, Field(min_length=1)], new: str, every: bool = False, encoding: str | None = None
    ) -> Written:
        """Replace a passage in a text file. The file keeps its encoding and its kind of line break.

        Args:
            old: The exact text to replace. It must occur once, unless `every` is set.
            every: Replace every occurrence.
            encoding: Only for a file that is not Unicode, such as cp1252.
        """
        passage = re.compile(r"(?>\r\n?|(?<!\r)\n)".join(map(re.escape, LINE_BREAK.split(old))))

        def edited(data: bytes) -> bytes:
            text = decode(data, path, encoding)
            first_break = LINE_BREAK.search(text)
            replacement = LINE_BREAK.sub(first_break[0], new) if first_break else new
            if not (first := passage.search(text)):
                raise ToolError(f"`old` is not in '{path}'. Read the file, and copy the passage exactly.")
            # The second may overlap the first, as two of three like lines do.
            if not every and passage.search(text, first.start() + 1):
                count = max(len(passage.findall(text)), 2)
                raise ToolError(f"`old` occurs {count} times in '{path}'. Give more of the passage, or set `every`.")
            try:
                return encode_like(passage.sub(lambda _: replacement, text), data, encoding)
            except UnicodeEncodeError as error:
                raise ToolError(f"{error.object[error.start]!r} cannot be written in {error.encoding}.") from error

        return Written(path, replace_file(confinement, path, edited))

    return [write, edit]


def _count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))
