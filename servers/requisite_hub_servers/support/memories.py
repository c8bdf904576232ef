"""Where memories are kept: one SQLite file for a server, with each caller's rows apart."""

import contextlib
import re
import secrets
import sqlite3
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from requisite_hub import BuiltinSetup, HubError, ToolError

MOST_MEMORIES = 50_000
_SCHEMA = (
    """CREATE TABLE hub_memories (
        number INTEGER PRIMARY KEY, caller TEXT NOT NULL, id TEXT NOT NULL, topic TEXT NOT NULL, text TEXT NOT NULL,
        saved TEXT NOT NULL, merged_into TEXT, UNIQUE (caller, id))""",
    "CREATE INDEX by_age ON hub_memories (caller, merged_into, number)",
    "CREATE INDEX by_text ON hub_memories (caller, substr(text, 1, 60))",
    "CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='porter unicode61 remove_diacritics 2')",
)
# Scripts that put no spaces between words: kana, Chinese, Korean and Thai.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
_FIELDS = "id, topic, text, saved"
StoredRow = tuple[str, str, str, str, str | None]
"""Those fields, and the id of the memory that it was merged into."""


@dataclass
class Original:
    id: str
    topic: str
    text: str
    saved: str


@dataclass
class Memory(Original):
    originals: list[Original] = field(default_factory=list)


