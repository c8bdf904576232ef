"""Turns a file's bytes into sections of text."""

import io
import json
import logging
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from requisite_hub.errors import describe, needing_extra
from requisite_hub.knowledge.chunker import TextSection
from requisite_hub.knowledge.embedder import KnowledgeError
from requisite_hub.knowledge.pdf_pages import read_page
from requisite_hub.tools.pages import Html

LARGEST_FILE = 100 * 2**20
_LONGEST_HEADING = 200
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*)")
_UNDERLINE = re.compile(r" {0,3}(={2,}|-{2,})[ \t]*$")
_FENCE = re.compile(r"[ \t]*(`{3,}(?!.*`)|~{3,})")
_FRONT_MATTER = re.compile(r"---[ \t]*\n\w+:.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)


def read(file: BinaryIO) -> bytes:
    if os.fstat(file.fileno()).st_size > LARGEST_FILE:
        raise KnowledgeError(f"it is over {LARGEST_FILE >> 20} MB. Split it.")
    return file.read()


def sections(name: str, data: bytes) -> list[TextSection]:
    """A file of no known kind is read as text. Raises `KnowledgeError`."""
    return _READERS.get(Path(name).suffix.lower(), _plain)(data)


def version(name: str) -> str:
    """Files of a kind are read again when this changes. Raise it when their reader comes to give other text."""
    reader = _READERS.get(Path(name).suffix.lower())
    return "2" if reader in (_html, _pdf) else ""


def is_known(name: str) -> bool:
    return Path(name).suffix.lower() in _READERS


def _text(data: bytes, encoding: str | None = None) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or json.detect_encoding(data)).read()
    except (UnicodeError, LookupError) as error:
        raise KnowledgeError("its encoding is not UTF-8 or UTF-16. Save it as UTF-8.") from error
    if "\0" in text:
        raise KnowledgeError("it has NUL bytes, so it is not text. Save it as text, Markdown, HTML or PDF.")
    return text


def _plain(data: bytes) -> list[TextSection]:
    return [TextSection(_text(data), line=1)]


def markdown(text: str) -> list[TextSection]:
    lines = text.split("\n")
    found: list[TextSection] = []
    titles: dict[int, str] = {}
    start = body = 0

    def close(end: int) -> None:
        heading = " > ".join(filter(None, titles.values()))
        found.append(TextSection("\n".join(lines[start:end]), heading, start + 1))

    front = _FRONT_MATTER.match(text)
    for first, after, level, title in _headings(lines, front[0].count("\n") + 1 if front else 0):
        if any(line.strip() for line in lines[body:first]):  # A heading with nothing under it joins the next.
            close(first)
            start = first
        titles = {above: name for above, name in titles.items() if above < level} | {level: title[:_LONGEST_HEADING]}
        body = after
    close(len(lines))
    return found


def _headings(lines: list[str], begin: int) -> Iterator[tuple[int, int, int, str]]:
    """Each one's first line, the line after it, its level and its title."""
    fence, previous = "", ""
    for number in range(begin, len(lines)):
        line, before, previous = lines[number], previous, ""
        mark = _FENCE.match(line)
        if fence:
            fence = "" if mark and mark[1].startswith(fence) else fence
        elif mark:
            fence = mark[1]
        elif heading := _HEADING.match(line):
            title = heading[2].strip()
            yield number, number + 1, len(heading[1]), title.rstrip("#").strip() if " #" in title else title
        elif before and _UNDERLINE.match(line):
            yield number - 1, number + 1, 1 if "=" in line else 2, before
        else:
            previous = line.strip()


def _html(data: bytes) -> list[TextSection]:
    page = _text(data, Html.encoding(data))
    try:
        text = Html.convert(page, extract_metadata=False, skip_images=True).content or ""
    except Exception as error:
        raise KnowledgeError(f"it cannot be read as HTML ({describe(error)}).") from error
    # The lines are those of the conversion, so the heading is the place.
    return [replace(section, line=None, place="" if section.heading else "top") for section in markdown(text)]


def _pdf(data: bytes) -> list[TextSection]:
    with needing_extra("PDF", "pdf", KnowledgeError):
        import pypdf
    if not (logger := logging.getLogger("pypdf")).handlers:
        logger.addHandler(logging.NullHandler())  # It remarks on every flaw that it gets past.
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        pages = [read_page(page, number) for number, page in enumerate(reader.pages, 1)]
    except pypdf.errors.FileNotDecryptedError as error:
        raise KnowledgeError("it needs a password. Save a copy without one.") from error
    except Exception as error:
        raise KnowledgeError(f"it cannot be read as PDF ({describe(error)}). Export it again.") from error
    if not any(page.text.strip() for page in pages):
        raise KnowledgeError("it has no text, as a scan has none. Run OCR on it first.")
    return pages


_READERS: dict[str, Callable[[bytes], list[TextSection]]] = {
    **dict.fromkeys((".txt", ".text", ".rst", ".adoc"), _plain),
    **dict.fromkeys((".md", ".markdown", ".mdx"), lambda data: markdown(_text(data))),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".pdf": _pdf,
}
