"""Chunks in Postgres, with the pgvector extension."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from requisite_hub._runtime.codec import encode
from requisite_hub.knowledge.chunker import Chunk
from requisite_hub.knowledge.embedder import KnowledgeError
from requisite_hub.knowledge.ranking import K1, B, Floats
from requisite_hub.knowledge.stores.store import FORMAT, Document, Match, Record, Store, check_format
from requisite_hub.knowledge.words import term_ids

if TYPE_CHECKING:
    from psycopg import Connection

_SCHEMA = f"""
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TABLE hub_knowledge_format AS SELECT {FORMAT} AS version;
CREATE TABLE hub_knowledge_documents (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, base text NOT NULL, source text NOT NULL,
    fingerprint text NOT NULL, embedder text NOT NULL, size int NOT NULL, length bigint NOT NULL,
    UNIQUE (base, source));
CREATE TABLE hub_knowledge_chunks (
    document bigint REFERENCES hub_knowledge_documents ON DELETE CASCADE, number int, text text NOT NULL,
    place text NOT NULL, heading text NOT NULL, terms bigint[] NOT NULL, embedding vector,
    PRIMARY KEY (document, number));
CREATE INDEX ON hub_knowledge_chunks USING gin (terms);
"""
_JOINED = "hub_knowledge_chunks JOIN hub_knowledge_documents ON id = document"
# BM25, as `Keywords` has it. Postgres' own ranking does not know that a rare word says more.
_BY_WORDS = f"""
WITH whole AS (
    SELECT sum(size)::float AS chunks, greatest(sum(length), 1)::float / sum(size) AS average
    FROM hub_knowledge_documents WHERE base = %(base)s
), uses AS (
    SELECT document, number, cardinality(terms) AS words, cardinality(array_positions(terms, term)) AS times,
        count(*) OVER (PARTITION BY term) AS spread
    FROM unnest(%(terms)s::bigint[]) term, {_JOINED} WHERE base = %(base)s AND terms @> ARRAY[term]
), best AS (
    SELECT document, number, sum(ln(1 + (chunks - spread + 0.5) / (spread + 0.5))
        * times / (times + {K1} * (1 - {B} + {B} * words / average))) AS score
    FROM uses, whole GROUP BY document, number ORDER BY score DESC, document, number LIMIT %(limit)s
)
SELECT source, number, text, place, heading, score FROM {_JOINED} JOIN best USING (document, number) ORDER BY score DESC
"""
_BY_VECTOR = f"""
SELECT source, number, text, place, heading, -(embedding <#> %s::vector) AS score
FROM {_JOINED} WHERE base = %s AND embedder = %s ORDER BY score DESC LIMIT %s
"""


class PgVectorStore(Store):
    def __init__(self, url: str, name: str = "knowledge_base") -> None:
        """Stores with the same database and `name` are one."""
        self._url, self._name, self._prepared = url.replace("+psycopg://", "://", 1), name, False

    @contextlib.contextmanager
    def _transaction(self) -> Iterator["Connection[Any]"]:
        import psycopg

        with psycopg.connect(self._url, connect_timeout=10) as database:
            if not self._prepared:
                self._prepare(database)
            yield database

    def _prepare(self, database: "Connection[Any]") -> None:
        from psycopg import errors

        database.execute("SELECT pg_advisory_xact_lock(hashtext('hub_knowledge'))")
        if not database.execute("SELECT to_regclass('hub_knowledge_format')").fetchall()[0][0]:
            try:
                database.execute(_SCHEMA)
            except (errors.FeatureNotSupported, errors.UndefinedFile, errors.InsufficientPrivilege) as error:
                advice = (
                    "Install pgvector, run CREATE EXTENSION vector as a superuser, and let this user create tables."
                )
                raise KnowledgeError(f"Postgres said: {error.diag.message_primary}. {advice}") from error
        check_format(database.execute("SELECT version FROM hub_knowledge_format").fetchall()[0][0], "The database")
        database.commit()
        self._prepared = True

    def _rows(self, query: str, values: Any) -> list[Any]:
        with self._transaction() as database:
            return database.execute(query, values).fetchall()

    def records(self) -> list[Record]:
        query = "SELECT source, fingerprint, embedder FROM hub_knowledge_documents WHERE base = %s"
        return [Record(*row) for row in self._rows(query, [self._name])]

    def chunks(self, source: str) -> list[Chunk]:
        query = f"SELECT text, place, heading FROM {_JOINED} WHERE base = %s AND source = %s ORDER BY number"
        return [Chunk(*row) for row in self._rows(query, [self._name, source])]

    def write(self, documents: Sequence[Document]) -> None:
        with self._transaction() as database:
            self._delete(database, [document.record.source for document in documents])
            for document in documents:
                record, vectors = document.record, document.vectors
                terms = [_numbers(document.searched(chunk)) for chunk in document.chunks]
                [(key,)] = database.execute(
                    "INSERT INTO hub_knowledge_documents VALUES (DEFAULT, %s, %s, %s, %s, %s, %s) RETURNING id",
                    (self._name, record.source, record.fingerprint, record.embedder, len(terms), sum(map(len, terms))),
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

    def by_words(self, query: str, limit: int) -> list[Match]:
        return _matches(
            self._rows(_BY_WORDS, {"base": self._name, "terms": list(set(_numbers(query))), "limit": limit})
        )

    def by_vector(self, vector: Floats, embedder: str, limit: int) -> list[Match]:
        return _matches(self._rows(_BY_VECTOR, [_literal(vector), self._name, embedder, limit]))

    def lacks(self, embedder: str) -> bool:
        query = "SELECT 1 FROM hub_knowledge_documents WHERE base = %s AND embedder <> %s LIMIT 1"
        return bool(self._rows(query, [self._name, embedder]))


def _numbers(text: str) -> list[int]:
    return list(np.frombuffer(term_ids(text), "<u8").tolist())


def _literal(vector: Floats) -> str:
    return encode(vector.tolist()).decode()


def _matches(rows: list[Any]) -> list[Match]:
    return [Match(source, number, Chunk(*chunk), score) for source, number, *chunk, score in rows]
