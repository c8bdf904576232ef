"""Brings a store in step with files on disk."""

import hashlib
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from requisite_hub._runtime import files, portal
from requisite_hub.errors import ToolError
from requisite_hub.knowledge import reading, words
from requisite_hub.knowledge.chunker import Chunker
from requisite_hub.knowledge.embedder import Embedder, KnowledgeError, whole
from requisite_hub.knowledge.stores.store import Document, Record, Store, ask
from requisite_hub.tools.confinement import Confinement

ADDED = "added"
"""The fingerprint of text that came from no file."""
_CHUNKS_A_STEP, _FILES_A_STEP = 256, 200
"""An interruption loses at most one step, which ends with a file."""


@dataclass
class IndexReport:
    indexed: int = 0
    """Documents that were new, changed or embedded again."""
    unchanged: int = 0
    removed: int = 0
    chunks: int = 0
    """Those of the documents indexed."""
    ignored: int = 0
    """Files of other kinds."""
    failed: dict[str, str] = field(default_factory=dict)
    """Why each file could not be read. What was stored of it stays."""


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

    def __init__(self, chunker: Chunker, embedder: Embedder | None, store: Store, *, rebuild: bool) -> None:
        self._chunker, self._embedder, self._store, self._rebuild = chunker, embedder, store, rebuild
        self._records: dict[str, Record] = {}
        self._emptied: list[str] = []
        self._report, self._done = IndexReport(), 0

    async def run(
        self,
        paths: Sequence[Path],
        root: Path | None,
        protected: Sequence[Path],
        progress: Callable[[int, int], Awaitable[object]],
    ) -> IndexReport:
        self._records = {record.source: record for record in await ask(self._store.records)}
        present, gone = await portal.in_thread(self._survey, paths, root, protected)
        await self._remove(gone)
        # What lies outside these paths gets a new embedder's vectors too, from its stored text.
        others = [source for source, record in self._records.items() if source not in present and self._stale(record)]
        waiting = iter([*((source, True) for source in present), *((source, False) for source in others)])
        total = len(present) + len(others)
        await progress(0, total)
        while self._done < total:
            if documents := await ask(self._prepare, waiting):
                await save(documents, self._embedder, self._store)
                self._report.indexed += len(documents)
                self._report.chunks += sum(len(document.chunks) for document in documents)
            await progress(self._done, total)
        await self._remove(self._emptied)
        return self._report

    async def _remove(self, sources: list[str]) -> None:
        if sources:
            await ask(self._store.remove, sources)
            self._report.removed += len(sources)
            for source in sources:
                del self._records[source]

    def _stale(self, record: Record) -> bool:
        return self._embedder is not None and (self._rebuild or record.embedder != self._embedder.id)

    def _survey(
        self, paths: Sequence[Path], root: Path | None, protected: Sequence[Path]
    ) -> tuple[dict[str, None], list[str]]:
        """The files to read, in order, and the stored ones that are there no more."""
        present: dict[str, None] = {}
        missing: dict[str, None] = {}
        stored = [source for source, record in self._records.items() if record.fingerprint != ADDED]
        for written in paths:
            path = _reach(written, Confinement(root or written.anchor, protected))
            confinement = Confinement(root or (path if path.is_dir() else path.parent), protected)
            inside = os.path.join(path, "")  # noqa: PTH118
            known = [source for source in stored if source == str(path) or source.startswith(inside)]
            if not (known or path.is_dir() or path.is_file()):
                raise KnowledgeError(f"There is no file or folder {written}. Check the path.")
            present |= dict.fromkeys(self._walk(path, confinement))
            for source in known:
                if source not in present:  # Perhaps it was once named by itself, being of another kind.
                    (present if self._still_there(source, confinement) else missing)[source] = None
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

    def _prepare(self, waiting: Iterator[tuple[str, bool]]) -> list[Document]:
        """The documents of the next step."""
        documents, chunks = [], 0
        for count, (source, on_disk) in enumerate(waiting, 1):
            self._done += 1
            document = self._read(source) if on_disk else None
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

    def _read(self, source: str) -> Document | None:
        """None if the file is as it was, or cannot be read."""
        try:
            if whole(source) != source:
                raise KnowledgeError("its name is not UTF-8. Rename it.")
            data = reading.read(Path(source))
            fingerprint = files.fingerprint(hashlib.sha256(data).hexdigest(), self._chunker.id, words.VERSION)
            if not self._rebuild and source in self._records and self._records[source].fingerprint == fingerprint:
                return None
            chunks = [chunk for section in reading.sections(source, data) for chunk in self._chunker.chunks(section)]
        except (OSError, KnowledgeError) as error:
            self._report.failed[whole(source)] = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            return None
        return Document(Record(source, fingerprint, ""), chunks)


def _reach(path: Path, confinement: Confinement) -> Path:
    try:
        return confinement.resolve(path)
    except ToolError as error:
        if path.resolve().is_relative_to(confinement.root):
            raise KnowledgeError(str(error)) from error
        raise KnowledgeError(f"{path} is outside the knowledge base's root, {confinement.root}.") from error
