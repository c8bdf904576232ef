"""Where the hub keeps things, and how it writes them."""

import contextlib
import hashlib
import json
import os
import secrets
import stat
import tempfile
from pathlib import Path

import platformdirs

from requisite_hub.errors import ConfigError

_APP = platformdirs.PlatformDirs("requisite-hub", appauthor=False)


def _folder(kind: str, usual: Path) -> Path:
    home = os.environ.get("REQUISITE_HUB_HOME")
    return Path(home).expanduser().absolute() / kind if home else usual


def config_folder() -> Path:
    return _folder("config", _APP.user_config_path)


def state_folder() -> Path:
    """For what cannot be made again: runs, memory and tokens."""
    return _folder("state", _APP.user_state_path)


def cache_folder() -> Path:
    return _folder("cache", _APP.user_cache_path)


def private_folder(path: Path) -> Path:
    """Make a folder, and each missing parent, that only its owner can enter."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def private_file(path: Path) -> Path:
    """Make an empty file that only its owner can read, unless it is there already."""
    private_folder(path.parent)
    if not path.exists():
        path.touch(mode=0o600)
    return path


def private_opener(path: str, flags: int) -> int:
    """An `opener` for `open`. A file that it makes is readable by its owner alone."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, data: bytes, *, flush: bool = False) -> None:
    """Replaces a file in one step, readable by its owner alone, and makes its folder if need be."""
    private_folder(path.parent)
    write_atomically(path, data, flush=flush)


def write_atomically(path: Path, data: bytes, *, mode: int | None = None, flush: bool = False) -> None:
    """Replaces a file in one step, so that nobody sees half of it. Without a `mode`, only its owner can read it.

    `flush` is for what cannot be made again: without it, a power cut may leave the file empty.
    """
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            if flush:
                file.flush()
                os.fsync(file.fileno())
        if mode is not None:
            temporary.chmod(mode)
        temporary.replace(path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


Stamp = tuple[int, int, int] | None


def stamp(path: Path) -> Stamp:
    """Returns something that changes when a file does. Anything but a regular file counts as absent."""
    try:
        facts = path.stat()
    except OSError:
        return None
    return (facts.st_mtime_ns, facts.st_size, facts.st_ino) if stat.S_ISREG(facts.st_mode) else None


def digest(text: str, length: int) -> str:
    """A few hex digits that keep shortened names apart."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:length]


def fingerprint(*values: object) -> str:
    """A name for JSON data that is safe in a path and gives nothing of it away."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:24]


def home_secret() -> str:
    """Made once for all the hubs of one user."""
    path = state_folder() / "secret"
    if not path.exists():
        draft = path.with_name(f"secret.{secrets.token_hex(8)}")
        write_private(draft, secrets.token_urlsafe(32).encode(), flush=True)
        with contextlib.suppress(FileExistsError):  # Another hub got there first, and its secret stands.
            os.link(draft, path)
        draft.unlink()
    secret = path.read_text()
    if not secret.strip():
        raise ConfigError(
            f"{path} is empty, so anyone could forge what it seals. Put it back from a backup, "
            "or delete it to have a new one made, and sign in to your servers again."
        )
    return secret
