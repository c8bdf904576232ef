"""Chunks in one namespace of a Pinecone index."""

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ConfigError, needing_extra
from requisite_hub.knowledge.metadata import TagFilter
from requisite_hub.knowledge.ranking import Floats, Keywords, best
from requisite_hub.knowledge.stores.service import ChunkRow, ServiceStore, match_of
from requisite_hub.knowledge.stores.store import UNFINISHED, Match
from requisite_hub.knowledge.words import term_ids, terms

_TERMS_ASKED = 6
_TERMS_KEPT = 1000
"""A record's metadata may take 40 KB."""
_PAGE = 100
_BETWEEN_DELETES = 0.2
"""Seconds. A namespace takes five deletes by filter a second."""


class PineconeStore(ServiceStore):
    """Keeps a knowledge base in one namespace of a Pinecone index."""

    batch = 20  # A request may take 2 MB, and a row of 3,072 numbers takes 70 KB.

    def __init__(self, url: str, api_key: str, name: str = "knowledge_base") -> None:
        """`url` is the host of a dense cosine index with the embedder's dimension. `name` is the namespace."""
        self._url = url
        self._api_key = api_key
        self._name = name
        self._deleting = threading.Lock()
        self._last_delete = 0.0

    @cached_property
    def _index(self) -> Any:
        with needing_extra("Pinecone", "pinecone"):
            from pinecone import Pinecone
        return Pinecone(api_key=self._api_key).Index(host=self._url)

    def _put(self, rows: Sequence[ChunkRow]) -> None:
        if any(row.vector is None for row in rows):
            raise ConfigError("Pinecone stores nothing without a vector. Set embeddings, or use another store.")
        vectors = [
            {
                "id": row.id,
                "values": row.vector,
                "metadata": row.fields | {"terms": list(dict.fromkeys(row.fields["terms"]))[:_TERMS_KEPT]},
            }
            for row in rows
        ]
        self._index.upsert(vectors=vectors, namespace=self._name)

    def _delete(self, kept: Mapping[str, int]) -> None:
        """By filter, which takes its turn among the writes. A read for the ids would miss what was just written."""
        index = self._index
        from pinecone.errors import NotFoundError

        each = [{"source": {"$eq": source}, "number": {"$gte": number}} for source, number in kept.items()]
        for start in range(0, len(each), _PAGE):
            some = each[start : start + _PAGE]
            # A namespace is not there until it has been written to.
            with self._deleting, contextlib.suppress(NotFoundError):
                time.sleep(max(0, self._last_delete + _BETWEEN_DELETES - time.monotonic()))
                index.delete(filter={"$or": some} if some[1:] else some[0], namespace=self._name)
                self._last_delete = time.monotonic()

    def _page(self, wanted: Json, limit: int, token: str | None = None) -> Any:
        return self._index.fetch_by_metadata(filter=wanted, namespace=self._name, limit=limit, pagination_token=token)

    def _all(self, wanted: Json) -> Iterator[tuple[str, Mapping[str, Any]]]:
        token = None
        while True:
            page = self._page(wanted, _PAGE, token)
            yield from ((key, vector.metadata) for key, vector in page.vectors.items())
            if not (token := page.pagination and page.pagination.next):
                return

    def _fields(self, key: str, value: str | int) -> list[Mapping[str, Any]]:
        return [fields for _, fields in self._all({key: {"$eq": value}})]

    def by_words(self, query: str, limit: int, where: TagFilter = ()) -> list[Match]:
        """A dense index filters by words but does not rank by them, so a sample for each term is ranked here."""
        asked = sorted(dict.fromkeys(terms(query)), key=len, reverse=True)[:_TERMS_ASKED]
        filters = [_within(where, {"terms": {"$in": [term]}}) for term in asked]
        with ThreadPoolExecutor(_TERMS_ASKED) as threads:
            pages = list(threads.map(lambda wanted: self._page(wanted, min(limit, _PAGE)), filters))
        found = list({key: vector.metadata for page in pages for key, vector in page.vectors.items()}.values())
        texts = [term_ids(f"{fields['source']} {fields['heading']} {fields['text']}") for fields in found]
        scores = Keywords.of(texts).scores(term_ids(query))
        return [match_of(found[position], float(scores[position])) for position in best(scores, limit, above=0)]

    def by_vector(self, vector: Floats, embedder: str, limit: int, where: TagFilter = ()) -> list[Match]:
        wanted = _within(where, {"embedder": {"$eq": embedder}})
        answer = self._index.query(
            vector=vector.tolist(), top_k=limit, namespace=self._name, filter=wanted, include_metadata=True
        )
        return [match_of(match.metadata, match.score) for match in answer.matches]

    def lacks(self, embedder: str) -> bool:
        return bool(self._page({"embedder": {"$nin": [embedder, UNFINISHED]}}, 1).vectors)

    def close(self) -> None:
        if index := self.__dict__.pop("_index", None):
            index.close()


def _within(where: TagFilter, wanted: Json) -> Json:
    return {"$and": [wanted, *({"tags": {"$in": list(group)}} for group in where)]} if where else wanted
