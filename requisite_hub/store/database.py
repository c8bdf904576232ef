"""A SQL database, in SQLite or Postgres, and the numbered migrations of each component that keeps tables in it."""

import asyncio
import contextlib
import re
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import ConfigError, describe
from requisite_hub.store import sqlite
from requisite_hub.store.errors import DEADLINE, StoreError, StoreOutage, StoreRefusal

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

T = TypeVar("T")
Migration = Callable[["Connection"], object]

_POSTGRES_CONNECTIONS = 8
_SCRUB_SECONDS = 300
_SCHEMES = {"sqlite": "sqlite", "postgresql": "postgresql", "postgres": "postgresql"}
# libpq gives no code for a connection that was refused, only words.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|does not exist|no such (database|user)|pg_hba\.conf|not permitted"
    r"|permission denied|does not support SSL|certificate|invalid .*(option|parameter|value)"
    r"|not a database|malformed|unable to open|readonly database|read-only file system|a directory|file exists",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Schema:
    """The tables of one component. Migration n is `migrations[n - 1]`, for ever."""

    component: str
    migrations: Sequence[Migration]


def statements(*sql: str) -> Migration:
    """Returns a migration that runs plain SQL."""

    def migrate(connection: "Connection") -> None:
        for statement in sql:
            connection.exec_driver_sql(statement)

    return migrate


