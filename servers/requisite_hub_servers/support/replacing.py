"""Replaces a file in one step, so that a reader or a crash finds the old file or the new, and no edit is lost."""

import contextlib
import os
import secrets
import stat
import sys
from collections.abc import Callable

from requisite_hub import Confinement, ToolError
from requisite_hub_servers.support.text import open_file, read_bytes, version_of


def replace_file(confinement: Confinement, path: str, content: bytes | Callable[[bytes], bytes]) -> int:
    """Write these bytes, or what a function makes of the present ones. Gives the size of the new file."""
    file = confinement.resolve(path)
    if file == confinement.root or path.endswith("/"):
        raise ToolError(f"'{path}' is not a plain file. Give the path of a file.")
    try:
        with confinement.folder(file.parent, make=not callable(content)) as folder, folder.locked():
            if not confinement.allows(folder.path.rstrip(os.sep) + os.sep + file.name):
                raise ToolError(f"'{path}' is out of reach.")
            before = folder.stat(file.name)
            if before and not stat.S_ISREG(before.st_mode):
                raise ToolError(f"'{path}' is not a plain file. Give the path of a file.")
            # Renaming over a file needs no right to write to it.
            if before and not (os.access(file, os.W_OK) and before.st_mode & 0o222):
                raise ToolError(f"'{path}' is read-only.")
            if callable(content):
                with open_file(confinement, path) as opened:
                    content = content(read_bytes(opened, path))
            inside = folder.descriptor
            temporary = folder.at(f".{secrets.token_hex(8)}.tmp")
            try:
                _write_new(temporary, inside, content, before)
                # An editor takes no lock.
                if version_of(folder.stat(file.name)) != version_of(before):
                    raise ToolError(f"Another program changed '{path}' just now, so it was left alone. Read it again.")
                os.replace(temporary, folder.at(file.name), src_dir_fd=inside, dst_dir_fd=inside)
            except BaseException:
                with contextlib.suppress(OSError):
                    os.unlink(temporary, dir_fd=inside)
                raise
    except OSError as error:
        raise ToolError(f"'{path}' could not be written, and is unchanged: {error.strerror}.") from error
    return len(content)


def _write_new(name: str, folder: int | None, data: bytes, like: os.stat_result | None) -> None:
    with open(name, "xb", opener=lambda path, flags: os.open(path, flags, 0o666, dir_fd=folder)) as file:
        if like and sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.fchown(file.fileno(), like.st_uid, like.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(like.st_mode))
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
