"""Chunks in a SQLite file, searched from a copy of their vectors and terms in memory."""

import contextlib
import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from requisite_hub.knowledge.chunker import Chunk
from requisite_hub.knowledge.embedder import KnowledgeError
from requisite_hub.knowledge.metadata import TagFilter, tags
from requisite_hub.knowledge.ranking import Floats, Keywords, best
from requisite_hub.knowledge.stores.store import Document, Match, Record, Store
from requisite_hub.knowledge.words import term_ids
from requisite_hub.store.errors import StoreError
from requisite_hub.store.sqlite import open_file

_APPLICATION = 0x52484B42
# Terms and vectors have a row for each document, so that loading them reads no text and few rows.
_FORMAT_1 = (
    """CREATE TABLE documents (
        id INTEGER PRIMARY KEY AUTOINCREMENT, source TEXT NOT NULL UNIQUE, fingerprint TEXT NOT NULL,
        embedder TEXT NOT NULL, size INTEGER NOT NULL)""",
    """CREATE TABLE chunks (
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE, number INTEGER NOT NULL,
        text TEXT NOT NULL, place TEXT NOT NULL, heading TEXT NOT NULL, PRIMARY KEY (document, number))""",
    """CREATE TABLE terms (
        document INTEGER PRIMARY KEY REFERENCES documents ON DELETE CASCADE,
        lengths BLOB NOT NULL, ids BLOB NOT NULL)""",
    "CREATE TABLE vectors (document INTEGER PRIMARY KEY REFERENCES documents ON DELETE CASCADE, rows BLOB NOT NULL)",
)
_FORMAT_2 = (
    "ALTER TABLE documents ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}'",
    """CREATE TABLE tags (
        document INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE, tag TEXT NOT NULL,
        PRIMARY KEY (document, tag)) WITHOUT ROWID""",
    "CREATE INDEX by_tag ON tags (tag)",
)
_RECORD = "source, fingerprint, embedder, metadata"


class _Snapshot:
    """The searchable side of one state of the file. Each part loads when a search first needs it."""

    def __init__(self, database: sqlite3.Connection, version: int) -> None:
        self._database, self.version = database, version
        self._documents = database.execute("SELECT id, size, embedder FROM documents ORDER BY id").fetchall()
        self.embedders = {embedder for _, _, embedder in self._documents}
        self._keywords: tuple[Keywords, np.ndarray] | None = None
        self._vectors: dict[str, tuple[Floats, np.ndarray]] = {}

    def _keys(self, embedder: str | None = None) -> np.ndarray:
        """The document and number of each chunk."""
        chosen = [row[:2] for row in self._documents if embedder in (None, row[2])]
        ids, sizes = np.array(chosen, np.int64).reshape(-1, 2).T
        numbers = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        return np.column_stack((np.repeat(ids, sizes), numbers))

    def keywords(self) -> tuple[Keywords, np.ndarray]:
        if self._keywords is None:
            lengths, ids = bytearray(), bytearray()
            for row in self._database.execute("SELECT lengths, ids FROM terms ORDER BY document"):
                lengths += row[0]
                ids += row[1]
            self._keywords = Keywords(ids, np.frombuffer(lengths, "<u4")), self._keys()
        return self._keywords

    def vectors(self, embedder: str, width: int) -> tuple[Floats, np.ndarray]:
        if embedder not in self._vectors:
            keys = self._keys(embedder)
            matrix, filled = np.empty(len(keys) * width, np.float32), 0
            query = "SELECT size, rows FROM documents JOIN vectors ON id = document WHERE embedder = ? ORDER BY id"
            for size, rows in self._database.execute(query, [embedder]):
                if len(rows) != size * width * 4:
                    raise KnowledgeError(f"{embedder} now gives vectors of another size. Run index with --rebuild.")
                matrix[filled : (filled := filled + size * width)] = np.frombuffer(rows, "<f4")
            self._vectors[embedder] = matrix.reshape(-1, width), keys
        return self._vectors[embedder]


