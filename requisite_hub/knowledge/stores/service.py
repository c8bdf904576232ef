"""What stores without transactions share: a row for each chunk, with the record in a document's first row."""

import json
import uuid
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.knowledge.chunker import Chunk
from requisite_hub.knowledge.metadata import tags
from requisite_hub.knowledge.stores.store import FORMAT, UNFINISHED, Document, Match, Record, Store, check_format
from requisite_hub.knowledge.words import terms

NO_EMBEDDER = "none"


@dataclass(frozen=True)
class ChunkRow:
    id: str
    fields: Json
    vector: list[float] | None


class ServiceStore(Store):
    batch: int
    """Rows in one request."""

    @abstractmethod
    def _put(self, rows: Sequence[ChunkRow]) -> None: ...

    @abstractmethod
    def _delete(self, kept: Mapping[str, int]) -> None:
        """Delete the rows of each source, but for this many at its start."""

    @abstractmethod
    def _fields(self, key: str, value: str | int) -> Iterable[Mapping[str, Any]]:
        """Those of every row that has this value."""

    def records(self) -> list[Record]:
        return list(map(_record, self._fields("number", 0)))

    def record(self, source: str) -> Record | None:
        return next(map(_record, self._fields("source", source)), None)

    def chunks(self, source: str) -> list[Chunk]:
        found = [match_of(fields, 0) for fields in self._fields("source", source)]
        return [match.chunk for match in sorted(found, key=lambda match: match.number)]

    def write(self, documents: Sequence[Document]) -> None:
        rows = [[_row(document, number) for number in range(len(document.chunks))] for document in documents]
        firsts = [first for first, *_ in rows]
        unfinished = {"fingerprint": UNFINISHED, "embedder": UNFINISHED}
        self._put_all([replace(first, fields=first.fields | unfinished) for first in firsts])
        self._put_all([row for _, *rest in rows for row in rest])
        self._delete({document.record.source: len(document.chunks) for document in documents})
        self._put_all(firsts)

    def _put_all(self, rows: Sequence[ChunkRow]) -> None:
        for start in range(0, len(rows), self.batch):
            self._put(rows[start : start + self.batch])

    def remove(self, sources: Sequence[str]) -> None:
        # The record goes last, so that a removal that breaks off is done again.
        self._delete(dict.fromkeys(sources, 1))
        self._delete(dict.fromkeys(sources, 0))


def _row(document: Document, number: int) -> ChunkRow:
    record, chunk = document.record, document.chunks[number]
    fields = {
        "format": FORMAT,
        "source": record.source,
        "number": number,
        "fingerprint": record.fingerprint,
        "embedder": record.embedder or NO_EMBEDDER,
        "text": chunk.text,
        "place": chunk.place,
        "heading": chunk.heading,
        "terms": terms(document.searched(chunk)),
        "metadata": json.dumps(record.metadata),
        "tags": tags(record.metadata),
    }
    vector = None if document.vectors is None else document.vectors[number].tolist()
    return ChunkRow(str(uuid.uuid5(uuid.NAMESPACE_URL, f"{record.source}#{number}")), fields, vector)


def _record(fields: Mapping[str, Any]) -> Record:
    check_format(int(fields["format"]), "The knowledge base")
    embedder = "" if fields["embedder"] == NO_EMBEDDER else fields["embedder"]
    return Record(fields["source"], fields["fingerprint"], embedder, json.loads(fields.get("metadata") or "{}"))


def match_of(fields: Mapping[str, Any], score: float) -> Match:
    record = _record(fields)
    chunk = Chunk(fields["text"], fields.get("place") or "", fields.get("heading") or "")
    return Match(record.source, int(fields["number"]), chunk, score, record)
