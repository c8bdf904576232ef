"""Keeps a tool's files inside one folder, and away from the secrets within it.

A path can be swapped for a link between a check and its use. So whatever reads or writes opens first, and then judges
where the descriptor really is.
"""

import contextlib
import functools
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from requisite_hub.errors import ConfigError, ToolError
from requisite_hub.tools.builtins import BuiltinSetup
from requisite_hub.tools.descriptors import READING, OpenFolder, location
from requisite_hub.tools.quarantine import HeldPaths, Quarantine
from requisite_hub.tools.withheld import is_ordinary_folder, is_secret, may_be_secret, originals

_OUTSIDE = "'{}' is outside the folder that this server may use. Give a path inside it."
_WITHHELD = "'{}' may hold secrets or the hub's own settings, so it is out of reach."
_HELD = (
    "'{}', or a folder that it is in, changed while a command could see a secret. It is out of reach until the user "
    "deletes the list in {} that names it."
)


class FolderEntry(NamedTuple):
    """One name in a folder. For a link, `is_folder` and `is_file` tell of what it leads to."""

    name: str
    path: str
    is_folder: bool
    is_file: bool
    is_link: bool
    in_reach: bool
    size: int | None


class Confinement:
    """What is in reach: everything under `root`, but for secrets, the `protected` paths, and copies of either."""

    def __init__(self, root: str | Path, protected: Iterable[str | Path] = ()) -> None:
        self.root = Path(root).resolve()
        self.protected_as_named = tuple(Path(path).absolute() for path in protected)
        self.protected = tuple(path.resolve() for path in self.protected_as_named)
        self._top = os.fspath(self.root).rstrip(os.sep)
        # /proc shows the hub's environment and memory as files. A file system may ignore case.
        barred = [os.fspath(path).lower().rstrip(os.sep) for path in (*self.protected, Path("/proc"))]
        self._held_paths = HeldPaths()
        self._root_is_barred = any(f"{self._top.lower()}{os.sep}".startswith(path + os.sep) for path in barred)
        self._protected_in: dict[str, set[str]] = {}
        for path in barred:
            folder, _, name = path.rpartition(os.sep)
            self._protected_in.setdefault(folder, set()).add(name)

    @classmethod
    def for_server(cls, setup: BuiltinSetup, root: str | None) -> Self:
        """Make one from a built-in's `root` option. In a script, no root means the working folder."""
        if not root and setup.serving:
            raise ConfigError("it needs a root folder when the hub is served. Add one, such as root: ~/notes.")
        confinement = cls(setup.path(root) if root else Path.cwd(), setup.protected)
        if not confinement.root.is_dir():
            raise ConfigError(f"its root {confinement.root} is not a folder. Create it, or correct the root.")
        return confinement

    def resolve(self, written: str | Path) -> Path:
        """Give the real path, or raise `ToolError` if it is out of reach. To read the file, use `open`."""
        named = self.root / (Path(written).expanduser() if str(written).startswith("~/") else written)
        try:
            path = Path(os.path.realpath(named))
            # At a loop of links, realpath gives up and leaves the links after it unresolved.
            settled = os.path.realpath(path) == os.fspath(path)
        except ValueError as error:
            raise ToolError(f"{written!r} is not a path.") from error
        except OSError as error:
            raise ToolError(f"'{written}' changed while it was looked up. Try again.") from error
        if not path.is_relative_to(self.root) or not settled:
            raise ToolError(_OUTSIDE.format(written))
        # A link named `.env` is a secret whatever its target is called.
        if not self.allows(path) or (named.is_relative_to(self.root) and not self.allows(named)):
            raise self._refusal(os.fspath(path), written)
        return path

    def allows(self, path: str | Path) -> bool:
        """Judge an absolute path by its names alone: links are not followed, and it need not exist."""
        return self.allows_each([os.fspath(path)])[0]

    def allows_each(self, paths: Iterable[str]) -> list[bool]:
        """Judge many paths as `allows` does, and each of their folders only once."""
        held = self._held_paths.now()
        root_in_reach = not (self._root_is_barred or _is_under(self._top, held))

        @functools.cache
        def suspect_in(folder: str) -> Callable[[str], bool] | None:
            """None for a folder that is out of reach itself."""
            if not (root_in_reach and (folder + os.sep).startswith(self._top + os.sep)):
                return None
            above = self._top
            for name in folder[len(above) :].split(os.sep)[1:]:  # noqa: PTH206
                if self._bars(above, name, held):
                    return None
                above += os.sep + name
            return self._suspect(folder, held)

        verdicts = []
        for path in paths:
            folder, _, name = path.rstrip(os.sep).rpartition(os.sep)
            if suspect := suspect_in(folder):
                verdicts.append(not (name and suspect(name) and self._bars(folder, name, held)))
            else:
                verdicts.append(root_in_reach and path.rstrip(os.sep) == self._top)
        return verdicts

    def open(self, written: str | Path) -> BinaryIO:
        """Open a regular file for reading. Raises `ToolError` if it is out of reach, and else as `open` does."""
        return self.open_entry(os.fspath(self.resolve(written)), str(written))

    def open_entry(self, path: str, shown: str, *, judged: bool = False) -> BinaryIO:
        """Open a real path. If it was `judged` to be in reach, it is judged again only if it leads elsewhere."""
        descriptor = os.open(path, READING)
        try:
            real = location(descriptor)
            if not (judged and real == path):
                self._judge(real, shown)
            facts = os.fstat(descriptor)
            if not stat.S_ISREG(facts.st_mode):
                raise (IsADirectoryError if stat.S_ISDIR(facts.st_mode) else FileNotFoundError)(0, "It is no file")
            if facts.st_nlink > 1 and self._is_protected(facts):
                raise ToolError(_WITHHELD.format(shown))
        except BaseException:
            os.close(descriptor)
            raise
        return os.fdopen(descriptor, "rb", buffering=0)

    @contextlib.contextmanager
    def folder(self, path: str | Path, *, make: bool = False) -> Iterator[OpenFolder]:
        """Open a folder that `resolve` gave. With `make`, it and its parents are made if they are missing."""
        if make and not Path(path).is_dir():
            with self.folder(Path(path).parent, make=True) as parent, contextlib.suppress(FileExistsError):
                self._judge(parent.path + os.sep + Path(path).name, Path(path).name)
                os.mkdir(parent.at(Path(path).name), dir_fd=parent.descriptor)
        with contextlib.closing(OpenFolder(os.fspath(path))) as opened:
            self._judge(opened.path, os.path.basename(path))  # noqa: PTH119
            yield opened

    def entries(self, folder: str | Path, *, sizes: bool = False) -> list[FolderEntry]:
        """List, by name, all that is in a folder that `resolve` gave. Each entry says whether it is in reach."""
        with self.folder(folder) as opened:
            path, held = opened.path.rstrip(os.sep), self._held_paths.now()
            suspect, start = self._suspect(path, held), path + os.sep
            entries = [
                # Most are plain files, and a search of a large tree spends its time here.
                FolderEntry(found.name, start + found.name, False, True, False, True, None)
                if not sizes and found.is_file(follow_symlinks=False) and not suspect(found.name)
                else self._entry(path, found, sizes, held)
                for found in opened.scan()
            ]
        return sorted(entries, key=itemgetter(0))

    def walk(self, folder: str | Path, skip: Callable[[FolderEntry], bool] | None = None) -> Iterator[Path]:
        """Yield each regular file in reach under a folder, in order. Links to folders are not entered."""
        waiting = self.entries(folder)[::-1]
        while waiting:
            entry = waiting.pop()
            if not entry.in_reach or (skip and skip(entry)):
                continue
            if entry.is_file:
                yield Path(entry.path)
            elif entry.is_folder and not entry.is_link and os.access(entry.path, os.R_OK | os.X_OK):
                waiting += self.entries(entry.path)[::-1]

    def hidden(self, listing: dict[str, dict[str, bool]] | None = None) -> Iterator[Path]:
        """Yield the real path of each file and folder under the root that is out of reach, for a sandbox to cover.

        `listing` is filled with the names in each folder that was searched, and whether each is a link.
        """
        held = self._held_paths.now()
        if _is_under(self._top, held):
            raise self._refusal(self._top, ".")
        if self._root_is_barred:
            yield self.root
            return
        waiting = [self._top]
        while waiting:
            folder = waiting.pop()
            try:
                with os.scandir(folder or os.sep) as found:
                    entries = list(found)
            except PermissionError:
                # Its owner could open it again, so what cannot be searched is covered whole.
                yield Path(folder)
                continue
            except (FileNotFoundError, NotADirectoryError):
                continue
            if listing is not None:
                listing[folder or os.sep] = {entry.name: entry.is_symlink() for entry in entries}
            suspect = self._suspect(folder, held)
            for entry in entries:
                if suspect(entry.name) and self._bars(folder, entry.name, held):
                    real = Path(os.path.realpath(entry.path))
                    if real.is_relative_to(self.root) and Path(entry.path).exists():
                        yield real
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)

    def quarantine(self) -> Quarantine:
        """Put the root out of every tool's reach until its `sweep`, for a sandbox whose cover has come off."""
        return Quarantine(self.root)

    def is_quarantined(self, path: str | Path) -> bool:
        """Tell whether a real path is held out of reach by a quarantine."""
        return _is_under(os.fspath(path), self._held_paths.now())

    def has_hard_links(self) -> bool:
        """Tell whether a protected file has another name, so that no file can be judged by its path alone."""
        return any(stat.S_ISREG(facts.st_mode) and facts.st_nlink > 1 for facts in self._protected_facts())

    def _judge(self, real: str, shown: str) -> None:
        # Linux adds this to the path of a file that was removed after it was opened.
        for path in {real, real.removesuffix(" (deleted)")}:
            if not self.allows(path):
                raise self._refusal(path, shown)

    def _refusal(self, real: str, shown: str | Path) -> ToolError:
        if not Path(real or os.sep).is_relative_to(self.root):
            return ToolError(_OUTSIDE.format(shown))
        return ToolError((_HELD if self.is_quarantined(real) else _WITHHELD).format(shown, self._held_paths.folder))

    def _suspect(self, folder: str, held: frozenset[str]) -> Callable[[str], bool]:
        """Give a quick test that every name passes which `_bars` might bar in this folder."""
        is_ordinary = is_ordinary_folder(folder) and folder.lower() not in self._protected_in
        return may_be_secret if is_ordinary and folder not in _folders_of(held) else bool

    def _bars(self, folder: str, name: str, held: frozenset[str]) -> bool:
        if held and folder + os.sep + name in held:
            return True
        protected = self._protected_in.get(folder.lower())
        return is_secret(folder, name) or (protected is not None and not protected.isdisjoint(originals(name)))

    def _is_protected(self, facts: os.stat_result) -> bool:
        """A hard link is the same file under another name."""
        return any(os.path.samestat(facts, protected) for protected in self._protected_facts())

    def _protected_facts(self) -> list[os.stat_result]:
        found = []
        for path in (*self.protected, self.root / ".env"):
            with contextlib.suppress(OSError):
                found.append(path.stat())
        return found

    def _entry(self, folder: str, found: os.DirEntry[str], sizes: bool, held: frozenset[str]) -> FolderEntry:
        path = folder + os.sep + found.name
        is_link = found.is_symlink()
        try:
            barred = self._bars(folder, found.name, held)
            in_reach = not barred and (not is_link or self.allows(os.path.realpath(path)))
            size = found.stat().st_size if sizes and in_reach and found.is_file() else None
            return FolderEntry(found.name, path, found.is_dir(), found.is_file(), is_link, in_reach, size)
        except OSError:  # It has gone since it was listed, or is a loop of links.
            return FolderEntry(found.name, path, False, False, is_link, False, None)


@functools.lru_cache(maxsize=1)
def _folders_of(paths: frozenset[str]) -> set[str]:
    return {path.rpartition(os.sep)[0] for path in paths}


def _is_under(path: str, folders: Iterable[str]) -> bool:
    return any((path + os.sep).startswith(folder.rstrip(os.sep) + os.sep) for folder in folders)
