"""Files as text."""

import codecs
import json
import os
import re
from pathlib import Path

from requisite_hub import ToolError

LINE_BREAK = re.compile(r"\r\n?|\n")


def read_bytes(file: Path, shown: str, largest: int) -> bytes:
    # A pipe or device would block the reader for good, so only regular files are opened.
    if not file.is_file():
        if file.is_dir():
            raise ToolError(f"'{shown}' is a folder. Name a file in it.")
        raise ToolError(f"There is no file '{shown}'. List its folder to see what is there.")
    if file.stat().st_size > largest:
        raise ToolError(f"'{shown}' is larger than {largest // 2**20} MB, which is the most that this tool reads.")
    return file.read_bytes()


def encoding_of(data: bytes, given: str | None = None) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark. Older encodings cannot be told apart, so are named."""
    return given or json.detect_encoding(data)


def decode(data: bytes, shown: str, encoding: str | None = None) -> str:
    """With its line breaks as they are."""
    try:
        text = data.decode(encoding_of(data, encoding))
    except LookupError as error:
        raise ToolError(f"There is no text encoding '{encoding}'. Try utf-8, cp1252 or shift_jis.") from error
    except UnicodeDecodeError as error:
        if b"\0" in data[:8192]:
            raise _binary(shown) from error
        line = data.count(b"\n", 0, error.start) + 1
        raise ToolError(
            f"'{shown}' is not {encoding or 'UTF-8'} text (line {line}). Give the `encoding` that it was saved in, "
            "such as cp1252 for Windows in Western Europe and the Americas, or save it as UTF-8."
        ) from error
    if "\0" in text:
        raise _binary(shown)
    return text


def encode_like(text: str, original: bytes, given: str | None = None) -> bytes:
    """Python would write UTF-16 and -32 in this machine's byte order, whatever the file's mark says."""
    name = codecs.lookup(encoding_of(original, given)).name
    if name in ("utf-16", "utf-32") and original.startswith("\ufeff".encode(f"{name}-be")):
        return f"\ufeff{text}".encode(f"{name}-be")
    return text.encode(name)


def _binary(shown: str) -> ToolError:
    return ToolError(f"'{shown}' holds NUL bytes, so it is taken for binary. Export it as plain text first.")


def plain_breaks(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def printable(name: str) -> str:
    """A file name whose bytes are not UTF-8 cannot go into JSON as it is."""
    return name if name.isascii() else os.fsencode(name).decode(errors="replace")
