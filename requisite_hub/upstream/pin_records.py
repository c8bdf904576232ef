"""Where the record of what a server was trusted as is kept: a file, and for replicas the store."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json, decode, encode

if TYPE_CHECKING:
    from sqlalchemy import Connection

Orphans = Callable[[], list[Json]]
"""Returns the records of servers that have left the config."""


def blank_record() -> Json:
    return {"tools": {}, "changes": []}


def _parse(data: bytes) -> Json:
    """A record that cannot be read vouches for nothing."""
    try:
        record = decode(data)
        said = [*record["tools"].values(), *record.get("held", {}).values()]
        if isinstance(record["changes"], list) and all(isinstance(s["said"], dict) and s["digest"] for s in said):
            return dict(record)
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    return blank_record()


class PinFile:
    def __init__(self, folder: Path, server: str, in_use: Collection[str]) -> None:
        """`in_use` holds the names of the config's servers."""
        self.path = folder / f"{files.fingerprint(server)}.json"
        self._in_use = in_use
        self._saved: Json | None = None
        self._read_stamp: files.Stamp = None

    def has_changed(self) -> bool:
        return files.stamp(self.path) != self._read_stamp

    def read(self) -> Json | None:
        """Returns None if there is no record yet."""
        self._read_stamp = files.stamp(self.path)
        try:
            self._saved = _parse(self.path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            self._saved = None
        except OSError:
            self._saved = blank_record()
        return self._saved

    def write(self, record: Json | None) -> None:
        if record is not None and record != self._saved:
            files.write_private(self.path, encode(record), flush=True)
            self._saved = record

    def orphans(self) -> list[Json]:
        taken = {self.path.stem, *map(files.fingerprint, self._in_use)}
        try:
            return [_parse(path.read_bytes()) for path in self.path.parent.glob("*.json") if path.stem not in taken]
        except OSError:
            return []


class SharedPins:
    """One server's row in a Postgres store."""

    def __init__(self, url: str, project: str, server: str, in_use: Collection[str]) -> None:
        self._url = url
        self._whose = {"project": project, "server": server}
        self._in_use = in_use

    async def update(self, change: Callable[[Json | None, Orphans], Json | None], local: Orphans) -> Json | None:
        """Changes the record in one transaction, and returns it."""
        from requisite_hub.store.database import Schema, statements
        from requisite_hub.store.health import shared_store

        def update(connection: "Connection") -> Json | None:
            run = connection.exec_driver_sql

            def orphans() -> list[Json]:
                rows = run("SELECT server, record FROM hub_pins WHERE project = %(project)s", self._whose)
                return [_parse(bytes(record)) for server, record in rows if server not in self._in_use] + local()

            run("SELECT pg_advisory_xact_lock(hashtext(%(project)s), hashtext(%(server)s))", self._whose)
            select = "SELECT record FROM hub_pins WHERE project = %(project)s AND server = %(server)s"
            data = run(select, self._whose).scalar()
            saved = None if data is None else _parse(bytes(data))
            record = change(saved, orphans)
            if record != saved:
                run(_SAVE, {**self._whose, "record": encode(record)})
            return record

        database = shared_store(self._url, portal.loop())
        return await database.run(Schema("pins", [statements(_CREATE)]), update)  # type: ignore[union-attr]


_CREATE = "CREATE TABLE hub_pins (project TEXT, server TEXT, record BYTEA NOT NULL, PRIMARY KEY (project, server))"
_SAVE = (
    "INSERT INTO hub_pins VALUES (%(project)s, %(server)s, %(record)s) "
    "ON CONFLICT (project, server) DO UPDATE SET record = excluded.record"
)
