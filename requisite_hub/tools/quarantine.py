"""Keeps from every tool what a command may have written while it could see a secret. Nothing is deleted.

Each incident has a list of paths in the state folder, which all hubs obey until the user deletes it.
"""

import contextlib
import json
import os
import re
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub.errors import ToolError

Listing = Mapping[str, Container[str]]
"""The names that were in each folder before the command."""
_IS_LIST = re.compile(r"\d.*\.json").fullmatch


class HeldPaths:
    """The paths that the lists hold out of reach. A list never changes under its name."""

    def __init__(self) -> None:
        self.folder = os.fspath(files.state_folder() / "quarantine")
        self._read: tuple[list[str], frozenset[str]] = [], frozenset()

    def now(self) -> frozenset[str]:
        while True:
            names = os.listdir(self.folder) if os.access(self.folder, os.R_OK) else []  # noqa: PTH208
            if names == self._read[0]:
                return self._read[1]
            try:
                texts = [Path(self.folder, name).read_bytes() for name in names if _IS_LIST(name)]
                self._read = names, frozenset(path for text in texts for path in json.loads(text))
            except FileNotFoundError:
                pass  # Another list has just taken its place.
            except ValueError as error:
                raise ToolError(f"A list in {self.folder} is not JSON. Mend it, or delete it.") from error


class Quarantine:
    """One incident. All of the root is out of reach from when this is made until `sweep` has ended."""

    def __init__(self, root: Path) -> None:
        self._root = os.fspath(root)
        self.place = Path(HeldPaths().folder, f"{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(3)}")
        self._whole_root = self.place.with_suffix(".root.json")
        _write_list(self._whole_root, [self._root])

    def sweep(self, since: float, before: Listing, covered: Container[str]) -> tuple[int, int]:
        """Move what is new since then to `place`, hold what was changed where it lies, and count each.

        The user may have saved a file just then too, which is why one that was there before is never moved.
        """
        held: list[str] = []
        moved = 0
        for path, reached, facts in self._changed(since, covered):
            folder, name = os.path.split(path)
            was_there = path == self._root or name in before.get(folder, ())
            try:
                if was_there and facts and stat.S_ISDIR(facts.st_mode):
                    # A folder's times and attributes can hold text too.
                    os.utime(reached, follow_symlinks=False)
                    if not any(key.startswith("user.") for key in _attributes(reached)):
                        continue
                elif facts and not (was_there and stat.S_ISREG(facts.st_mode)):
                    target = self.place / os.path.relpath(path, self._root)
                    files.private_folder(target.parent)
                    shutil.move(reached, target)
                    moved += 1
                    continue
            except OSError:
                pass
            held.append(path if was_there else self._known_above(path, before))
        if held:
            _write_list(self.place.with_suffix(".json"), held)
        self._whole_root.unlink()
        return moved, len(held)

    def _known_above(self, path: str, before: Listing) -> str:
        """The name of a new file may itself be the secret, so its whole folder is held."""
        return next(folder for folder in map(os.fspath, Path(path).parents) if folder in before or folder == self._root)

    def _changed(self, since: float, covered: Container[str]) -> Iterator[tuple[str, str, os.stat_result | None]]:
        """Yield each path, a way to it that no link can divert, and its facts, which are None if it cannot be read."""
        yield self._root, self._root, os.lstat(self._root) if os.access(self._root, os.R_OK | os.X_OK) else None
        for folder, folders, others, descriptor in os.fwalk(self._root):
            folders[:] = [name for name in folders if os.path.join(folder, name) not in covered]  # noqa: PTH118
            for name in (*folders, *others):
                path, reached = os.path.join(folder, name), f"/proc/self/fd/{descriptor}/{name}"  # noqa: PTH118
                with contextlib.suppress(FileNotFoundError):
                    facts = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                    # Some file systems keep only whole seconds, or even ones.
                    if path not in covered and facts.st_ctime + 2 * facts.st_ctime.is_integer() >= since:
                        closed = stat.S_ISDIR(facts.st_mode) and not os.access(reached, os.R_OK | os.X_OK)
                        yield path, reached, None if closed else facts


def _attributes(path: str) -> list[str]:
    with contextlib.suppress(OSError):  # The file system has none.
        if sys.platform == "linux":
            return os.listxattr(path, follow_symlinks=False)
    return []


def _write_list(file: Path, paths: list[str]) -> None:
    files.write_private(file, json.dumps(paths, indent=0).encode(), flush=True)
