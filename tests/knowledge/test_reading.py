"""Chunks, and the places that they cite."""

import io

import pypdf
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf.annotations import FreeText
from pypdf.generic import DictionaryObject, NameObject, NumberObject, TextStringObject

from requisite_hub import ConfigError, Retriever
from requisite_hub.knowledge import Chunker, MemoryStore
from requisite_hub.knowledge.words import term_ids, terms
from tests.support.knowledge import pdf

GUIDE = """---
title: Guide
---
# Guide

## Café hours

Open at nine.

```sh
# not a heading
```

Using C#
--------
It compiles.
"""


@pytest.fixture
def chunks_of(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data)
        retriever = Retriever(store=MemoryStore())
        failed = retriever.index(tmp_path / name).failed
        chunks = retriever.store.chunks(str(tmp_path / name))
        return "".join(failed.values()) or [(chunk.place, chunk.heading, chunk.text) for chunk in chunks]

    return read


@given(st.text("ab .\n。", max_size=300), st.integers(1, 40), st.floats(0, 0.5))
def test_chunks_cover_the_text_within_their_size_and_overlap(text, size, share):
    spans = list(Chunker(size, int(size * share)).spans(text))
    assert all(0 < end - start <= size and text[start:end] == text[start:end].strip() for start, end in spans)
    covered = {at for start, end in spans for at in range(start, end)}
    assert covered >= {at for at, char in enumerate(text) if not char.isspace()}
    for (start, end), (next_start, next_end) in zip(spans, spans[1:], strict=False):  # noqa: RUF007
        assert start < next_start and end < next_end and end - next_start <= size * share


def test_chunks_end_with_sentences_and_overlap():
    text = "One is here. Two is here. Three is here. Four is here."
    assert [text[start:end] for start, end in Chunker(42, 20).spans(text)] == [
        "One is here. Two is here. Three is here.",
        "Three is here. Four is here.",
    ]
    with pytest.raises(ConfigError, match="at most half"):
        Chunker(100, 100)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_markdown_is_cited_by_lines_and_headings_however_it_was_saved(chunks_of, encoding, newline):
    chunks = chunks_of("GUIDE.MD", GUIDE.replace("\n", newline).encode(encoding))
    assert [chunk[:2] for chunk in chunks] == [
        ("lines 1-3", ""),
        ("lines 4-12", "Guide > Café hours"),
        ("lines 14-16", "Guide > Using C#"),
    ]
    assert chunks[2][2] == "Using C#\n--------\nIt compiles."


def test_html_is_read_without_its_scripts_in_the_encoding_it_declares(chunks_of):
    page = "<meta charset=windows-1252><script>var x</script><p>Intro</p><h1>Café</h1><p>Tea &amp; cake</p>"
    assert chunks_of("a.html", page.encode("cp1252")) == [("top", "", "Intro"), ("", "Café", "# Café\n\nTea & cake")]


def test_pdf_is_cited_by_page(chunks_of):
    assert chunks_of("a.pdf", pdf("First", "", "Third")) == [("page 1", "", "First"), ("page 3", "", "Third")]


def test_a_file_that_cannot_be_read_says_why(chunks_of):
    writer, locked = pypdf.PdfWriter(io.BytesIO(pdf("Hidden"))), io.BytesIO()
    writer.encrypt("password")
    writer.write(locked)
    assert "password" in chunks_of("locked.pdf", locked.getvalue())
    assert "OCR" in chunks_of("scan.pdf", pdf(""))
    assert "cannot be read as PDF" in chunks_of("cut.pdf", pdf("Text")[:100])
    assert "Save it as UTF-8" in chunks_of("old.txt", "Café au lait".encode("cp1252"))
    assert "not text" in chunks_of("program.bin", b"ELF\1\1\0\0\0")


def test_terms_ignore_how_a_word_is_written():
    assert terms("getHTTPStatus list_open-Issues")[1:] == ["get", "http", "status", "list", "open", "issu"]
    assert terms("Ｃａｆé STRAẞE ﬁles") == terms("cafe\u0301 strasse file")
    assert terms("查天气API") == ["查", "天", "气", "查天", "天气", "api"]
    assert terms("\x1b[32mopen\x1b[0m\xa0hy\xadphen") == ["open", "hyphen"]
    assert terms("हिन्दी") == ["हिन्दी"]


def test_stored_terms_keep_their_numbers():
    """If this fails, raise words.VERSION, so that files are read again."""
    assert term_ids("Running 天").hex() == "ed0ff4c5e00000001486b9c344000000"


