"""Chunks in a Weaviate collection."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from requisite_hub.errors import needing_extra
from requisite_hub.knowledge.embedder import KnowledgeError
from requisite_hub.knowledge.metadata import TagFilter
from requisite_hub.knowledge.ranking import Floats
from requisite_hub.knowledge.stores.service import ChunkRow, ServiceStore, match_of
from requisite_hub.knowledge.stores.store import UNFINISHED, Match
from requisite_hub.knowledge.words import terms

_PAGE = 1000
_AT_ONCE = 5000
_WHOLE_VALUES = ("source", "fingerprint", "embedder")
_OF_RECORDS = [*_WHOLE_VALUES, "format", "number", "metadata"]
_SHOWN = [*_OF_RECORDS, "text", "place", "heading"]


def _where(key: str) -> Any:
    from weaviate.classes.query import Filter

    return Filter.by_property(key)


def _within(where: TagFilter, wanted: Any = None) -> Any:
    for group in where:
        tagged = _where("tags").contains_any(list(group))
        wanted = tagged if wanted is None else wanted & tagged
    return wanted


class WeaviateStore(ServiceStore):
    """Keeps a knowledge base in a Weaviate collection."""

    batch = 100

    def __init__(self, url: str, api_key: str | None = None, name: str = "knowledge_base", grpc_port: int = 50051):
        """The collection is `Hub_<name>`. Weaviate Cloud needs no `grpc_port`."""
        self._url, self._api_key, self._grpc_port = url, api_key, grpc_port
        self._name = f"Hub_{name.replace('-', '__')}"
        self._lock = threading.Lock()
        self._client: Any = None

    def _connect(self) -> Any:
        with needing_extra("Weaviate", "weaviate"):
            import weaviate
        key = weaviate.auth.Auth.api_key(self._api_key) if self._api_key else None
        # Its checks on connecting include a request to a package registry.
        if (urlsplit(self._url).hostname or "").endswith((".weaviate.cloud", ".weaviate.network")) and key:
            return weaviate.connect_to_weaviate_cloud(self._url, key, skip_init_checks=True)
        address = weaviate.connect.ConnectionParams.from_url(self._url, self._grpc_port)
        client = weaviate.WeaviateClient(address, auth_client_secret=key, skip_init_checks=True)
        client.connect()
        return client

    def _definition(self) -> dict[str, Any]:
        properties: list[dict[str, Any]] = [
            *({"name": name, "dataType": ["text"], "tokenization": "field"} for name in _WHOLE_VALUES),
            *({"name": name, "dataType": ["int"]} for name in ("format", "number")),
            *({"name": name, "dataType": ["text"], "indexSearchable": False} for name in ("text", "place", "heading")),
            {"name": "terms", "dataType": ["text"], "tokenization": "whitespace"},
        ]
        stop_words = {"stopwords": {"preset": "none"}}  # Terms are already without them.
        return {"class": self._name, "vectorizer": "none", "properties": properties, "invertedIndexConfig": stop_words}

    def _prepare(self, client: Any) -> None:
        """Create the collection in format 1 if it is not there, and add what format 2 has."""
        from weaviate.classes.config import DataType, Property, Tokenization

        if not client.collections.exists(self._name):
            client.collections.create_from_dict(self._definition())
        config = client.collections.use(self._name).config
        present = {each.name for each in config.get(simple=True).properties}
        for added in (
            Property(name="metadata", data_type=DataType.TEXT, index_searchable=False, index_filterable=False),
            Property(name="tags", data_type=DataType.TEXT_ARRAY, tokenization=Tokenization.FIELD),
        ):
            if added.name not in present:
                config.add_property(added)

    @property
    def _collection(self) -> Any:
        with self._lock:
            if self._client is None:
                client = self._connect()
                try:
                    self._prepare(client)
                except BaseException:
                    client.close()
                    raise
                self._client = client
            return self._client.collections.use(self._name)

    def _put(self, rows: Sequence[ChunkRow]) -> None:
        collection = self._collection
        from weaviate.classes.data import DataObject

        objects = [
            DataObject(row.fields | {"terms": " ".join(row.fields["terms"])}, row.id, row.vector) for row in rows
        ]
        for error in collection.data.insert_many(objects).errors.values():
            raise KnowledgeError(f"Weaviate refused a chunk: {error.message}")

    def _delete(self, kept: Mapping[str, int]) -> None:
        delete = self._collection.data.delete_many
        for source, number in kept.items():
            wanted = _where("source").equal(source) & _where("number").greater_or_equal(number)
            while (outcome := delete(wanted)).matches:  # One request deletes a limited number.
                if outcome.failed:
                    raise KnowledgeError(f"Weaviate could not delete {outcome.failed} chunks of {source}.")

    def _fields(self, key: str, value: str | int) -> list[Mapping[str, Any]]:
        """Weaviate sorts text without regard to case and compares it by bytes, so pages never go by `source`."""
        fetch = self._collection.query.fetch_objects
        from weaviate.classes.query import Sort

        wanted = _where(key).equal(value)
        rows: list[Mapping[str, Any]] = []
        if key == "source":
            rest = wanted
            order = Sort.by_property("number")
            while page := fetch(filters=rest, sort=order, limit=_PAGE, return_properties=_SHOWN).objects:
                rows += [row.properties for row in page]
                rest = wanted & _where("number").greater_than(rows[-1]["number"])
            return rows
        page = fetch(filters=wanted, limit=_AT_ONCE, return_properties=_OF_RECORDS).objects
        if len(page) < _AT_ONCE:
            return [row.properties for row in page]
        # Offsets end at 10,000 results, and the cursor, which has no end, takes no filter.
        every = self._collection.iterator(return_properties=_OF_RECORDS, cache_size=_PAGE)
        return [row.properties for row in every if row.properties[key] == value]

    def by_words(self, query: str, limit: int, where: TagFilter = ()) -> list[Match]:
        if not (asked := " ".join(dict.fromkeys(terms(query)))):
            return []
        answer = self._collection.query.bm25(
            asked,
            query_properties=["terms"],
            filters=_within(where),
            limit=limit,
            return_metadata=["score"],
            return_properties=_SHOWN,
        )
        return [match_of(row.properties, row.metadata.score) for row in answer.objects if row.metadata.score > 0]

    def by_vector(self, vector: Floats, embedder: str, limit: int, where: TagFilter = ()) -> list[Match]:
        answer = self._collection.query.near_vector(
            vector.tolist(),
            filters=_within(where, _where("embedder").equal(embedder)),
            limit=limit,
            return_metadata=["distance"],
            return_properties=_SHOWN,
        )
        return [match_of(row.properties, 1 - row.metadata.distance) for row in answer.objects]

    def lacks(self, embedder: str) -> bool:
        fetch = self._collection.query.fetch_objects
        others = _where("embedder").not_equal(embedder) & _where("embedder").not_equal(UNFINISHED)
        return bool(fetch(filters=others, limit=1, return_properties=["embedder"]).objects)

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client:
            client.close()
