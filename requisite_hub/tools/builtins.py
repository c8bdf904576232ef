"""What the hub hands to a built-in server."""

import contextlib
import sqlite3
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from requisite_hub._runtime import plugins
from requisite_hub.config.loading import Config
from requisite_hub.config.own_files import own_files
from requisite_hub.config.variables import expand

if TYPE_CHECKING:
    from psycopg import Connection

Migrations = Sequence[Sequence[str]]
"""The SQL statements of each version of a format, oldest first."""


class PostgresTables:
    """One component's tables in a Postgres database, for code that runs on a thread."""

    def __init__(self, url: str, component: str, migrations: Migrations) -> None:
        from requisite_hub.store.database import Database, Schema, statements

        self._database = Database(url)
        self._schema = Schema(component, [statements(*migration) for migration in migrations])
        self._closing: weakref.finalize[Any, Any] | None = None

    @contextlib.contextmanager
    def transaction(self, seconds: float = 30) -> Iterator["Connection[Any]"]:
        """Open a transaction on tables that are up to date. Each statement may take `seconds`."""
        from requisite_hub.store.database import driver_connection

        self._closing = self._closing or weakref.finalize(self, self._database.engine.dispose)
        with self._database.transaction(self._schema, seconds=seconds) as connection:
            yield driver_connection(connection)

    def close(self) -> None:
        """Drop the idle connections. The next transaction makes a new one."""
        if self._closing:
            self._database.engine.dispose()


@dataclass(frozen=True)
class BuiltinSetup:
    """The first argument of a function registered under the entry point `requisite_hub.servers`.

    That function takes the server's options as keywords and returns its tools.
    """

    name: str
    """The server's name in this hub."""
    folder: Path
    """What relative paths in the options start from."""
    state: Path
    """Where this project's lasting data goes. The folder may not exist yet."""
    protected: tuple[Path, ...]
    """The hub's own config, code and state, which no tool may reach."""
    serving: bool
    """True under `serve`, where the working folder is the host's choice and so is no default for anything."""
    variables: Mapping[str, str]
    """The environment, with the project's `.env`."""
    project: str = ""
    """What keeps this project's data apart in a shared store. Replicas have the same."""
    store: Callable[[], str | None] = lambda: None
    """Gives the config's `store` URL. An unset variable in it costs only the servers that ask."""
    declared: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The options of each built-in server that the config declares, by its name."""

    @classmethod
    def of(cls, config: Config, name: str, *, serving: bool) -> Self:
        """Make the setup for one server of a config."""
        return cls(
            name,
            config.folder,
            config.state,
            (*own_files(config), config.folder / ".env"),
            serving,
            config.variables,
            config.project,
            lambda: expand(config.settings.store, config.variables, "store"),
            {name: server.options for name, server in config.settings.servers.items() if server.builtin},
        )

    def path(self, written: str | Path) -> Path:
        """Give the place of a path that is written in the options."""
        return self.folder / Path(written).expanduser()

    def open_sqlite(self, path: Path, migrations: Migrations) -> sqlite3.Connection:
        """Connect to a private SQLite file of the server's own, and bring its tables up to date."""
        from requisite_hub.store.sqlite import open_file

        return open_file(path, migrations, wal=False, seconds=30)

    def open_postgres(self, url: str, component: str, migrations: Migrations) -> PostgresTables:
        """Give the server's own tables in a Postgres database. Nothing is connected yet."""
        return PostgresTables(url, component, migrations)


def erase_caller(config: Config, caller: str) -> None:
    """Erase what built-in servers keep of one caller, whether or not they are running. It blocks.

    A server takes part by giving its function an attribute `erase`, which is called with a setup and the caller's id.
    """
    for name, entry in plugins.registered("servers").items():
        if erase := getattr(entry.load(), "erase", None):
            erase(BuiltinSetup.of(config, name, serving=False), caller)
