"""Files under one folder. Read-only unless `write` is set."""

import contextlib
import os
import re
import secrets
import shutil
import threading
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from requisite_hub import BuiltinSetup, Confinement, Permission, Tool, ToolError
from requisite_hub_servers.support.finding import Search
from requisite_hub_servers.support.text import LINE_BREAK, decode, encode_like, plain_breaks, printable, read_bytes
from requisite_hub_servers.support.tools import LONGEST_TEXT, offer, with_notice

LARGEST = 100 * 2**20
LONGEST_LINE = 500
Limit = Annotated[int, Field(ge=1, le=10_000)]
Pattern = Annotated[str, Field(min_length=1, max_length=2000)]

_changing = threading.Lock()
"""An edit reads and then writes, so two at once would lose one."""


@dataclass
class Text:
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
class Entry:
    name: str
    kind: Literal["file", "folder"]
    bytes: int | None


@dataclass
class Listing:
    entries: list[Entry]
    truncated: bool

    def as_text(self) -> str:
        return _listed([entry.name + "/" * (entry.kind == "folder") for entry in self.entries], self.truncated)


@dataclass
class Paths:
    paths: list[str]
    truncated: bool

    def as_text(self) -> str:
        return _listed(self.paths, self.truncated)


@dataclass
class Match:
    path: str
    line: int
    text: str


@dataclass
class Matches:
    matches: list[Match]
    truncated: bool

    def as_text(self) -> str:
        return _listed([f"{match.path}:{match.line}:{match.text}" for match in self.matches], self.truncated)


@dataclass
class Written:
    path: str
    bytes: int


def _listed(lines: list[str], truncated: bool) -> str:
    notice = "There are more. Narrow it down, or raise `limit`." if truncated else None
    return with_notice("\n".join(lines) or "[Nothing found.]", notice)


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
    ) -> Text:
        """Read a text file. A long one comes in parts.

        Args:
            path: The file, from the root folder.
            line: The first line to read.
            limit: The most lines to read.
            encoding: Only for a file that is not Unicode, such as cp1252.
        """
        text = plain_breaks(decode(read_bytes(confinement.resolve(path), path, LARGEST), path, encoding))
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
        return Text(part, total, following if following <= total else None, cut)

    @offer(Permission.READ_ONLY, name="list")
    def list_folder(path: str = ".", limit: Limit = 1000) -> Listing:
        """List a folder. In the text, the names of folders end in a slash.

        Args:
            path: The folder, from the root folder.
        """
        folder = confinement.resolve(path)
        if not folder.is_dir():
            raise ToolError(f"There is no folder '{path}'. List '.' to see what is there.")
        found = confinement.entries(folder)
        return Listing([_entry(entry) for entry in found[:limit]], len(found) > limit)

    @offer(Permission.READ_ONLY)
    def glob(pattern: Pattern, path: str = ".", ignored: bool = False, limit: Limit = 1000) -> Paths:
        """Find files by name.

        Args:
            pattern: Such as src/**/*.{ts,tsx}. One with no slash, such as *.md, matches at any depth.
            path: The folder to search.
            ignored: Include what .gitignore leaves out.
        """
        found = sorted(Search(confinement, path, pattern, ignored).files())
        return Paths(list(map(printable, found[:limit])), len(found) > limit)

    @offer(Permission.READ_ONLY)
    def grep(
        pattern: Pattern,
        path: str = ".",
        glob: Pattern | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        ignored: bool = False,
        limit: Limit = 200,
    ) -> Matches:
        """Find the lines of text files that match a regular expression.

        Args:
            path: The folder or file to search.
            glob: Search only these files, such as *.py.
            literal: Take the pattern as plain text.
            ignored: Include what .gitignore leaves out.
        """
        with contextlib.closing(Search(confinement, path, glob, ignored).lines(pattern, ignore_case, literal)) as lines:
            found = sorted(
                (printable(name), number, text[:LONGEST_LINE] + "…" * (len(text) > LONGEST_LINE))
                for name, number, text in islice(lines, limit + 1)
            )
        return Matches([Match(*match) for match in found[:limit]], len(found) > limit)

    return [read, list_folder, glob, grep]


def _writing(confinement: Confinement) -> list[Tool]:
    @offer(Permission.DANGEROUS, idempotent=True)
    def write(path: str, text: str) -> Written:
        """Write a text file, replacing any that is there. Missing folders are made."""
        file = confinement.resolve(path)
        if path.endswith("/") or (file.exists() and not file.is_file()):
            raise ToolError(f"'{path}' is not a plain file. Give the path of a file.")
        with _changing:
            return _replace(file, path, text.encode())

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
        file = confinement.resolve(path)
        passage = re.compile(r"(?>\r\n?|\n)".join(map(re.escape, LINE_BREAK.split(old))))
        with _changing:
            data = read_bytes(file, path, LARGEST)
            text = decode(data, path, encoding)
            first_break = LINE_BREAK.search(text)
            replacement = LINE_BREAK.sub(first_break[0], new) if first_break else new
            text, count = passage.subn(lambda _: replacement, text)
            if not count:
                raise ToolError(f"`old` is not in '{path}'. Read the file, and copy the passage exactly.")
            if count > 1 and not every:
                raise ToolError(f"`old` occurs {count} times in '{path}'. Give more of the passage, or set `every`.")
            try:
                return _replace(file, path, encode_like(text, data, encoding))
            except UnicodeEncodeError as error:
                raise ToolError(f"{error.object[error.start]!r} cannot be written in {error.encoding}.") from error

    return [write, edit]


def _count_lines(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def _entry(found: os.DirEntry[str]) -> Entry:
    name = printable(found.name)
    return Entry(name, "folder", None) if found.is_dir() else Entry(name, "file", found.stat().st_size)


def _replace(file: Path, shown: str, data: bytes) -> Written:
    """In one step, so that a reader or a crash finds the old file or the new, whole."""
    existed = file.exists()
    # Renaming over a file needs no right to write to it.
    if existed and not (os.access(file, os.W_OK) and file.stat().st_mode & 0o222):
        raise ToolError(f"'{shown}' is read-only.")
    temporary = file.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as opened:
            if existed:
                shutil.copymode(file, temporary)
                with contextlib.suppress(OSError, AttributeError):
                    os.chown(temporary, file.stat().st_uid, file.stat().st_gid)
            opened.write(data)
            opened.flush()
            os.fsync(opened.fileno())
        temporary.replace(file)
    except OSError as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise ToolError(f"'{shown}' could not be written, and is unchanged: {error.strerror}.") from error
    return Written(shown, len(data))