class SQLiteStore(Store):
    """Keeps a knowledge base in one SQLite file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._snapshot: _Snapshot | None = None

    def _open(self) -> sqlite3.Connection:
        try:
            database = open_file(self._file(), [_FORMAT_1, _FORMAT_2], application_id=_APPLICATION, seconds=60)
        except StoreError as error:
            damaged = type(error.__cause__) is sqlite3.DatabaseError
            raise KnowledgeError(f"{error}{' Move it away and index again.' * damaged}") from error
        database.execute("PRAGMA synchronous = NORMAL")
        return database

    def _file(self) -> Path | None:
        return self.path

    @contextlib.contextmanager
    def _transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock:
            database = self._connection = self._connection or self._open()
            database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            if writes:
                self._snapshot = None
            with database:
                yield database

    def _current(self, database: sqlite3.Connection) -> _Snapshot:
        (version,) = database.execute("PRAGMA data_version").fetchone()  # It moves when another process writes.
        if self._snapshot is None or self._snapshot.version != version:
            self._snapshot = _Snapshot(database, version)
        return self._snapshot

    def records(self) -> list[Record]:
        with self._transaction() as database:
            return [_record(*row) for row in database.execute(f"SELECT {_RECORD} FROM documents")]

    def record(self, source: str) -> Record | None:
        with self._transaction() as database:
            row = database.execute(f"SELECT {_RECORD} FROM documents WHERE source = ?", [source]).fetchone()
        return _record(*row) if row else None

    def chunks(self, source: str) -> list[Chunk]:
        query = (
            "SELECT text, place, heading FROM chunks JOIN documents ON id = document WHERE source = ? ORDER BY number"
        )
        with self._transaction() as database:
            return [Chunk(*row) for row in database.execute(query, [source])]

    def write(self, documents: Sequence[Document]) -> None:
        all_terms = [[term_ids(document.searched(chunk)) for chunk in document.chunks] for document in documents]
        with self._transaction(writes=True) as database:
            for document, terms in zip(documents, all_terms, strict=True):
                record = document.record
                database.execute("DELETE FROM documents WHERE source = ?", [record.source])
                facts = record.source, record.fingerprint, record.embedder, len(terms), json.dumps(record.metadata)
                key = database.execute("INSERT INTO documents VALUES (NULL, ?, ?, ?, ?, ?)", facts).lastrowid
                database.executemany("INSERT INTO tags VALUES (?, ?)", ((key, t) for t in set(tags(record.metadata))))
                rows = ((key, n, chunk.text, chunk.place, chunk.heading) for n, chunk in enumerate(document.chunks))
                database.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", rows)
                lengths = np.array([len(ids) // 8 for ids in terms], "<u4").tobytes()
                database.execute("INSERT INTO terms VALUES (?, ?, ?)", (key, lengths, b"".join(terms)))
                if document.vectors is not None:
                    database.execute("INSERT INTO vectors VALUES (?, ?)", (key, document.vectors.astype("<f4").data))

    def remove(self, sources: Sequence[str]) -> None:
        with self._transaction(writes=True) as database:
            database.executemany("DELETE FROM documents WHERE source = ?", zip(sources))

    def by_words(self, query: str, limit: int, where: TagFilter = ()) -> list[Match]:
        with self._transaction() as database:
            keywords, keys = self._current(database).keywords()
            scores = keywords.scores(term_ids(query))
            return _best(database, keys, scores, limit, where, above=0)

    def by_vector(self, vector: Floats, embedder: str, limit: int, where: TagFilter = ()) -> list[Match]:
        with self._transaction() as database:
            matrix, keys = self._current(database).vectors(embedder, len(vector))
            scores = matrix @ vector
            return _best(database, keys, scores, limit, where, above=-np.inf)

    def lacks(self, embedder: str) -> bool:
        with self._transaction() as database:
            return bool(self._current(database).embedders - {embedder})

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = self._snapshot = None


def _matches(database: sqlite3.Connection, keys: np.ndarray, scores: Floats, positions: list[int]) -> list[Match]:
    if not positions:
        return []
    # One statement for all: each call into SQLite gives up Python's lock, and has to win it back.
    wanted = np.column_stack((keys[positions], positions)).tolist()
    rows = database.execute(
        f"SELECT column3, number, text, place, heading, {_RECORD}"
        f" FROM (VALUES {','.join(f'({document},{number},{at})' for document, number, at in wanted)})"
        " CROSS JOIN chunks ON document = column1 AND number = column2 CROSS JOIN documents ON id = document"
    )
    return [Match(row[5], row[1], Chunk(*row[2:5]), float(scores[row[0]]), _record(*row[5:])) for row in rows]


def _record(source: str, fingerprint: str, embedder: str, metadata: str) -> Record:
    return Record(source, fingerprint, embedder, {} if metadata == "{}" else json.loads(metadata))


def _best(
    database: sqlite3.Connection, keys: np.ndarray, scores: Floats, limit: int, where: TagFilter, above: float
) -> list[Match]:
    for group in where:
        query = f"SELECT document FROM tags WHERE tag IN ({','.join('?' * len(group))})"
        passing = [document for (document,) in database.execute(query, group)]
        scores[~np.isin(keys[:, 0], passing)] = -np.inf
    return _matches(database, keys, scores, best(scores, limit, above))


class MemoryStore(SQLiteStore):
    """Lasts as long as this object."""

    def __init__(self) -> None:
        super().__init__("memory")

    def _file(self) -> None:
        return None

    def close(self) -> None:
        """Closing would lose what it holds."""
