"""The one SQL database of a project, and the numbered migrations of each component in it."""

import asyncio
import contextlib
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import ConfigError, HubError, describe

if TYPE_CHECKING:
    from sqlalchemy import Connection
    from sqlalchemy.ext.asyncio import AsyncEngine

Migration = Callable[["Connection"], object]
BUSY_SECONDS = 30
"""How long SQLite waits for another process's write."""
_DRIVERS = {"sqlite": "sqlite+aiosqlite", "postgresql": "postgresql+psycopg", "postgres": "postgresql+psycopg"}


class StoreError(HubError):
    """The store cannot be reached or used."""


@contextlib.contextmanager
def translated(url: str) -> Iterator[None]:
    """Turn the database's errors into `StoreError`, without the statement and its data."""
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = describe(getattr(error, "orig", None) or error).splitlines()[0]
        raise StoreError(redact(f"The store at {url} failed: {cause}. Check `store` in the config.")) from error


class Database:
    def __init__(self, config: Any) -> None:
        """Takes a `Config`, or a URL."""
        self.url: str = config if isinstance(config, str) else config.settings.store_url(config)
        """`sqlite:///…` or `postgresql://…`, with no driver in it."""
        scheme, found, rest = self.url.partition("://")
        self._rest: str = rest
        self._scheme = scheme.partition("+")[0]
        if not found or self._scheme not in _DRIVERS:
            raise ConfigError(f"store: '{redact(self.url)}' is neither sqlite:///FILE nor postgresql://USER@HOST/NAME.")
        self.is_sqlite = self._scheme == "sqlite"
        self.url = f"{'sqlite' if self.is_sqlite else 'postgresql'}://{self._rest}"
        self._engine: AsyncEngine | None = None
        self._opened: set[str] = set()
        self._opening = asyncio.Lock()

    async def open(self, component: str, migrations: Sequence[Migration]) -> "AsyncEngine":
        """The engine, once the component's tables are up to date. Migration n is `migrations[n - 1]`, for ever.

        Those that are due run in one transaction, under a lock that other processes respect.
        """
        if self._engine is None or component not in self._opened:
            async with self._opening:
                self._engine = self._engine or await portal.in_thread(self._connect)
                with translated(self.url):
                    async with self._engine.begin() as connection:
                        await connection.run_sync(self._migrate, component, migrations)
                self._opened.add(component)
        return self._engine

    async def close(self) -> None:
        """Drop the connections. The next use makes new ones."""
        if self._engine:
            await self._engine.dispose()

    def _connect(self) -> "AsyncEngine":
        from sqlalchemy import event
        from sqlalchemy.ext.asyncio import create_async_engine

        url = f"{_DRIVERS[self._scheme]}://{self._rest}"
        with translated(self.url):
            if not self.is_sqlite:
                return create_async_engine(url, pool_pre_ping=True, hide_parameters=True)
            engine = create_async_engine(url, connect_args={"timeout": BUSY_SECONDS}, hide_parameters=True)
            if engine.url.database not in (None, "", ":memory:"):
                _prepare_file(Path(str(engine.url.database)))
        event.listen(engine.sync_engine, "connect", _enforce_foreign_keys)
        return engine

    def _migrate(self, connection: "Connection", component: str, migrations: Sequence[Migration]) -> None:
        from sqlalchemy import text

        # Left to itself, sqlite3 would run CREATE TABLE outside any transaction.
        lock = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({zlib.crc32(b'hub_versions')})"
        connection.exec_driver_sql(lock)
        connection.exec_driver_sql(
            "CREATE TABLE IF NOT EXISTS hub_versions (component TEXT PRIMARY KEY, version INTEGER NOT NULL)"
        )
        row = {"component": component, "version": len(migrations)}
        version = connection.scalar(text("SELECT version FROM hub_versions WHERE component = :component"), row) or 0
        if version > len(migrations):
            raise StoreError(f"A later requisite-hub wrote the {component} in {redact(self.url)}. Upgrade this one.")
        if version < len(migrations):
            for migration in migrations[version:]:
                migration(connection)
            upsert = "INSERT INTO hub_versions VALUES (:component, :version) ON CONFLICT (component) DO UPDATE"
            connection.execute(text(f"{upsert} SET version = :version"), row)


def _enforce_foreign_keys(connection: Any, _record: object) -> None:
    connection.cursor().execute("PRAGMA foreign_keys = ON")


def _prepare_file(path: Path) -> None:
    """Make the file private, and switch it to WAL. SQLite gives its side files the same mode."""
    files.private_file(path)
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # This one statement does not wait for another process that is running it too.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
