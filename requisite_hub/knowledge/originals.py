"""The files that documents were read from: whether each is still as it was, and what a citation calls it."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from requisite_hub._runtime import files
from requisite_hub.errors import ToolError
from requisite_hub.knowledge import words
from requisite_hub.knowledge.chunker import Chunker
from requisite_hub.knowledge.stores.store import UNFINISHED, Record
from requisite_hub.tools.confinement import Confinement

ADDED = "added"
"""The fingerprint of text that came from no file."""
LISTED = "listed"
NAMED = "named"
_SETTLED = 2
"""Seconds after which a file cannot change again without its times showing it."""
_MOST_REMEMBERED = 50_000


@dataclass(frozen=True)
class Fingerprint:
    """What a record notes of its file. In format 1 it has the last part alone."""

    reader: str
    """The version of what read it. Text and Markdown have none."""
    origin: str
    """Whether the file was `LISTED` by the base's `paths`, or `NAMED` apart from them."""
    content: str
    cut: str
    """A digest of the content together with how it was cut into chunks."""

    @classmethod
    def of(cls, origin: str, digest: str, chunker: Chunker, reader: str = "") -> Self:
        return cls(reader, origin, digest[:24], files.fingerprint(digest, chunker.id, words.VERSION))

    @classmethod
    def parse(cls, stored: str) -> Self:
        return cls(*("", "", "", *stored.split("."))[-4:])

    def __str__(self) -> str:
        return f"{self.reader}.{self.origin}.{self.content}.{self.cut}"


class Originals:
    """`paths` are those that the config lists for the base, and None if no config declares it."""

    def __init__(
        self, folder: Path, root: Path | None, protected: Sequence[Path], paths: Sequence[Path] | None
    ) -> None:
        self.root = root
        self.protected = protected
        self._folder = folder.resolve()
        self._paths = paths
        self._confinements: dict[str, Confinement] = {}
        self._digests: dict[str, tuple[tuple[int, ...], str]] = {}

    def confinement(self, path: Path) -> Confinement:
        """Give what keeps a file inside the root, and away from secrets."""
        if path.anchor not in self._confinements:
            self._confinements[path.anchor] = Confinement(self.root or path.anchor, self.protected)
        return self._confinements[path.anchor]

    def listed(self) -> list[Path]:
        """Give the real places of `paths` as they are now, since one may be a link that is moved."""
        return [path.resolve() for path in self._paths or ()]

    def has_left(self, record: Record, listed: Sequence[Path]) -> bool:
        """Tell whether a document came in through `paths`, and is under none of them now."""
        if self._paths is None or not _is_from_a_file(record):
            return False
        # Format 1 does not say how a file came in.
        origin = Fingerprint.parse(record.fingerprint).origin or (LISTED if listed else NAMED)
        return origin == LISTED and origin_of(record.source, listed) != LISTED

    def is_current(self, record: Record, listed: Sequence[Path], chunker: Chunker) -> bool:
        """Tell whether a document's file is still listed, in reach, and as it was when it was read."""
        if record.fingerprint == UNFINISHED or self.has_left(record, listed):
            return False
        if not _is_from_a_file(record):
            return True
        # With no root, each listed path is the root, and a link may since have come to lead out of it.
        is_listed = not self.root and origin_of(record.source, listed) == LISTED
        if is_listed and origin_of(os.path.realpath(record.source), listed) != LISTED:
            return False
        try:
            now = Fingerprint.of("", self._digest(record.source), chunker)
        except (OSError, ToolError):
            return False
        then = Fingerprint.parse(record.fingerprint)
        return now.content == then.content or now.cut == then.cut

    def cited(self, record: Record, listed: Sequence[Path]) -> str:
        """Give a file's path from the config's folder, or else from the name of the folder that was listed."""
        path = Path(record.source)
        if not _is_from_a_file(record):
            return record.source
        above = [
            place.parent
            for place in (*listed, *filter(None, [self.root and self.root.resolve()]))
            if path.is_relative_to(place)
        ]
        start = next((folder for folder in (self._folder, *above) if path.is_relative_to(folder)), self._folder)
        return Path(os.path.relpath(path, start)).as_posix() if path.anchor == start.anchor else path.name

    def _digest(self, source: str) -> str:
        with self.confinement(Path(source)).open_entry(source, source) as file:
            facts = os.fstat(file.fileno())
            version = facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
            if (known := self._digests.get(source)) and known[0] == version:
                return known[1]
            digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        if len(self._digests) >= _MOST_REMEMBERED:
            self._digests.clear()
        if time.time() - max(facts.st_mtime, facts.st_ctime) > _SETTLED:
            self._digests[source] = version, digest
        return digest


def _is_from_a_file(record: Record) -> bool:
    return record.fingerprint not in (ADDED, UNFINISHED) and Path(record.source).is_absolute()


def origin_of(source: str, listed: Sequence[Path]) -> str:
    return LISTED if any(map(Path(source).is_relative_to, listed)) else NAMED
