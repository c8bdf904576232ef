"""What a page of a PDF shows, which is more than the text that pypdf gives for it."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from requisite_hub.knowledge.chunker import TextSection
from requisite_hub.knowledge.embedder import whole

_LONGEST_STAMP = 80
"""Characters that a scanner or a registry may add to a scan, such as its name and a page number."""
_HALF_A_PAGE = 240_000
"""In square points."""
_HIDDEN = 2 | 32
"""An annotation's flags Hidden and NoView."""
_PASSWORD = 1 << 13


def read_page(page: Any, number: int) -> TextSection:
    runs: list[tuple[str, float]] = []
    pictures = [0.0]

    def on_text(text: str, matrix: Sequence[float], text_matrix: Sequence[float], _font: Any, size: float) -> None:
        if text:
            runs.append((text, size * math.sqrt(_area(matrix) * _area(text_matrix))))

    def on_operator(operator: bytes, _operands: Any, matrix: Sequence[float], _text_matrix: Any) -> None:
        if operator in (b"Do", b"INLINE IMAGE"):
            pictures.append(_area(matrix))

    text = page.extract_text(visitor_text=on_text, visitor_operand_before=on_operator)
    stamped = len(text) <= _LONGEST_STAMP and max(pictures) > _HALF_A_PAGE
    scanned = stamped if text.strip() else len(page.images) > 0
    text = "\n".join([_with_superscripts(text, runs), *dict.fromkeys(_filled_in(page))])
    return TextSection(whole(text), place=f"page {number}", scanned=scanned)


def _area(matrix: Sequence[float]) -> float:
    return abs(matrix[0] * matrix[3] - matrix[1] * matrix[2])


def _with_superscripts(text: str, runs: list[tuple[str, float]]) -> str:
    """A power or a footnote's mark would join the figure before it, so that 10³ read 103."""
    for (before, size), (after, next_size) in pairwise(runs):
        if next_size < 0.9 * size and before[-1].isdigit() and (mark := re.match(r"[-−]?\d+", after)):
            text = text.replace(before + after, f"{before}<sup>{mark[0]}</sup>{after[mark.end() :]}", 1)
    return text


def _filled_in(page: Any) -> Iterator[str]:
    """Yield the values of a form's fields, and what was typed onto the page."""
    for reference in _entry(page, "/Annots", []):
        note = reference.get_object()
        if not isinstance(note, dict) or _entry(note, "/F", 0) & _HIDDEN:
            continue
        if _entry(note, "/Subtype") == "/FreeText":
            yield str(_entry(note, "/Contents", ""))
        elif _entry(note, "/Subtype") == "/Widget":
            field = note if "/T" in note else _entry(note, "/Parent", note)
            value = _entry(field, "/V")
            if _entry(field, "/FT") == "/Btn" and isinstance(value, str):
                value = "[ ]" if value == "/Off" else f"[x] {value.removeprefix('/')}"
            if value and isinstance(value, str | list) and not _entry(field, "/Ff", 0) & _PASSWORD:
                shown = value if isinstance(value, str) else ", ".join(map(str, value))
                yield f"{_entry(field, '/TU') or _entry(field, '/T', '')}: {shown}"


def _entry(dictionary: Any, key: str, default: Any = "") -> Any:
    """Unlike `get`, this follows a reference. A null counts as no entry."""
    value = dictionary[key] if key in dictionary else None  # noqa: SIM401
    return value if isinstance(value, str | int | list | dict) else default
