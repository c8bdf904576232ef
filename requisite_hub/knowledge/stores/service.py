"""What stores without transactions share: a row for each chunk, with the record in a document's first row."""

import uuid
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.knowledge.chunker import Chunk
from requisite_hub.knowledge.stores.store import FORMAT, Document, Match, Record, Store, check_format
from requisite_hub.knowledge.words import terms

UNFINISHED = "unfinished"
"""The fingerprint and embedder of a document whose writing has begun and not ended."""
NO_EMBEDDER = "none"


@dataclass(frozen=True)
class Row:
    id: str
    fields: Json
    vector: list[float] | None


class ServiceStore(Store):
    batch: int
    """Rows in one request."""

    @abstractmethod
    def _put(self, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def _delete(self, source: str, from_number: int) -> None: ...

    @abstractmethod
    def _fields(self, key: str, value: str | int) -> Iterable[Mapping[str, Any]]:
        """Those of every row that has this value."""

    def records(self) -> list[Record]:
        return [
            Record(row["source"], row["fingerprint"], "" if row["embedder"] == NO_EMBEDDER else row["embedder"])
            for row in map(_checked, self._fields("number", 0))
        ]

    def chunks(self, source: str) -> list[Chunk]:
        found = [match_of(fields, 0) for fields in self._fields("source", source)]
        return [match.chunk for match in sorted(found, key=lambda match: match.number)]

    def write(self, documents: Sequence[Document]) -> None:
        rows = [[_row(document, number) for number in range(len(document.chunks))] for document in documents]
        firsts = [first for first, *_ in rows]
        unfinished = {"fingerprint": UNFINISHED, "embedder": UNFINISHED}
        self._put_all([replace(first, fields=first.fields | unfinished) for first in firsts])
        self._put_all([row for _, *rest in rows for row in rest])
        for document in documents:
            self._delete(document.record.source, len(document.chunks))
        self._put_all(firsts)

    def _put_all(self, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), self.batch):
            self._put(rows[start : start + self.batch])

    def remove(self, sources: Sequence[str]) -> None:
        for source in sources:
            self._delete(source, 1)
            self._delete(source, 0)  # The record goes last, so that a removal that breaks off is done again.


def _row(document: Document, number: int) -> Row:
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
    }
    vector = None if document.vectors is None else document.vectors[number].tolist()
    return Row(str(uuid.uuid5(uuid.NAMESPACE_URL, f"{record.source}#{number}")), fields, vector)


def _checked(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    check_format(int(fields["format"]), "The knowledge base")
    return fields


def match_of(fields: Mapping[str, Any], score: float) -> Match:
    chunk = Chunk(_checked(fields)["text"], fields.get("place") or "", fields.get("heading") or "")
    return Match(fields["source"], int(fields["number"]), chunk, score)
