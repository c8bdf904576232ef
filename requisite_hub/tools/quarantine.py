"""Keeps from every tool what a command may have written while it could see a secret. Nothing is moved or deleted.

Each incident has a list of paths in the state folder, which all hubs obey until the user deletes it.
"""

import contextlib
import json
import os
import re
import secrets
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
        name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{secrets.token_hex(3)}"
        self.list_file = Path(HeldPaths().folder, f"{name}.json")
        self._whole_root = self.list_file.with_suffix(".root.json")
        _write_list(self._whole_root, [self._root])

    def sweep(self, since: float, before: Listing, covered: Container[str]) -> bool:
        """Hold all that has changed since then where it lies, and tell whether anything has.

        The user may have saved, made or renamed a file just then too, and that cannot be told from the command's work.
        """
        held: set[str] = set()
        before = {self._root: (), **before}
        for path, reached, facts in self._changed(since, covered):
            folder, name = os.path.split(path)
            if path != self._root and folder not in before:
                # Its name is in a new folder, so the first of the new folders above it is what counts.
                path = next(os.fspath(above) for above in Path(path).parents if os.fspath(above.parent) in before)
                held.update((path, os.path.dirname(path)))  # noqa: PTH120
                continue
            was_there = path == self._root or name in before[folder]
            if was_there and facts and stat.S_ISDIR(facts.st_mode) and _wiped(reached):
                continue
            held.add(path)
            # A new name, or where a link leads, may itself be the secret, and its folder would show that.
            if not was_there or (facts and stat.S_ISLNK(facts.st_mode)):
                held.add(folder)
        if held:
            _write_list(self.list_file, sorted(held))
        self._whole_root.unlink()
        return bool(held)

    def _changed(self, since: float, covered: Container[str]) -> Iterator[tuple[str, str, os.stat_result | None]]:
        """Yield each path, a way to it that no link can divert, and its facts, which are None if it cannot be read."""
        if sys.platform != "linux":
            raise NotImplementedError("Only Linux has a sandbox.")
        yield self._root, self._root, os.lstat(self._root) if os.access(self._root, os.R_OK | os.X_OK) else None
        for folder, folders, others, descriptor in os.fwalk(self._root):
            folders[:] = [name for name in folders if os.path.join(folder, name) not in covered]  # noqa: PTH118
            for name in (*folders, *others):
                path, reached = os.path.join(folder, name), f"/proc/self/fd/{descriptor}/{name}"  # noqa: PTH118
                with contextlib.suppress(FileNotFoundError):
                    facts = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                    # Some file systems keep only whole seconds, or even ones.
                    is_recent = facts.st_ctime + 2 * facts.st_ctime.is_integer() >= since
                    # An editor's backup of the secret is out of reach by its name.
                    if is_recent and path not in covered and path.removesuffix("~") not in covered:
                        closed = stat.S_ISDIR(facts.st_mode) and not os.access(reached, os.R_OK | os.X_OK)
                        yield path, reached, None if closed else facts


def _wiped(folder: str) -> bool:
    """Reset a folder's times, which can hold text too, and tell whether it is now sure to hold none."""
    try:
        os.utime(folder, follow_symlinks=False)
    except OSError:
        return False
    return not any(key.startswith("user.") for key in _attributes(folder))


def _attributes(path: str) -> list[str]:
    with contextlib.suppress(OSError):  # The file system has none.
        if sys.platform == "linux":
            return os.listxattr(path, follow_symlinks=False)
    return []


def _write_list(file: Path, paths: list[str]) -> None:
    files.write_private(file, json.dumps(paths, indent=0).encode(), flush=True)
