"""Asks the system where an open file is, and works on the names in an open folder."""

import contextlib
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub.errors import ToolError

_LOCK_WAIT = 20
_BUSY = f"Another program has held this folder for {_LOCK_WAIT} s, so nothing was changed. Try again."

if sys.platform == "win32":
    READING = os.O_RDONLY | os.O_BINARY

    def location(descriptor: int) -> str:
        """Give the real path of an open file."""
        import msvcrt

        import win32file

        path: str = win32file.GetFinalPathNameByHandle(msvcrt.get_osfhandle(descriptor), 0)
        return path.replace("\\\\?\\UNC\\", "\\\\").removeprefix("\\\\?\\")

else:
    import fcntl

    # Opening a pipe would wait for a writer.
    READING = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY

    def location(descriptor: int) -> str:
        """Give the real path of an open file or folder."""
        if sys.platform == "darwin":
            return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0])
        return os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115


class OpenFolder:
    """A folder that stays the same one, whatever is renamed or linked meanwhile. Windows can hold only its path."""

    def __init__(self, path: str) -> None:
        self.descriptor: int | None = None
        if sys.platform == "win32":
            self.path = os.path.realpath(path, strict=True)
        else:
            self.descriptor = os.open(path, READING | os.O_DIRECTORY)
            self.path = location(self.descriptor)

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)

    def at(self, name: str) -> str:
        """Give what names an entry in a call that has `dir_fd=folder.descriptor`."""
        return name if self.descriptor is not None else self.path + os.sep + name

    def scan(self) -> list[os.DirEntry[str]]:
        """List the entries, which can be used until the folder is closed."""
        with os.scandir(self.path if self.descriptor is None else self.descriptor) as found:
            return list(found)

    def stat(self, name: str) -> os.stat_result | None:
        """Give the facts of an entry, which may be a link, or None if there is no such entry."""
        try:
            return os.stat(self.at(name), dir_fd=self.descriptor, follow_symlinks=False)
        except FileNotFoundError:
            return None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads and other hubs from changing files here."""
        if sys.platform == "win32":
            from filelock import FileLock

            with FileLock(Path(tempfile.gettempdir(), f"hub-{files.digest(self.path.lower(), 16)}.lock"), _LOCK_WAIT):
                yield
        else:
            assert self.descriptor is not None
            deadline = time.monotonic() + _LOCK_WAIT
            while not try_lock(self.descriptor):
                if time.monotonic() > deadline:
                    raise ToolError(_BUSY)
                time.sleep(0.002)
            try:
                yield
            finally:
                # A child that is just starting has a copy of the descriptor, so closing it is not enough.
                with contextlib.suppress(OSError):
                    fcntl.flock(self.descriptor, fcntl.LOCK_UN)


def try_lock(descriptor: int) -> bool:
    """Lock an open folder, and tell whether nobody else has it. Some network file systems have no such locks."""
    if sys.platform != "win32":
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            return True
    return True
