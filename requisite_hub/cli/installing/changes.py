"""Changes to several files: planned in memory, shown, and only then written."""

import difflib
import functools
import json
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from requisite_hub._runtime import files
from requisite_hub.cli.installing.editing import edited
from requisite_hub.cli.installing.secret_values import masked
from requisite_hub.config import dotenv_file
from requisite_hub.config.document import ConfigDocument, read_text
from requisite_hub.config.section import Where
from requisite_hub.errors import HubError


def _bytes(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _text(data: bytes | None) -> str:
    return data.decode(json.detect_encoding(data), "surrogateescape") if data else ""


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def _middles(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Without the lines that both start and end with, but for one."""
    start = max(_shared(old, new) - 1, 0)
    end = _shared(old[start:][::-1], new[start:][::-1])
    return old[start : len(old) - end], new[start : len(new) - end]


class FileChanges:
    def __init__(self) -> None:
        self.before: dict[Path, bytes | None] = {}
        self.after: dict[Path, bytes | None] = {}
        """None stands for no file. They are written in the order of their first change."""
        self.notes: list[str] = []
        self._parse = functools.lru_cache(maxsize=4)(ConfigDocument.parse)

    def text(self, path: Path, *, any_encoding: bool = False) -> str:
        """Returns a file as it will be. With `any_encoding`, bytes that are not Unicode are kept as they are."""
        if path not in self.before:
            if path.exists() and not any_encoding:
                read_text(path)  # It says what is wrong with a file that cannot be read.
            self.before[path] = _bytes(path)
        return _text(self.after.get(path, self.before[path]))

    def document(self, path: Path) -> ConfigDocument:
        return self._parse(path, self.text(path))

    def write(self, path: Path, text: str) -> None:
        self.text(path)
        self.after[path] = text.encode(json.detect_encoding(self.before[path] or b""), "surrogateescape")

    def put(self, path: Path, where: Where, value: Any) -> None:
        self.write(path, edited(path, self.text(path), where, value))

    def append(self, path: Path, line: str) -> None:
        text = self.text(path)
        line = line if text.endswith("\n") or not text else f"\n{line}"
        self.write(path, text + (line.replace("\n", "\r\n") if "\r\n" in text else line))

    @property
    def paths(self) -> list[Path]:
        return [path for path, data in self.after.items() if data != self.before[path]]

    def shown(self) -> Iterator[str]:
        """A diff, without credentials."""
        for path in self.paths:
            verb = "Create" if self.before[path] is None else "Remove" if self.after[path] is None else "Change"
            yield f"{verb} {path}"
            old, new = (_text(side[path]).splitlines() for side in (self.before, self.after))
            if path.name == ".env":
                # Parsed, since a value may take several lines.
                yield from (f"+{name}=***" for name in dotenv_file.parse(path, "\n".join(new[len(old) :]), []))
                continue
            old, new = _middles(old, new)
            # A flag and its secret may stand on two lines, so each side is masked whole.
            hidden = [masked("\n".join(lines)).split("\n") if lines else [] for lines in (old, new)]
            diff = list(difflib.unified_diff(hidden[0], hidden[1], n=0, lineterm=""))[2:]
            yield from (line for line in diff if not line.startswith("@@"))

    def apply(self) -> None:
        for path in self.paths:
            if _bytes(path) != self.before[path]:
                raise HubError(f"{path} has changed meanwhile, so nothing was written. Close the host and try again.")
        done: list[Path] = []
        try:
            for path in self.paths:
                _replace(path, self.after[path])
                done.append(path)
        except BaseException:
            for path in reversed(done):
                _replace(path, self.before[path])
            raise


def _replace(link: Path, data: bytes | None) -> None:
    """In one step. A symlink into someone's dotfiles stays one, and a file keeps its mode. A new one is private."""
    path = link.resolve()
    if data is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    keeps_mode = path.exists() and link.name != ".env"
    files.write_atomically(path, data, mode=stat.S_IMODE(path.stat().st_mode) if keeps_mode else None, flush=True)
