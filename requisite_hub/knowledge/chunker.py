"""Cuts documents into passages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from requisite_hub.errors import ConfigError

_BREAKS = [re.compile(pattern) for pattern in (r"\n[ \t]*\n", r"[.!?]\s|[。！？]", r"\n", r"\s")]
"""Where to cut, best first."""
_VISIBLE = re.compile(r"\S")


@dataclass(frozen=True)
class TextSection:
    """A stretch of a document that no chunk crosses: a page, or what stands under one heading."""

    text: str
    heading: str = ""
    line: int | None = None
    """The line of the file that it starts on, if the text is the file's own."""
    place: str = ""
    """Where it is, if it has no lines."""
    scanned: bool = False
    """Whether it is a page of pictures, with no text to read."""


@dataclass(frozen=True)
class Chunk:
    text: str
    place: str
    heading: str = ""

    @property
    def in_context(self) -> str:
        """What is searched: a passage often leaves its subject to the heading."""
        return f"{self.heading}\n{self.text}" if self.heading else self.text


class Chunker:
    """Cuts at paragraphs, else at sentences, lines or words. To cut another way, override `spans`."""

    def __init__(self, size: int = 1000, overlap: int | None = None) -> None:
        """Both count characters. The overlap is 15% of the size unless given."""
        self.size, self.overlap = size, size * 15 // 100 if overlap is None else overlap
        if not (1 <= size <= 8000 and 0 <= self.overlap <= size // 2):
            raise ConfigError("A chunk's size must be from 1 to 8000 characters, and its overlap at most half of that.")

    @property
    def id(self) -> str:
        """Files are cut again when this changes."""
        return f"{type(self).__name__}:{self.size}:{self.overlap}"

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each chunk, in order."""
        start = end = 0
        while unread := _VISIBLE.search(text, end):
            start = visible.start() if (visible := _VISIBLE.search(text, start)) else start
            if unread.start() >= start + self.size:  # Only blanks would be added to the overlap.
                start = unread.start()
            end = self._end(text, start, max(start + self.size // 2, unread.start()))
            yield start, start + len(text[start:end].rstrip())
            start = self._next_start(text, max(end - self.overlap, start + 1), end)

    def _end(self, text: str, start: int, earliest: int) -> int:
        latest = start + self.size
        if latest >= len(text):
            return len(text)
        for pattern in _BREAKS:
            if ends := [found.end() for found in pattern.finditer(text, earliest, latest)]:
                return ends[-1]
        return latest

    @staticmethod
    def _next_start(text: str, earliest: int, end: int) -> int:
        if earliest >= end:
            return end
        last = earliest + len(text[earliest:end].rstrip())
        for pattern in _BREAKS[1:]:
            if (found := pattern.search(text, earliest - 1, last)) and found.end() < last:
                return found.end()
        return earliest

    def chunks(self, section: TextSection) -> Iterator[Chunk]:
        text, line, counted = section.text, section.line or 0, 0
        for start, end in self.spans(text):
            line, counted = line + text.count("\n", counted, start), start
            last = line + text.count("\n", start, end)
            lines = f"line {line}" if last == line else f"lines {line}-{last}"
            yield Chunk(text[start:end], section.place if section.line is None else lines, section.heading)
