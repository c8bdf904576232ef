"""Read-only SQL over one table in memory."""

import contextlib
import math
import re
import sqlite3
import threading
import time
import weakref
from dataclasses import dataclass
from typing import Any

from requisite_hub import ToolError
from requisite_hub_servers.support.casing import add_casing
from requisite_hub_servers.support.columns import Column
from requisite_hub_servers.support.exact import MOST_PLACES, MOST_UNITS, ExactFunctions, Scale
from requisite_hub_servers.support.tables import DataTable

SECONDS = 20
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--.*|/\*(?s:.*?)\*/|"((?:[^"]|"")*)\"""")


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _strictly_quoted(query: str) -> str:
    """SQLite takes a misspelled "name" for text, and would sum it to 0. In backticks it is an error."""
    return _QUOTED.sub(lambda found: found[0] if found[1] is None else _name(found[1].replace('""', '"')), query)


def _affinity(column: Column) -> str:
    types = set(map(type, column.values))
    if column.kind in ("text", "date"):
        return "BLOB" if types & {int, float} else "TEXT"  # BLOB converts nothing.
    # Numbers are all REAL where one is, unless that would round a whole one.
    return "REAL" if float in types and max(map(abs, filter(None, column.values)), default=0) < 2**53 else "NUMERIC"


@dataclass
class Rows:
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool
    notes: list[str]


class SqlTable:
    def __init__(self, table: DataTable) -> None:
        self._table = table
        self._columns = {column.name: column for column in table.columns}
        self._scales: dict[str, Scale | None] = {}
        self._lock = threading.Lock()
        # With no cache of statements, the authorizer sees every query.
        self._connection = connection = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
        weakref.finalize(self, connection.close)
        columns = [f"{_name(column.name)} {_affinity(column)}" for column in table.columns]
        with connection:
            connection.execute(f"CREATE TABLE data ({', '.join(columns)})")
            connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(columns))})", table.rows())
        # The first use of these declares a table, which the authorizer would refuse.
        connection.execute("SELECT * FROM json_each('[]'), json_tree('[]')").fetchall()
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10 * 2**20)
        self._functions = ExactFunctions(connection, table)
        # SQLite's own are far faster, and right for ASCII.
        texts = (value for column in table.columns if column.kind == "text" for value in set(column.values))
        if not all(str(value).isascii() for value in texts):
            add_casing(connection)

    def query(self, text: str, limit: int, room: int) -> Rows:
        """Give as many rows as fit in `limit`, and in `room` characters."""
        from requisite_hub_servers.support.rewriting import ONLY_SELECT, CheckedQuery

        deadline = time.monotonic() + SECONDS
        refusals: list[str] = []
        notes = dict.fromkeys(self._table.notes)

        def authorize(action: int, table: str | None, name: str | None, *_: object) -> int:
            if action not in _READING:
                refusals.append(ONLY_SELECT)
            elif table == "data" and (column := self._columns.get(name or "")):
                refusals.extend(filter(None, [column.problem]))
                notes.update(dict.fromkeys(column.notes))
            return sqlite3.SQLITE_DENY if refusals else sqlite3.SQLITE_OK

        text = _strictly_quoted(text)
        with self._lock, contextlib.closing(self._connection.cursor()) as cursor:
            self._connection.set_authorizer(authorize)
            self._connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            self._functions.begin(refusals)
            try:
                # SQLite has the first word on the query as it was written, and names its columns.
                cursor.execute(f"EXPLAIN {text}")
                checked = CheckedQuery(text, self._table, self._connection)
                cursor.execute(f"SELECT * FROM ({checked.as_written}) LIMIT 0")
                names = [column[0] for column in cursor.description]
                names = [name if name.rpartition(":")[0] not in names else name.rpartition(":")[0] for name in names]
                answer = Rows(names, [], False, list(notes))
                for row in cursor.execute(_strictly_quoted(checked.rewritten(self._scale_of))):
                    room -= len(repr(row))
                    if len(answer.rows) == limit or room < 0:
                        answer.truncated = True
                        break
                    answer.rows.append(list(map(_shown, row)))
            except sqlite3.Error as error:
                raise ToolError(refusals[0] if refusals else self._explain(str(error))) from error
            answer.notes += self._functions.notes
            return answer

    def _scale_of(self, name: str) -> Scale | None:
        column = next(
            (column for column in self._table.columns if column.name.encode().lower() == name.encode().lower()), None
        )
        if not column or column.kind not in ("number", "boolean"):
            return None
        if column.name not in self._scales:
            self._scales[column.name] = self._measure(_name(column.name))
        return self._scales[column.name]

    def _measure(self, column: str) -> Scale | None:
        """Find the fewest decimal places that hold every number of a column."""
        [(least, greatest)] = self._connection.execute(f"SELECT min({column}), max({column}) FROM data")
        largest = max(abs(least or 0), abs(greatest or 0))
        for places in range(MOST_PLACES + 1):
            if largest * 10**places >= MOST_UNITS:
                break
            finer = f"SELECT 1 FROM data WHERE round({column} * {10**places}) / {10**places} <> {column} LIMIT 1"
            if not self._connection.execute(finer).fetchall():
                return Scale(places, round(largest * 10**places), isinstance(least, float))
        return None

    def _explain(self, message: str) -> str:
        if message == "interrupted":
            return f"The query took more than {SECONDS} s. Simplify it."
        names = ", ".join(f'"{name}"' for name in list(self._columns)[:100])
        return f"The query failed: {message}. The table is data ({names}). Text goes in 'single quotes'."


def _shown(value: Any) -> Any:
    if isinstance(value, float) and math.isinf(value):
        raise ToolError("A result is too large for a number.")
    return value.hex() if isinstance(value, bytes) else value
