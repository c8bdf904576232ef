"""Files as text."""

import codecs
import json
import os
import re
import unicodedata
from typing import BinaryIO

from requisite_hub import Confinement, ToolError

LARGEST_FILE = 100 * 2**20
LINE_BREAK = re.compile(r"\r\n?|\n")


def open_file(confinement: Confinement, path: str) -> BinaryIO:
    """Open a file that a caller named. What goes wrong is a `ToolError`."""
    try:
        return confinement.open(path)
    except IsADirectoryError as error:
        raise ToolError(f"'{path}' is a folder. Name a file in it.") from error
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ToolError(f"There is no file '{path}'. List its folder to see what is there.") from error
    except OSError as error:
        raise ToolError(f"'{path}' cannot be read: {error.strerror}.") from error


def read_bytes(file: BinaryIO, shown: str) -> bytes:
    if os.fstat(file.fileno()).st_size > LARGEST_FILE:
        raise ToolError(f"'{shown}' is larger than {LARGEST_FILE // 2**20} MB, which is the most that this tool reads.")
    return file.read()


def read_text(confinement: Confinement, path: str, encoding: str | None) -> str:
    """Read a file that a caller named, with plain line breaks."""
    with open_file(confinement, path) as file:
        return plain_breaks(decode(read_bytes(file, path), path, encoding))


def version_of(facts: os.stat_result | None) -> tuple[int, ...] | None:
    """Give what changes whenever a file does."""
    return facts and (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)


def composed(text: str) -> str:
    """Join letters and their accents: macOS may store é as two characters, which do not equal the one in a query."""
    return unicodedata.normalize("NFC", text)


def encoding_of(data: bytes, given: str | None = None) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark. Older encodings cannot be told apart, so are named."""
    name = given or json.detect_encoding(data)
    # One NUL at the start is enough for that guess, and a binary file would then pass for Chinese.
    if not given and name.endswith(("-le", "-be")) and 4 * data.count(0, 0, 200) < len(data[:200]):
        return "utf-8"
    return name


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