class Memories:
    """One caller's memories, within one transaction."""

    _SAME_UNMERGED = "+merged_into IS NULL"
    """The plus keeps SQLite on the index of texts."""

    def __init__(self, run: Callable[[str, Sequence[Any]], Any], caller: str) -> None:
        self._run, self._caller = run, caller

    def count(self) -> int:
        query = "SELECT count(*) FROM hub_memories WHERE caller = ? AND merged_into IS NULL"
        return int(self._run(query, (self._caller,)).fetchone()[0])

    def newest(self, limit: int = MOST_MEMORIES) -> list[Memory]:
        return self._select("merged_into IS NULL ORDER BY number DESC LIMIT ?", limit)

    def get(self, id: str) -> Memory:
        if not (found := self._select("id = ?", id)):
            raise ToolError(f"There is no memory '{id}'. Search, or see the index, for its id.")
        waiting = [id]
        while waiting:
            merged = self._select("merged_into = ? ORDER BY number", waiting.pop())
            found[0].originals += [Original(one.id, one.topic, one.text, one.saved) for one in merged]
            waiting += [one.id for one in merged]
        return found[0]

    def remember(self, topic: str, text: str) -> Memory:
        same = f"substr(text, 1, 60) = substr(?, 1, 60) AND text = ? AND topic = ? AND {self._SAME_UNMERGED}"
        if known := self._select(same, text, text, topic):
            return known[0]
        if self.count() >= MOST_MEMORIES:
            raise ToolError(f"There are {MOST_MEMORIES} memories, which is the most. Forget some first.")
        return self._add(topic, text)

    def merge(self, ids: list[str], topic: str, text: str) -> Memory:
        merged = self._add(topic, text)
        for id in ids:
            change = "UPDATE hub_memories SET merged_into = ? WHERE caller = ? AND id = ? AND merged_into IS NULL"
            if not self._run(change, (merged.id, self._caller, self.get(id).id)).rowcount:
                raise ToolError(f"'{id}' is part of another memory already. Merge that one instead.")
        return self.get(merged.id)

    def forget(self, id: str) -> list[str]:
        memory = self.get(id)
        texts = {}
        for one in (memory, *memory.originals):
            change = "DELETE FROM hub_memories WHERE caller = ? AND id = ? RETURNING number"
            [(number,)] = self._run(change, (self._caller, one.id))
            texts[number] = f"{one.topic} {one.text}"
        self._unindex(texts)
        return [one.id for one in (memory, *memory.originals)]

    def forget_all(self) -> None:
        rows = self._run("DELETE FROM hub_memories WHERE caller = ? RETURNING number, topic, text", (self._caller,))
        self._unindex({number: f"{topic} {text}" for number, topic, text in rows.fetchall()})

    def rows(self) -> list[StoredRow]:
        """Give all that is stored, oldest first, for another store to `take`."""
        query = f"SELECT {_FIELDS}, merged_into FROM hub_memories WHERE caller = ? ORDER BY number"
        return list(self._run(query, (self._caller,)))

    def take(self, rows: list[StoredRow]) -> None:
        known = {row[0] for row in self.rows()}
        for row in rows:
            if row[0] not in known:
                self._insert(row)

    def search(self, query: str, limit: int) -> list[Memory]:
        """A match in an original finds the memory that it became part of."""
        if not terms(query):
            return []
        found: dict[str, None] = {}
        with contextlib.closing(self._matches(query)) as rows:
            for id, parent in rows:
                while parent:
                    above = "SELECT id, merged_into FROM hub_memories WHERE caller = ? AND id = ?"
                    id, parent = self._run(above, (self._caller, parent)).fetchone()
                found[id] = None
                if len(found) == limit:
                    break
        return [self.get(id) for id in found]

    def _add(self, topic: str, text: str) -> Memory:
        # The letter keeps an id from being read as a number on its way back.
        memory = Memory(f"m{secrets.token_hex(5)}", topic, text, datetime.now(UTC).isoformat(timespec="seconds"))
        self._insert((memory.id, topic, text, memory.saved, None))
        return memory

    def _insert(self, row: StoredRow) -> None:
        [(number,)] = self._run(
            f"INSERT INTO hub_memories (caller, {_FIELDS}, merged_into) VALUES (?, ?, ?, ?, ?, ?) RETURNING number",
            (self._caller, *row),
        )
        self._index(number, f"{row[1]} {row[2]}")

    def _index(self, number: int, text: str) -> None:
        self._run("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, spaced(text)))

    def _unindex(self, texts: dict[int, str]) -> None:
        for number, text in texts.items():
            self._run("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", (number, spaced(text)))
        # Until it is rewritten, the search index still holds the forgotten words.
        self._run("INSERT INTO words (words) VALUES ('optimize')", ())

    def _matches(self, query: str) -> Any:
        """A cursor of `id` and `merged_into`, best first. Each term is in quotes, so that it is never syntax."""
        return self._run(
            "SELECT id, merged_into FROM words CROSS JOIN hub_memories ON number = words.rowid "
            "WHERE words MATCH ? AND caller = ? ORDER BY bm25(words), number DESC",
            (" OR ".join(f'"{term}"' for term in terms(query)), self._caller),
        )

    def _select(self, condition: str, *values: object) -> list[Memory]:
        rows = self._run(
            f"SELECT {_FIELDS} FROM hub_memories WHERE caller = ? AND {condition}", (self._caller, *values)
        )
        return [Memory(*row) for row in rows]


class MemoryFile:
    def __init__(self, setup: BuiltinSetup, path: Path) -> None:
        self._setup = setup
        self._path = path
        self.place = str(path)
        # SQLite waits for a lock by sleeping, which is slow and unfair among many threads.
        self._writer = threading.Lock()

    @contextlib.contextmanager
    def of(self, caller: str, *, writing: bool = False) -> Iterator[Memories]:
        with self._transaction(writing) as connection:
            yield Memories(connection.execute, caller)

    def callers(self) -> list[str]:
        """Tell who has memories here."""
        if not self._path.exists():
            return []
        with self._transaction(False) as connection:
            return [caller for (caller,) in connection.execute("SELECT DISTINCT caller FROM hub_memories")]

    @contextlib.contextmanager
    def _transaction(self, writing: bool) -> Iterator[sqlite3.Connection]:
        try:
            with (
                store_errors(),
                self._writer if writing else contextlib.nullcontext(),
                contextlib.closing(self._setup.open_sqlite(self._path, [_SCHEMA])) as connection,
            ):
                connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            raise ToolError(f"The memory file {self._path} cannot be used, and is unchanged: {error}.") from error


@contextlib.contextmanager
def store_errors() -> Iterator[None]:
    """Turn a store's refusal, such as that of a newer format, into the tool's own error."""
    try:
        yield
    except ToolError:
        raise
    except HubError as error:
        raise ToolError(f"The memory cannot be used. {error}") from error


def spaced(text: str) -> str:
    """Part of the format: a row leaves the search index only by giving the same words again."""
    return re.sub(f"[{_UNSPACED}]", r" \g<0> ", unicodedata.normalize("NFKC", text))


def terms(query: str) -> list[str]:
    """Words without quotes. Pairs of characters stand in for unspaced words."""
    found = []
    for unspaced, word in re.findall(f'([{_UNSPACED}]+)|([^\\s"\0{_UNSPACED}]+)', unicodedata.normalize("NFKC", query)):
        found += [*unspaced, *(" ".join(unspaced[at : at + 2]) for at in range(len(unspaced) - 1))]
        found += [word, *re.findall(r"\w{2,}", word)] if word else []
    return list(dict.fromkeys(found))
