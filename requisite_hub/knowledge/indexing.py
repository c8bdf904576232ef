"""Brings a store in step with files on disk."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from requisite_hub._runtime import portal
from requisite_hub.errors import ToolError
from requisite_hub.knowledge import reading
from requisite_hub.knowledge.chunker import Chunker
from requisite_hub.knowledge.embedder import Embedder, KnowledgeError, TextRefused, whole
from requisite_hub.knowledge.metadata import Metadata
from requisite_hub.knowledge.originals import ADDED, Fingerprint, Originals, origin_of
from requisite_hub.knowledge.stores.store import Document, Record, Store, ask
from requisite_hub.tools.confinement import Confinement

_CHUNKS_A_STEP, _FILES_A_STEP = 256, 200
"""An interruption loses at most one step, which ends with a file."""


@dataclass
class IndexReport:
    """What one run of `index` did."""

    indexed: int = 0
    """Documents that were new, changed or embedded again."""
    unchanged: int = 0
    removed: int = 0
    chunks: int = 0
    """Those of the documents indexed."""
    ignored: int = 0
    """Files of other kinds."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each file could not be read. What was stored of it stays, and is not cited while the file differs."""
    partial: dict[str, str] = field(default_factory=dict)
    """What was left out of each file that was indexed only in part."""


async def save(documents: Sequence[Document], embedder: Embedder | None, store: Store) -> None:
    if embedder:
        vectors = await embedder.embed([chunk.in_context for document in documents for chunk in document.chunks])
        end = 0
        documents = [
            Document(
                replace(each.record, embedder=embedder.id), each.chunks, vectors[end : (end := end + len(each.chunks))]
            )
            for each in documents
        ]
    await ask(store.write, documents)


