"""What a project would leave behind in one store if it went on in another, or under another name."""

import contextlib
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from requisite_hub.store import sqlite
from requisite_hub.store.errors import StoreOutage

_WORTH_KEEPING = {
    "durable runs that have not ended": "SELECT id FROM runs WHERE project = {0} AND ended IS NULL "
    "AND definition IS NOT NULL AND {1} IS NULL",
    "conversations": "SELECT DISTINCT conversation FROM hub_conversations WHERE record LIKE {0}",
    "memories": "SELECT number FROM hub_memories WHERE merged_into IS NULL AND {2}",
}
_SQLITE = "?", "json_extract(start, '$.mapped')", "? IS NOT NULL"  # A file of memories is one project's.
_POSTGRES = "%s", "start ->> 'mapped'", "caller::jsonb ->> 0 = %s"
_A_TURN = '%"messages":%'


@dataclass(frozen=True)
class Keeping:
    """Where a project's runs and conversations are."""

    url: str
    project: str


def left_behind(old: Keeping, new: Keeping) -> list[str]:
    """Says, in words, how much the old place has that the new one lacks. Raises `StoreOutage` for the old one."""
    before = _contents(old)
    now: dict[str, set[str]] = {}
    if old.project == new.project:
        before.pop("memories", None)  # Their server follows a change of store by itself.
    if old.project == new.project and any(before.values()):  # A copy of the store has left nothing behind.
        with contextlib.suppress(StoreOutage):
            now = _contents(new)
    counts = {what: len(ids - now.get(what, set())) for what, ids in before.items()}
    return [f"{count} {what}" for what, count in counts.items() if count]


def _contents(place: Keeping) -> dict[str, set[str]]:
    if place.url.startswith("sqlite:///"):
        path = Path(place.url.removeprefix("sqlite:///"))
        if not path.is_file():
            return {}
        with contextlib.closing(sqlite.connect(path)) as connection:
            return _read(connection, _SQLITE, sqlite3.DatabaseError, place.project)
    if not place.url.startswith("postgres"):
        return {}
    import psycopg

    from requisite_hub.store import postgres

    try:
        with postgres.connect(place.url) as remote:
            remote.autocommit = True
            return _read(remote, _POSTGRES, psycopg.errors.UndefinedTable, place.project)
    except psycopg.Error as error:
        raise StoreOutage(str(error).partition("\n")[0]) from error


def _read(
    connection: Any, dialect: tuple[str, ...], no_such_table: type[Exception], project: str
) -> dict[str, set[str]]:
    found = {}
    for (what, query), value in zip(_WORTH_KEEPING.items(), (project, _A_TURN, project), strict=True):
        with contextlib.suppress(no_such_table):
            found[what] = {row[0] for row in connection.execute(query.format(*dialect), (value,))}
    return found
