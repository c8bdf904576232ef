"""Finds a server's memories. They follow a change of `store`, and a change of name is noticed."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from requisite_hub import BuiltinSetup, ConfigError, ToolError
from requisite_hub_servers.support.memories import Memories, MemoryFile

if TYPE_CHECKING:
    from requisite_hub_servers.support.shared_memories import MemoryDatabase

_POSTGRES = "postgresql://"
_DEFAULT = "default"


class _Places:
    """Where the memories of a project's servers are, or once were."""

    def __init__(self, setup: BuiltinSetup) -> None:
        self._setup = setup
        self._url = setup.store() or ""
        self._default = self._folder = setup.state / "memory"
        if self._url and not self._url.startswith(("sqlite", "postgres")):
            raise ConfigError("`store` is neither sqlite:///FILE nor postgresql://USER@HOST/NAME.")
        if self._url.startswith("sqlite") and (file := self._url.partition(":///")[2]) not in ("", ":memory:"):
            self._folder = Path(f"{setup.path(file)}-memory", setup.project)

    def current(self, name: str) -> "MemoryFile | MemoryDatabase":
        if self._url.startswith("postgres"):
            from requisite_hub_servers.support.shared_memories import MemoryDatabase

            return MemoryDatabase(self._setup, self._url, name)
        return MemoryFile(self._setup, self._folder / f"{quote(name, safe='')}.sqlite")

    def marker(self, name: str) -> Path:
        """The file that says where these memories were last used."""
        return self._default / f"{quote(name, safe='')}.place"

    def last(self, name: str) -> str:
        """Give the place that the marker names, or nothing if there is no marker."""
        noted = self.marker(name).read_text("utf-8") if self.marker(name).exists() else ""
        if noted == _DEFAULT:
            return str(self._default / f"{quote(name, safe='')}.sqlite")
        return noted if not noted or noted.startswith(_POSTGRES) else str(self._setup.folder / noted)

    def note(self, name: str, place: str) -> None:
        """Write the marker, so that it still holds when the project's folder is moved."""
        if Path(place).parent == self._default:
            place = _DEFAULT
        elif Path(place).is_relative_to(self._setup.folder):
            place = str(Path(place).relative_to(self._setup.folder))
        with contextlib.suppress(OSError):  # A replica's disk may be read-only.
            for folder in reversed(self.marker(name).parents):
                if not folder.exists():
                    folder.mkdir(mode=0o700, exist_ok=True)
            self.marker(name).write_text(place, "utf-8")

    def former_files(self, name: str) -> list[MemoryFile]:
        places = {self.last(name), str(self._default / f"{quote(name, safe='')}.sqlite")}
        others = [place for place in sorted(places - {self.current(name).place}) if not place.startswith(_POSTGRES)]
        return [MemoryFile(self._setup, Path(place)) for place in others if Path(place).is_file()]

    def names(self) -> list[str]:
        """List the names that memories have been kept under."""
        files = [*self._default.glob("*.place"), *self._default.glob("*.sqlite"), *self._folder.glob("*.sqlite")]
        names = {unquote(file.stem) for file in files}
        if not isinstance(store := self.current(""), MemoryFile):
            names |= {server for server, _ in store.owners()}
        return sorted(names)


class MemoryHome:
    def __init__(self, setup: BuiltinSetup, stored_as: str | None) -> None:
        self._places = _Places(setup)
        self._name = stored_as or setup.name
        self._chosen = stored_as is not None
        self._in_use = {self._name, *(options.get("stored_as") or name for name, options in setup.declared.items())}
        self._store = self._places.current(self._name)
        self._settling = threading.Lock()
        self._settled = False

    @contextlib.contextmanager
    def of(self, caller: str, *, writing: bool = False) -> Iterator[Memories]:
        with self._settling:
            if not self._settled:
                self._settle()
                self._settled = True
        with self._store.of(caller, writing=writing) as memories:
            yield memories

    def _settle(self) -> None:
        last = self._places.last(self._name)
        marker = self._places.marker(self._name)
        left_postgres = last.startswith(_POSTGRES) and last != self._store.place
        # A database under a new address has its memories with it.
        if left_postgres and (isinstance(self._store, MemoryFile) or not self._store.callers()):
            raise ToolError(
                f"The memories are in {last}, which is no longer the `store`. Set it back, or copy the table "
                f"hub_memories to the new database. To go on without them, delete {marker}."
            )
        moved_away = last not in ("", self._store.place) and not (left_postgres or Path(last).is_file())
        if moved_away and not self._store.callers():
            raise ToolError(
                f"The memories were last in {last}, which is not there now. Put that file back. "
                f"To go on without them, delete {marker}."
            )
        for former in self._places.former_files(self._name):
            for caller in former.callers():
                with former.of(caller) as old, self._store.of(caller, writing=True) as new:
                    new.take(old.rows())
            # A copy left behind would keep what is later forgotten or erased.
            Path(former.place).unlink(missing_ok=True)
        if not (last or self._chosen or self._store.callers()):
            self._check_not_renamed()
        if last != self._store.place:
            self._places.note(self._name, self._store.place)

    def _check_not_renamed(self) -> None:
        for name in self._places.names():
            if name in self._in_use:
                continue
            for store in (self._places.current(name), *self._places.former_files(name)):
                if store.callers():
                    raise ToolError(
                        f"This server has no memories, but one called '{name}' left some in {store.place}. In the "
                        f"config, give this server stored_as: {name} to use them, or stored_as: {self._name} to "
                        "start empty."
                    )


def erase(setup: BuiltinSetup, caller: str) -> None:
    """Erase one caller's memories under every name, in the store and in files that have yet to be carried there."""
    places = _Places(setup)
    for name in places.names():
        for store in (places.current(name), *places.former_files(name)):
            if caller in store.callers():
                with store.of(caller, writing=True) as memories:
                    memories.forget_all()
