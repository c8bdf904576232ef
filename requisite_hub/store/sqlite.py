"""Opens SQLite files: private, in WAL mode, and overwriting what is deleted."""

import contextlib
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub.store.errors import DEADLINE, StoreError, StoreOutage


def connect(path: Path | None, *, seconds: float = DEADLINE) -> sqlite3.Connection:
    """Returns a connection that any thread may use, and that begins no transaction by itself.

    With no path, the database is in memory. `seconds` is how long a statement waits for another process's write.
    """
    if path:
        files.private_file(path)  # SQLite gives its side files the same mode.
    connection = sqlite3.connect(path or ":memory:", timeout=seconds, check_same_thread=False, isolation_level=None)
    try:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
    except BaseException:
        connection.close()
        raise
    return connection


def use_wal(connection: sqlite3.Connection) -> None:
    """Switches the file to WAL mode, in which readers and a writer do not wait for each other."""
    deadline = time.monotonic() + DEADLINE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # This one statement does not wait for another process that is running it too.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def open_file(
    path: Path | None,
    migrations: Sequence[Sequence[str]],
    *,
    application_id: int = 0,
    wal: bool = True,
    seconds: float = DEADLINE,
) -> sqlite3.Connection:
    """Connects to a file that one component has to itself, and brings it up to date.

    Migration n is the statements `migrations[n - 1]`, and the file's `user_version` says how many it has had.
    Raises `StoreError` for a file that is damaged, is another program's, or was written by a later version.
    """
    try:
        with contextlib.ExitStack() as on_failure:
            connection = connect(path, seconds=seconds)
            on_failure.callback(connection.close)
            if _version(connection, path, len(migrations), application_id) < len(migrations):
                if wal:
                    use_wal(connection)
                connection.execute("BEGIN IMMEDIATE")
                for migration in migrations[_version(connection, path, len(migrations), application_id) :]:
                    for statement in migration:
                        connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {application_id}")
                connection.execute(f"PRAGMA user_version = {len(migrations)}")
                connection.execute("COMMIT")
            on_failure.pop_all()
    except (sqlite3.OperationalError, OSError) as error:
        raise StoreOutage(f"{path} cannot be opened, and is unchanged: {error}.") from error
    except sqlite3.DatabaseError as error:
        raise StoreError(f"{path} cannot be opened, and is unchanged: {error}.") from error
    return connection


def _version(connection: sqlite3.Connection, path: Path | None, latest: int, application_id: int) -> int:
    facts = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id"
    version, application, tables = connection.execute(facts).fetchone()
    if tables and application != application_id:
        raise StoreError(f"{path} is another program's database. Give the store a file of its own.")
    if version > latest:
        raise StoreError(f"{path} was written by a newer requisite-hub. Upgrade to use it.")
    return int(version)


def empty_log(connection: sqlite3.Connection) -> None:
    """Empties the write-ahead log, which still holds the text of deleted rows. Call it outside a transaction."""
    busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise StoreOutage("Another process is using the store, so deleted text is still in its log. Try again.")
