"""Holds the places of protected files that do not exist yet, since a sandbox can cover only what is there."""

import contextlib
import os
import stat
import sys
from pathlib import Path

from requisite_hub import Confinement, ToolError

_RUN_OUTSIDE = (".env", ".envrc", ".git", ".mcp.json", "hub.yaml")
"""What the hub, a host, git or a shell would act on if it appeared in the root."""
_SETTINGS = (".yaml", ".yml", ".json", ".jsonc", ".toml", ".py")
_MARK = stat.S_ISVTX | 0o700
"""The mode by which another hub, or this one after a crash, knows a placeholder."""


class Placeholders:
    """An empty folder stands for each settings file: git, hosts and the hub all take that for no file."""

    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._descriptors: dict[Path, int] = {}

    @property
    def held(self) -> list[Path]:
        return list(self._descriptors)

    def hold(self) -> None:
        root = self._confinement.root
        for named in self._confinement.protected_as_named:
            for path in (named, *named.parents):
                if path.is_symlink() and path.parent.resolve().is_relative_to(root):
                    raise ToolError(
                        f"The hub reaches a file of its own through the link {path}, which a command could replace. "
                        "Choose a root without that link, or set write: false."
                    )
        for path in dict.fromkeys((*(root / name for name in _RUN_OUTSIDE), *self._confinement.protected)):
            if path == root or not self._confinement.allows(path.parent):
                continue
            try:
                self._reserve(path)
            except OSError as error:
                if os.access(root, os.W_OK):  # Otherwise no command can create it either.
                    raise ToolError(f"{path} cannot be covered, so nothing was run: {error.strerror}.") from error

    def close(self) -> None:
        """Remove those that no other command is using: removing one would uncover it in that command's sandbox."""
        for path, descriptor in self._descriptors.items():
            with contextlib.suppress(OSError):
                _lock(descriptor, alone=True)
                if os.path.samestat(os.fstat(descriptor), path.lstat()):
                    path.rmdir()
            os.close(descriptor)
        self._descriptors.clear()

    def _reserve(self, path: Path) -> None:
        if path.name in _RUN_OUTSIDE or path.suffix in _SETTINGS:
            while not self._share(path):
                pass
        elif not os.path.lexists(path):
            # The hub may need its store or its state folder during the command, so these are made for good.
            is_file = (path.suffix and not path.name.endswith("-memory")) or self._is_database(path)
            with self._confinement.folder(path.parent, make=True) as folder, contextlib.suppress(FileExistsError):
                if is_file:
                    os.close(os.open(path.name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder.descriptor))
                else:
                    os.mkdir(path.name, 0o700, dir_fd=folder.descriptor)

    def _is_database(self, path: Path) -> bool:
        return path.name.endswith(("-wal", "-shm", "-journal")) or Path(f"{path}-wal") in self._confinement.protected

    def _share(self, path: Path) -> bool:
        """Make or join the placeholder, unless the real thing is there. False if it was being removed just then."""
        with self._confinement.folder(path.parent, make=True) as folder:
            with contextlib.suppress(FileExistsError):
                os.mkdir(path.name, _MARK, dir_fd=folder.descriptor)
            found = folder.stat(path.name)
            if found and not (stat.S_ISDIR(found.st_mode) and found.st_mode & stat.S_ISVTX):
                return True
            try:
                descriptor = os.open(path.name, os.O_RDONLY, dir_fd=folder.descriptor)
            except FileNotFoundError:
                return False
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(os.close, descriptor)
            _lock(descriptor, alone=False)
            if not os.fstat(descriptor).st_nlink:
                return False
            on_failure.pop_all()
        self._descriptors[path] = descriptor
        return True


def _lock(descriptor: int, *, alone: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, (fcntl.LOCK_EX | fcntl.LOCK_NB) if alone else fcntl.LOCK_SH)
