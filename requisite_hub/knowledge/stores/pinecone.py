"""Chunks in one namespace of a Pinecone index."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ConfigError, needing_extra
from requisite_hub.knowledge.ranking import Floats, Keywords, best
from requisite_hub.knowledge.stores.service import UNFINISHED, Row, ServiceStore, match_of
from requisite_hub.knowledge.stores.store import Match
from requisite_hub.knowledge.words import term_ids, terms

_TERMS_ASKED = 6
_TERMS_KEPT = 1000
"""A record's metadata may take 40 KB."""
_PAGE = 100


class PineconeStore(ServiceStore):
    batch = 20  # A request may take 2 MB, and a row of 3,072 numbers takes 70 KB.

    def __init__(self, url: str, api_key: str, name: str = "knowledge_base") -> None:
        """`url` is the host of a dense cosine index with the embedder's dimension. `name` is the namespace."""
        self._url, self._api_key, self._name = url, api_key, name

    @cached_property
    def _index(self) -> Any:
        with needing_extra("Pinecone", "pinecone"):
            from pinecone import Pinecone
        return Pinecone(api_key=self._api_key).Index(host=self._url)

    def _put(self, rows: Sequence[Row]) -> None:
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

    def _delete(self, source: str, from_number: int) -> None:
        # By id, since Pinecone allows only a few deletes by filter a second.
        ids = list(dict(self._all({"source": {"$eq": source}, "number": {"$gte": from_number}})))
        for start in range(0, len(ids), 1000):
            self._index.delete(ids=ids[start : start + 1000], namespace=self._name)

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

    def by_words(self, query: str, limit: int) -> list[Match]:
        """A dense index filters by words but does not rank by them, so a sample for each term is ranked here."""
        asked = sorted(dict.fromkeys(terms(query)), key=len, reverse=True)[:_TERMS_ASKED]
        with ThreadPoolExecutor(_TERMS_ASKED) as threads:
            pages = list(threads.map(lambda term: self._page({"terms": {"$in": [term]}}, min(limit, _PAGE)), asked))
        found = list({key: vector.metadata for page in pages for key, vector in page.vectors.items()}.values())
        texts = [term_ids(f"{fields['source']} {fields['heading']} {fields['text']}") for fields in found]
        scores = Keywords.of(texts).scores(term_ids(query))
        return [match_of(found[position], float(scores[position])) for position in best(scores, limit, above=0)]

    def by_vector(self, vector: Floats, embedder: str, limit: int) -> list[Match]:
        wanted = {"embedder": {"$eq": embedder}}
        answer = self._index.query(
            vector=vector.tolist(), top_k=limit, namespace=self._name, filter=wanted, include_metadata=True
        )
        return [match_of(match.metadata, match.score) for match in answer.matches]

    def lacks(self, embedder: str) -> bool:
        return bool(self._page({"embedder": {"$nin": [embedder, UNFINISHED]}}, 1).vectors)

    def close(self) -> None:
        if index := self.__dict__.pop("_index", None):
            index.close()
