"""Memories in the Postgres that replicas share."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import psycopg

from requisite_hub import BuiltinSetup, ToolError
from requisite_hub_servers.support.memories import Memories, spaced, store_errors, terms

# Format 1 may be there already, from before migrations were counted.
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS hub_memories_format AS SELECT 1 AS version",
    """CREATE TABLE IF NOT EXISTS hub_memories (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, caller text NOT NULL, id text NOT NULL,
        topic text NOT NULL, text text NOT NULL, saved text NOT NULL, merged_into text, words tsvector,
        UNIQUE (caller, id))""",
    "CREATE INDEX IF NOT EXISTS hub_memories_caller_merged_into_number_idx"
    " ON hub_memories (caller, merged_into, number)",
    "CREATE INDEX IF NOT EXISTS hub_memories_caller_substr_idx ON hub_memories (caller, substr(text, 1, 60))",
    "CREATE INDEX IF NOT EXISTS hub_memories_words_idx ON hub_memories USING gin (words)",
)
# Postgres' own ranking does not know that a rare word says more.
_MATCHES = """
SELECT id, merged_into FROM (
    SELECT number, id, merged_into, count(*) OVER (PARTITION BY term) AS spread
    FROM (SELECT DISTINCT phraseto_tsquery('english', word) AS term FROM unnest(?::text[]) word) asked
    JOIN hub_memories ON words @@ term WHERE caller = ?
) uses GROUP BY number, id, merged_into ORDER BY sum(1 / sqrt(spread)) DESC, number DESC
"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('hub_memories'), hashtext(%s))"


def _plain(text: str) -> str:
    """Without accents, and without the marks that make Postgres keep a path or an address as one word."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))
    return re.sub(r"[!-/:-@\[-`{-~]", " ", unicodedata.normalize("NFC", unaccented))


class _InPostgres(Memories):
    _SAME_UNMERGED = "merged_into IS NULL"

    def _index(self, number: int, text: str) -> None:
        change = "UPDATE hub_memories SET words = to_tsvector('english', ?) WHERE number = ?"
        self._run(change, (_plain(spaced(text)), number))

    def _unindex(self, texts: dict[int, str]) -> None:
        """The words go with their rows."""

    def _matches(self, query: str) -> Any:
        return self._run(_MATCHES, (list(map(_plain, terms(query))), self._caller))


class MemoryDatabase:
    """A row's `caller` is the project, the server and the caller, as a JSON list."""

    def __init__(self, setup: BuiltinSetup, url: str, server: str) -> None:
        self._tables = setup.open_postgres(url, "memories", [_SCHEMA])
        self._project = setup.project
        self._server = server
        address = urlsplit(url)
        self.place = f"postgresql://{address.netloc.rpartition('@')[2]}{address.path}"

    @contextlib.contextmanager
    def of(self, caller: str, *, writing: bool = False) -> Iterator[Memories]:
        key = json.dumps([self._project, self._server, caller])
        with self._transaction() as connection:
            if writing:
                connection.execute(_LOCK, [key])
            else:
                connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield _InPostgres(lambda query, values: connection.execute(query.replace("?", "%s"), values), key)

    def callers(self) -> list[str]:
        """Tell who has memories here."""
        return [caller for server, caller in self.owners() if server == self._server]

    def owners(self) -> list[tuple[str, str]]:
        """Give each server of the project that has memories in the database, with each of its callers."""
        query = "SELECT DISTINCT caller FROM hub_memories WHERE starts_with(caller, %s)"
        with self._transaction() as connection:
            keys = connection.execute(query, [json.dumps([self._project]).removesuffix("]")]).fetchall()
        return [tuple(json.loads(key)[1:]) for (key,) in keys]

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[psycopg.Connection[Any]]:
        try:
            with store_errors(), self._tables.transaction() as connection:
                yield connection
        except psycopg.DataError as error:
            raise ToolError(f"Postgres cannot hold this text: {error}.") from error
        except psycopg.Error as error:
            # The library's own words may quote the URL, with its password.
            cause = error.diag.message_primary or "it cannot be reached"
            raise ToolError(f"The memory in Postgres cannot be used: {cause}. Check `store` in the config.") from error
