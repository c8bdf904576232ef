"""Memories in the Postgres that replicas share."""

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

import psycopg

from requisite_hub import ToolError
from requisite_hub_servers.support.memories import FORMAT, Memories, spaced, terms

_SCHEMA = f"""
CREATE TABLE hub_memories_format AS SELECT {FORMAT} AS version;
CREATE TABLE hub_memories (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, caller text NOT NULL, id text NOT NULL,
    topic text NOT NULL, text text NOT NULL, saved text NOT NULL, merged_into text, words tsvector,
    UNIQUE (caller, id));
CREATE INDEX ON hub_memories (caller, merged_into, number);
CREATE INDEX ON hub_memories (caller, substr(text, 1, 60));
CREATE INDEX ON hub_memories USING gin (words);
"""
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
    def __init__(self, url: str, project: str, server: str) -> None:
        self._url, self._owner = re.sub(r"^\w+\+\w+:", "postgresql:", url), (project, server)

    @contextlib.contextmanager
    def of(self, caller: str, *, writing: bool = False) -> Iterator[Memories]:
        key = json.dumps([*self._owner, caller])
        try:
            with psycopg.connect(self._url, connect_timeout=10) as connection:
                _prepare(connection)
                if writing:
                    connection.execute(_LOCK, [key])
                else:
                    connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
                yield _InPostgres(lambda query, values: connection.execute(query.replace("?", "%s"), values), key)
        except psycopg.DataError as error:
            raise ToolError(f"Postgres cannot hold this text: {error}.") from error
        except psycopg.Error as error:
            # The library's own words may quote the URL, with its password.
            cause = error.diag.message_primary or "it cannot be reached"
            raise ToolError(f"The memory in Postgres cannot be used: {cause}. Check `store` in the config.") from error


def _prepare(connection: psycopg.Connection[Any]) -> None:
    def absent() -> bool:
        query = "SELECT FROM pg_tables WHERE tablename = 'hub_memories' AND schemaname = current_schema()"
        return not connection.execute(query).fetchall()

    if absent():
        connection.execute(_LOCK, [""])
        if absent():
            connection.execute(_SCHEMA)
    if connection.execute("SELECT version FROM hub_memories_format").fetchall()[0][0] > FORMAT:
        raise ToolError("The memory in Postgres was written by a newer requisite-hub. Upgrade to use it.")
    connection.commit()