@pytest.mark.parametrize(
    ("head", "encoding", "text"),
    [
        ('<meta charset="ISO-8859-1">', "cp1252", "It’s 5 €"),
        ('<meta charset="gb2312">', "gbk", "朱镕基"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?>', "latin-1", "café"),
    ],
)
def test_html_is_decoded_as_a_browser_would(chunks_of, head, encoding, text):
    assert chunks_of("a.html", f"{head}<p>{text}</p>".encode(encoding)) == [("top", "", text)]


def test_a_word_that_a_line_break_split_is_found(tmp_path):
    (tmp_path / "a.pdf").write_bytes(pdf("Ask for reim-) Tj 0 -14 Td (bursement of well-) Tj 0 -14 Td (known costs."))
    retriever = Retriever(store=MemoryStore())
    retriever.index(tmp_path)
    assert [len(retriever.search(word)) for word in ("reimbursement", "known", "other")] == [1, 1, 0]


def test_html_loses_only_its_navigation(chunks_of):
    page = b"<nav>Home</nav><header><h1>Title</h1></header><form><p>10<sup>3</sup> units</p></form>"
    assert chunks_of("a.html", page) == [("", "Title", "# Title\n\n10<sup>3</sup> units")]


def test_html_keeps_its_closed_tabs(chunks_of):
    page = b"<h1>Set-up</h1><div role=tabpanel hidden>Windows</div><div hidden>Sold out</div>"
    assert chunks_of("a.html", page) == [("", "Set-up", "# Set-up\n\nWindows")]


def test_scanned_pages_among_others_are_named(tmp_path):
    picture = ") Tj ET BI /W 1 /H 1 /BPC 8 /CS /G ID x EI BT ("
    stamped = "Scanned by a phone" + picture.replace("BI", "612 0 0 792 0 0 cm BI")
    (tmp_path / "a.pdf").write_bytes(pdf("Text", "", picture, stamped, f"A logo{picture}"))
    report = Retriever(store=MemoryStore()).index(tmp_path / "a.pdf")
    assert report.indexed == 1 and "pictures on page 3, page 4." in report.partial[str(tmp_path / "a.pdf")]


def test_a_small_figure_in_a_pdf_does_not_join_the_one_before_it(chunks_of):
    page = pdf("The fee is $500) Tj /F1 8 Tf 4 Ts (2) Tj /F1 12 Tf 0 Ts ( a year")
    assert chunks_of("a.pdf", page) == [("page 1", "", "The fee is $500<sup>2</sup> a year")]


def test_what_was_filled_into_a_pdf_is_read(chunks_of):
    writer, filled = pypdf.PdfWriter(clone_from=io.BytesIO(pdf("Contract"))), io.BytesIO()
    writer.add_annotation(0, FreeText(text="Void from May", rect=(0, 0, 99, 99)))
    for name, kind, value, flags in [
        ("Notice", "/Tx", TextStringObject("ninety days"), 4),
        ("Insured", "/Btn", NameObject("/Yes"), 4),
        ("Smoker", "/Btn", NameObject("/Off"), 4),
        ("Margin", "/Tx", TextStringObject("not shown"), 2),
    ]:
        entries = {"/Subtype": NameObject("/Widget"), "/FT": NameObject(kind), "/F": NumberObject(flags)}
        entries |= {"/T": TextStringObject(name), "/V": value}
        writer.add_annotation(0, DictionaryObject({NameObject(key): entry for key, entry in entries.items()}))
    writer.write(filled)
    text = "Contract\nVoid from May\nNotice: ninety days\nInsured: [x] Yes\nSmoker: [ ]"
    assert chunks_of("a.pdf", filled.getvalue()) == [("page 1", "", text)]


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<ol start=4><li>A<li>B</ol>", "4. A 5. B"),
        ("<ol><li>A<li value=9>B<li>C</ol>", "- (1) A - (9) B - (10) C"),
        ("<ol reversed><li>A<li>B</ol>", "- (2) A - (1) B"),
        ("<ol><li>A<ol type=a><li>B<li>C</ol><li>D</ol>", "1. A - (a) B - (b) C 2. D"),
        ("<OL start=14 style='list-style-type: upper-roman'><LI>A</OL>", "- (XIV) A"),
        ("<table><tr><th>Do<tr><td><ol><li>A<li>B</ol></table>", "| Do | | ----------- | | (1) A (2) B |"),
        ("<p><input type=checkbox checked>A <input type='radio'/>B</p>", "[x] A [ ] B"),
        ("<ul><li><input type=checkbox checked> A<li><input type=checkbox> B</ul>", "- [x] A - [ ] B"),
        ("<p>Name <input value='Ann Lee'><input type=hidden value=t><input hidden value=u></p>", "Name Ann Lee"),
        ("<p><input hidden type=checkbox @click='a > b'>Text <input value='1 <b'></p>", "Text 1 <b"),
        ("<select><option>red<option selected>blue</select>", "red [x] blue"),
    ],
)
def test_html_keeps_the_labels_of_a_list_and_the_state_of_a_form(chunks_of, page, text):
    [(_, _, read)] = chunks_of("a.html", page.encode())
    assert " ".join(read.split()) == text