@contextlib.contextmanager
def translated(url: str) -> Iterator[None]:
    """Turns the database's errors into `StoreError`, without the statement and its data."""
    # The package first: importing a submodule while another thread imports the package leaves both half made.
    from sqlalchemy import exc

    try:
        yield
    except (exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
        cause = describe(getattr(error, "orig", None) or error).splitlines()[0]
        if isinstance(error, exc.DataError | exc.IntegrityError):
            raise StoreError(redact(f"The store at {url} refused the data: {cause}.")) from error
        failure = StoreRefusal if _REFUSED.search(cause) else StoreOutage
        raise failure(redact(f"The store at {url} failed: {cause}. Check `store` in the config.")) from error


class Database:
    """Making one connects to nothing and imports nothing heavy. Every use has a deadline."""

    def __init__(self, url: str) -> None:
        scheme, found, rest = url.partition("://")
        dialect = _SCHEMES.get(scheme.partition("+")[0])
        if not found or dialect is None:
            raise ConfigError(f"store: '{redact(url)}' is neither sqlite:///FILE nor postgresql://USER@HOST/NAME.")
        self.is_sqlite = dialect == "sqlite"
        self.url = f"{dialect}://{rest}"
        """`sqlite:///…` or `postgresql://…`, with no driver in it."""
        self._engine: Engine | None = None
        self._migrated: set[str] = set()
        self._making_engine = threading.Lock()
        # SQLite has one writer, and waits for it by sleeping. A line in front of it is quicker, and fair.
        self._turns = asyncio.Semaphore(1 if self.is_sqlite else _POSTGRES_CONNECTIONS)

    async def run(self, schema: Schema | None, work: Callable[["Connection"], T], *, seconds: float = DEADLINE) -> T:
        """Runs `work` in one transaction, on a thread. Await it on the hub's loop.

        Raises `StoreOutage` after `seconds`. The transaction is then rolled back, unless its commit was on its way.
        """
        deadline = monotonic() + seconds

        def transact() -> T:
            with self.transaction(schema, seconds=seconds) as connection:
                outcome = work(connection)
                if monotonic() > deadline:
                    raise self._silent(seconds)
                return outcome

        try:
            async with asyncio.timeout(seconds), self._turns:
                return await portal.in_thread(transact)
        except TimeoutError:
            raise self._silent(seconds) from None

    async def execute(self, schema: Schema | None, statement: str, **values: object) -> Sequence[Any]:
        """Runs one statement, whose parameters are written `:name`, and returns its rows."""

        def execute(connection: "Connection") -> Sequence[Any]:
            from sqlalchemy import text

            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else ()

        return await self.run(schema, execute)

    @contextlib.contextmanager
    def transaction(self, schema: Schema | None, *, seconds: float = DEADLINE) -> Iterator["Connection"]:
        """Opens a transaction for code that is on a thread already. Postgres has `seconds` for each statement."""
        with translated(self.url), self.engine.connect() as connection:
            if not self.is_sqlite:
                driver_connection(connection).seconds = seconds
            if schema and schema.component not in self._migrated:
                with connection.begin():
                    self._migrate(connection, schema)
                self._migrated.add(schema.component)
            with connection.begin():
                yield connection

    async def scrub(self) -> None:
        """Rewrites a SQLite file and empties its log, so that no trace of deleted rows is left.

        Postgres reuses their space in its own time.
        """

        def rewrite(connection: "Connection") -> None:
            connection.exec_driver_sql("VACUUM")
            sqlite.empty_log(driver_connection(connection))

        if self.is_sqlite:
            await self.run(None, rewrite, seconds=_SCRUB_SECONDS)

    async def close(self) -> None:
        """Drops the idle connections. The next use makes new ones."""
        self._migrated.clear()
        if self._engine:
            await portal.in_thread(self._engine.dispose)

    @property
    def engine(self) -> "Engine":
        """The SQLAlchemy engine. Its first use imports SQLAlchemy, so keep that off the loop."""
        with self._making_engine:
            if self._engine is None:
                self._engine = self._sqlite_engine() if self.is_sqlite else self._postgres_engine()
            return self._engine

    def _sqlite_engine(self) -> "Engine":
        from sqlalchemy import QueuePool, StaticPool, create_engine, make_url

        name = make_url(self.url).database
        path = Path(name) if name and name != ":memory:" else None

        def connect() -> sqlite3.Connection:
            connection = sqlite.connect(path)
            sqlite.use_wal(connection)
            connection.isolation_level = "IMMEDIATE"  # The first write begins the transaction.
            return connection

        return create_engine(
            self.url, creator=connect, poolclass=QueuePool if path else StaticPool, hide_parameters=True
        )

    def _postgres_engine(self) -> "Engine":
        from sqlalchemy import create_engine

        return create_engine(
            "postgresql+psycopg://",
            creator=self._connect_to_postgres,
            pool_size=_POSTGRES_CONNECTIONS,
            pool_timeout=DEADLINE,
            pool_pre_ping=True,
            hide_parameters=True,
        )

    def _connect_to_postgres(self) -> object:
        from requisite_hub.store import postgres

        return postgres.connect(self.url)

    def _silent(self, seconds: float) -> StoreOutage:
        return StoreOutage(redact(f"The store at {self.url} gave no answer within {seconds:g} s. Check that it is up."))

    def _migrate(self, connection: "Connection", schema: Schema) -> None:
        """Runs the migrations that are due in one transaction, under a lock that other processes respect."""
        from sqlalchemy import text

        # Left to itself, sqlite3 would run CREATE TABLE outside any transaction.
        lock = "BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT pg_advisory_xact_lock({zlib.crc32(b'hub_versions')})"
        connection.exec_driver_sql(lock)
        connection.exec_driver_sql(
            "CREATE TABLE IF NOT EXISTS hub_versions (component TEXT PRIMARY KEY, version INTEGER NOT NULL)"
        )
        latest = len(schema.migrations)
        row = {"component": schema.component, "version": latest}
        version = connection.scalar(text("SELECT version FROM hub_versions WHERE component = :component"), row) or 0
        if version > latest:
            where = redact(self.url)
            raise StoreError(f"A later requisite-hub wrote the {schema.component} in {where}. Upgrade this one.")
        if version < latest:
            for migration in schema.migrations[version:]:
                migration(connection)
            upsert = "INSERT INTO hub_versions VALUES (:component, :version) ON CONFLICT (component) DO UPDATE"
            connection.execute(text(f"{upsert} SET version = :version"), row)


class WaitingDatabase(Database):
    """For DBOS, which retries for ever on threads that a process cannot exit without, and backs off up to a minute.

    Here it gets a connection as soon as Postgres is back, and an error that it does not retry once `abandoned` is set.
    """

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.abandoned = threading.Event()

    def _connect_to_postgres(self) -> object:
        from requisite_hub.store import postgres

        return postgres.connect_when_it_is_back(self.url, self.abandoned)


def driver_connection(connection: "Connection") -> Any:
    """Returns the `sqlite3` or `psycopg` connection underneath, which is in the same transaction."""
    return connection.connection.driver_connection
