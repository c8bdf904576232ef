"""Chunks in Postgres, with the pgvector extension."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from requisite_hub._runtime.codec import encode
from requisite_hub.knowledge.chunker import Chunk
from requisite_hub.knowledge.embedder import KnowledgeError
from requisite_hub.knowledge.metadata import TagFilter, tags
from requisite_hub.knowledge.ranking import K1, B, Floats
from requisite_hub.knowledge.stores.store import Document, Match, Record, Store
from requisite_hub.knowledge.words import term_ids
from requisite_hub.store.errors import StoreError
from requisite_hub.tools.builtins import PostgresTables

if TYPE_CHECKING:
    from psycopg import Connection

# Format 1 may be there already, from before migrations were counted.
_FORMAT_1 = (
    "CREATE EXTENSION IF NOT EXISTS vector",
    "CREATE TABLE IF NOT EXISTS hub_knowledge_format AS SELECT 1 AS version",
    """CREATE TABLE IF NOT EXISTS hub_knowledge_documents (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, base text NOT NULL, source text NOT NULL,
        fingerprint text NOT NULL, embedder text NOT NULL, size int NOT NULL, length bigint NOT NULL,
        UNIQUE (base, source))""",
    """CREATE TABLE IF NOT EXISTS hub_knowledge_chunks (
        document bigint REFERENCES hub_knowledge_documents ON DELETE CASCADE, number int, text text NOT NULL,
        place text NOT NULL, heading text NOT NULL, terms bigint[] NOT NULL, embedding vector,
        PRIMARY KEY (document, number))""",
    "CREATE INDEX IF NOT EXISTS hub_knowledge_chunks_terms_idx ON hub_knowledge_chunks USING gin (terms)",
)
_FORMAT_2 = (
    "ALTER TABLE hub_knowledge_documents ADD metadata text NOT NULL DEFAULT '{}'",
    "ALTER TABLE hub_knowledge_documents ADD tags text[] NOT NULL DEFAULT '{}'",
    "CREATE INDEX ON hub_knowledge_documents USING gin (tags)",
    # A version that knows no filters must not go on serving every tenant's documents.
    "UPDATE hub_knowledge_format SET version = 2",
)
_SECONDS = 120
_RECORD = "source, fingerprint, embedder, metadata"
_JOINED = "hub_knowledge_chunks JOIN hub_knowledge_documents ON id = document"
# BM25, as `Keywords` has it. Postgres' own ranking does not know that a rare word says more.
_BY_WORDS = f"""
WITH whole AS (
    SELECT sum(size)::float AS chunks, greatest(sum(length), 1)::float / sum(size) AS average
    FROM hub_knowledge_documents WHERE base = %(base)s
), uses AS (
    SELECT document, number, cardinality(terms) AS words, PASSING AS passes,
        cardinality(array_positions(terms, term)) AS times,
        count(*) OVER (PARTITION BY term) AS spread
    FROM unnest(%(terms)s::bigint[]) term, {_JOINED} WHERE base = %(base)s AND terms @> ARRAY[term]
), best AS (
    SELECT document, number, sum(ln(1 + (chunks - spread + 0.5) / (spread + 0.5))
        * times / (times + {K1} * (1 - {B} + {B} * words / average))) AS score
    FROM uses, whole WHERE passes GROUP BY document, number ORDER BY score DESC, document, number LIMIT %(limit)s
)
SELECT number, text, place, heading, score, {_RECORD}
FROM {_JOINED} JOIN best USING (document, number) ORDER BY score DESC
"""
_BY_VECTOR = f"""
SELECT number, text, place, heading, -(embedding <#> %(vector)s::vector) AS score, {_RECORD}
FROM {_JOINED} WHERE base = %(base)s AND embedder = %(embedder)s AND PASSING ORDER BY score DESC LIMIT %(limit)s
"""


class PgVectorStore(Store):
    """Keeps a knowledge base in Postgres. Stores with the same database and `name` are one."""

    def __init__(self, url: str, name: str = "knowledge_base") -> None:
        self._tables = PostgresTables(url, "knowledge", [_FORMAT_1, _FORMAT_2])
        self._name = name

    @contextlib.contextmanager
    def _transaction(self) -> Iterator["Connection[Any]"]:
        try:
            with self._tables.transaction(_SECONDS) as database:
                yield database
        except StoreError as error:
            # The extension is not installed, or this user may not create it or the tables.
            if getattr(getattr(error.__cause__, "orig", None), "sqlstate", "") in ("0A000", "58P01", "42501"):
                advice = (
                    "Install pgvector, run CREATE EXTENSION vector as a superuser, and let this user create tables."
                )
                raise KnowledgeError(f"{error} {advice}") from error
            raise

    def close(self) -> None:
        self._tables.close()

    def _rows(self, query: str, values: Any) -> list[Any]:
        with self._transaction() as database:
            return database.execute(query, values).fetchall()

    def records(self) -> list[Record]:
        query = f"SELECT {_RECORD} FROM hub_knowledge_documents WHERE base = %s"
        return [_record(*row) for row in self._rows(query, [self._name])]

    def record(self, source: str) -> Record | None:
        query = f"SELECT {_RECORD} FROM hub_knowledge_documents WHERE base = %s AND source = %s"
        return next((_record(*row) for row in self._rows(query, [self._name, source])), None)

    def chunks(self, source: str) -> list[Chunk]:
        query = f"SELECT text, place, heading FROM {_JOINED} WHERE base = %s AND source = %s ORDER BY number"
        return [Chunk(*row) for row in self._rows(query, [self._name, source])]

    def write(self, documents: Sequence[Document]) -> None:
        with self._transaction() as database:
            self._delete(database, [document.record.source for document in documents])
            for document in documents:
                record, vectors = document.record, document.vectors
                terms = [_numbers(document.searched(chunk)) for chunk in document.chunks]
                facts = self._name, record.source, record.fingerprint, record.embedder
                [(key,)] = database.execute(
                    "INSERT INTO hub_knowledge_documents VALUES (DEFAULT, %s, %s, %s, %s, %s, %s, %s, %s) RETURNING id",
                    (*facts, len(terms), sum(map(len, terms)), json.dumps(record.metadata), tags(record.metadata)),
                )
                with database.cursor().copy("COPY hub_knowledge_chunks FROM STDIN") as copy:
                    for number, chunk in enumerate(document.chunks):
                        vector = None if vectors is None else _literal(vectors[number])
                        copy.write_row((key, number, chunk.text, chunk.place, chunk.heading, terms[number], vector))

    def _delete(self, database: "Connection[Any]", sources: Sequence[str]) -> None:
        database.execute("SELECT pg_advisory_xact_lock(hashtext('hub_knowledge'), hashtext(%s))", [self._name])
        query = "DELETE FROM hub_knowledge_documents WHERE base = %s AND source = ANY(%s)"
        database.execute(query, [self._name, list(sources)])

    def remove(self, sources: Sequence[str]) -> None:
        with self._transaction() as database:
            self._delete(database, sources)

    def by_words(self, query: str, limit: int, where: TagFilter = ()) -> list[Match]:
        return self._search(_BY_WORDS, where, terms=list(set(_numbers(query))), limit=limit)

    def by_vector(self, vector: Floats, embedder: str, limit: int, where: TagFilter = ()) -> list[Match]:
        return self._search(_BY_VECTOR, where, vector=_literal(vector), embedder=embedder, limit=limit)

    def _search(self, query: str, where: TagFilter, **values: object) -> list[Match]:
        groups = {f"group{number}": list(group) for number, group in enumerate(where)}
        passing = " AND ".join(f"tags && %({name})s::text[]" for name in groups) or "true"
        rows = self._rows(query.replace("PASSING", passing), {"base": self._name, **groups, **values})
        return [Match(row[5], row[0], Chunk(*row[1:4]), row[4], _record(*row[5:])) for row in rows]

    def lacks(self, embedder: str) -> bool:
        query = "SELECT 1 FROM hub_knowledge_documents WHERE base = %s AND embedder <> %s LIMIT 1"
        return bool(self._rows(query, [self._name, embedder]))


def _numbers(text: str) -> list[int]:
    return list(np.frombuffer(term_ids(text), "<u8").tolist())


def _literal(vector: Floats) -> str:
    return encode(vector.tolist()).decode()


def _record(source: str, fingerprint: str, embedder: str, metadata: str) -> Record:
    return Record(source, fingerprint, embedder, json.loads(metadata))
