"""Read-only SQL over one table in memory."""

import re
import sqlite3
import threading
import time
import weakref
from typing import Any

from requisite_hub import ToolError
from requisite_hub_servers.support.tables import Table

SECONDS = 20
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^\]]*\]|--.*|/\*(?s:.*?)\*/|"((?:[^"]|"")*)\"""")


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class Database:
    def __init__(self, table: Table) -> None:
        self._problems = {column.name: column.problem for column in table.columns}
        self._lock = threading.Lock()
        # With no cache of statements, the authorizer sees every query.
        self._connection = connection = sqlite3.connect(":memory:", check_same_thread=False, cached_statements=0)
        weakref.finalize(self, connection.close)
        # Numbers are all REAL where one is, and a type lets `price > '5'` compare as numbers.
        types = {"number": "NUMERIC", "boolean": "NUMERIC", "date": "TEXT", "text": "TEXT"}
        columns = [
            f"{_name(column.name)} {'REAL' if float in set(map(type, column.values)) else types[column.kind]}"
            for column in table.columns
        ]
        with connection:
            connection.execute(f"CREATE TABLE data ({', '.join(columns)})")
            connection.executemany(f"INSERT INTO data VALUES ({', '.join('?' * len(columns))})", table.rows())
        # The first use of these declares a table, which the authorizer would refuse.
        connection.execute("SELECT * FROM json_each('[]'), json_tree('[]')").fetchall()
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10 * 2**20)

    def query(self, text: str, limit: int, room: int) -> tuple[list[str], list[list[Any]], bool]:
        """The column names, as many rows as fit in `limit` and in `room` characters, and whether there are more."""
        deadline = time.monotonic() + SECONDS
        refusals: list[str] = []

        def authorize(action: int, table: str | None, column: str | None, *_: object) -> int:
            if action not in _READING:
                refusals.append("Only SELECT is allowed. The table is called data.")
            elif table == "data" and (problem := self._problems.get(column or "")):
                refusals.append(problem)
            return sqlite3.SQLITE_DENY if refusals else sqlite3.SQLITE_OK

        # SQLite takes a misspelled "name" for text, and would sum it to 0. In backticks it is an error.
        text = _QUOTED.sub(lambda found: found[0] if found[1] is None else _name(found[1].replace('""', '"')), text)
        with self._lock:
            self._connection.set_authorizer(authorize)
            self._connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            cursor = self._connection.cursor()
            try:
                cursor.execute(text)
                names, rows = [column[0] for column in cursor.description or ()], list[list[Any]]()
                for row in cursor:
                    room -= len(repr(row))
                    if len(rows) == limit or room < 0:
                        return names, rows, True
                    rows.append([value.hex() if isinstance(value, bytes) else value for value in row])
                return names, rows, False
            except sqlite3.Error as error:
                raise ToolError(refusals[0] if refusals else self._explain(str(error))) from error
            finally:
                cursor.close()

    def _explain(self, message: str) -> str:
        if message == "interrupted":
            return f"The query took more than {SECONDS} s. Simplify it."
        names = ", ".join(f'"{name}"' for name in list(self._problems)[:100])
        return f"The query failed: {message}. The table is data ({names}). Text goes in 'single quotes'."