class Indexing:
    """One run of `index`."""

    def __init__(
        self,
        chunker: Chunker,
        embedder: Embedder | None,
        store: Store,
        originals: Originals,
        *,
        rebuild: bool,
        metadata: Metadata | None,
    ) -> None:
        self._chunker = chunker
        self._embedder = embedder
        self._store = store
        self._originals = originals
        self._rebuild = rebuild
        self._metadata = metadata
        self._listed: list[Path] = []
        self._records: dict[str, Record] = {}
        self._emptied: list[str] = []
        self._report = IndexReport()
        self._done = 0

    async def run(
        self, paths: Sequence[Path], progress: Callable[[int, int], Awaitable[object]], *, prune: bool
    ) -> IndexReport:
        self._records = {record.source: record for record in await ask(self._store.records)}
        present, gone = await portal.in_thread(self._survey, paths, prune)
        await self._remove(gone)
        # What lies outside these paths gets a new embedder's vectors too, from its stored text.
        others = [source for source, record in self._records.items() if source not in present and self._stale(record)]
        waiting = iter([*present.items(), *((source, None) for source in others)])
        total = len(present) + len(others)
        await progress(0, total)
        while self._done < total:
            if documents := await ask(self._prepare, waiting):
                await self._save(documents)
            await progress(self._done, total)
        await self._remove(self._emptied)
        return self._report

    async def _save(self, documents: list[Document]) -> None:
        """A text that the embedder refuses costs its own file alone."""
        try:
            await save(documents, self._embedder, self._store)
        except TextRefused as error:
            if len(documents) == 1:
                self._report.failed[documents[0].record.source] = str(error)
            else:
                await self._save(documents[: len(documents) // 2])
                await self._save(documents[len(documents) // 2 :])
            return
        self._report.indexed += len(documents)
        self._report.chunks += sum(len(document.chunks) for document in documents)

    async def _remove(self, sources: list[str]) -> None:
        if sources:
            await ask(self._store.remove, sources)
            self._report.removed += len(sources)
            for source in sources:
                del self._records[source]

    def _stale(self, record: Record) -> bool:
        return self._embedder is not None and (self._rebuild or record.embedder != self._embedder.id)

    def _survey(self, paths: Sequence[Path], prune: bool) -> tuple[dict[str, Confinement], list[str]]:
        """The files to read, in order, each with what confines it, and the stored ones that are there no more."""
        root = self._originals.root
        self._listed = self._originals.listed()
        present: dict[str, Confinement] = {}
        left = (source for source, record in self._records.items() if self._originals.has_left(record, self._listed))
        missing = dict.fromkeys(left if prune else ())
        stored = [source for source, record in self._records.items() if record.fingerprint != ADDED]
        for written in paths:
            path = _reach(written, self._originals.confinement(written))
            confinement = Confinement(root or (path if path.is_dir() else path.parent), self._originals.protected)
            inside = os.path.join(path, "")  # noqa: PTH118
            known = [source for source in stored if source == str(path) or source.startswith(inside)]
            if not (known or path.is_dir() or path.is_file()):
                raise KnowledgeError(f"There is no file or folder {written}. Check the path.")
            present |= dict.fromkeys(self._walk(path, confinement), confinement)
            for source in known:
                # Perhaps it was once named by itself, being of another kind.
                if source in present or self._still_there(source, confinement):
                    present.setdefault(source, confinement)
                else:
                    missing[source] = None
        return present, [source for source in missing if source not in present]

    def _walk(self, path: Path, confinement: Confinement) -> Iterable[str]:
        if not path.is_dir():
            return [str(path)] if path.is_file() else []
        try:
            found = list(confinement.walk(path, lambda entry: entry.name.startswith((".", "~$", "node_modules"))))
        except OSError as error:
            raise KnowledgeError(f"{error.filename} cannot be listed: {error.strerror}.") from error
        readable = [str(file) for file in found if reading.is_known(file.name)]
        self._report.ignored += len(found) - len(readable)
        return readable

    @staticmethod
    def _still_there(source: str, confinement: Confinement) -> bool:
        try:
            return confinement.resolve(source).is_file()
        except ToolError:
            return False
        except PermissionError:
            return True

    def _prepare(self, waiting: Iterator[tuple[str, Confinement | None]]) -> list[Document]:
        """The documents of the next step."""
        documents, chunks = [], 0
        for count, (source, confinement) in enumerate(waiting, 1):
            self._done += 1
            document = self._read(source, confinement) if confinement else None
            record = self._records.get(source)
            if document and not document.chunks:
                self._emptied += [source] if record else []
            elif document or (record and self._stale(record) and (document := self._stored(record))):
                documents.append(document)
                chunks += len(document.chunks)
            elif source not in self._report.failed:
                self._report.unchanged += 1
            if chunks >= _CHUNKS_A_STEP or count >= _FILES_A_STEP:
                break
        return documents

    def _stored(self, record: Record) -> Document | None:
        chunks = self._store.chunks(record.source)
        return Document(record, chunks) if chunks else None

    def _read(self, source: str, confinement: Confinement) -> Document | None:
        """None if the file is as it was, or cannot be read."""
        stored = self._records.get(source)
        metadata = stored.metadata if stored and self._metadata is None else self._metadata or {}
        try:
            if whole(source) != source:
                raise KnowledgeError("its name is not UTF-8. Rename it.")
            with confinement.open_entry(source, source, judged=True) as file:
                data = reading.read(file)
            origin = origin_of(source, self._listed)
            fingerprint = Fingerprint.of(
                origin, hashlib.sha256(data).hexdigest(), self._chunker, reading.version(source)
            )
            if stored and not self._rebuild and stored.metadata == metadata and self._is_same(stored, fingerprint):
                return None
            sections = reading.sections(source, data)
            chunks = [chunk for section in sections for chunk in self._chunker.chunks(section)]
        except (OSError, KnowledgeError, ToolError) as error:
            self._report.failed[whole(source)] = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            return None
        if scans := ", ".join(section.place for section in sections if section.scanned):
            self._report.partial[source] = f"there is little but pictures on {scans}. If they show text, run OCR on it."
        return Document(Record(source, str(fingerprint), "", metadata), chunks)

    def _is_same(self, stored: Record, now: Fingerprint) -> bool:
        then = Fingerprint.parse(stored.fingerprint)
        # A record in format 1 is good as it is, unless it would be taken for one that has left `paths`.
        return then == now or (
            not then.origin
            and (then.reader, then.cut) == (now.reader, now.cut)
            and not self._originals.has_left(stored, self._listed)
        )


def _reach(path: Path, confinement: Confinement) -> Path:
    try:
        return confinement.resolve(path)
    except ToolError as error:
        if path.resolve().is_relative_to(confinement.root):
            raise KnowledgeError(str(error)) from error
        raise KnowledgeError(f"{path} is outside the knowledge base's root, {confinement.root}.") from error
