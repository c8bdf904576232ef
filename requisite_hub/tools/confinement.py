"""Keeps a tool's paths inside one folder, and away from the secrets within it."""

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

from requisite_hub.errors import ConfigError, ToolError
from requisite_hub.tools.builtins import BuiltinSetup

_SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", "_netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.kdbx", "*.tfstate", ".*_history"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker"),
    *(".claude.json", ".credentials.json", ".mcp.json", "mcp.json", "claude_desktop_config.json", ".codex"),
    # These hold every past version of every file, and settings that name programs for git to run.
    *(".git", ".gitconfig"),
)
_TEMPLATES = (".env.example", ".env.sample", ".env.template")
_matches_secret = re.compile("|".join(map(fnmatch.translate, _SECRETS)), re.IGNORECASE).match


@functools.lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    return _matches_secret(name) is not None and name not in _TEMPLATES


def _as_prefix(path: str | Path) -> str:
    """Without case, since a file system may ignore it."""
    return os.fspath(path).lower().rstrip(os.sep) + os.sep


class Confinement:
    """What is in reach: everything under `root`, but for files named like secrets and the `protected` paths."""

    def __init__(self, root: str | Path, protected: Iterable[str | Path] = ()) -> None:
        self.root = Path(root).resolve()
        self.protected = tuple(Path(path).resolve() for path in protected)
        self._inside = os.fspath(self.root).rstrip(os.sep) + os.sep
        # /proc shows the hub's environment and memory as files.
        self._outside = tuple(map(_as_prefix, (*self.protected, Path("/proc"))))

    @classmethod
    def for_server(cls, setup: BuiltinSetup, root: str | None) -> Self:
        """From a built-in's `root` option. In a script, none means the working folder."""
        if not root and setup.serving:
            raise ConfigError("it needs a root folder when the hub is served. Add one, such as root: ~/notes.")
        confinement = cls(setup.path(root) if root else Path.cwd(), setup.protected)
        if not confinement.root.is_dir():
            raise ConfigError(f"its root {confinement.root} is not a folder. Create it, or correct the root.")
        return confinement

    def resolve(self, written: str | Path) -> Path:
        """The real path, with every link followed. Raises `ToolError` if it is out of reach."""
        named = self.root / (Path(written).expanduser() if str(written).startswith("~/") else written)
        try:
            path = Path(os.path.realpath(named))
        except ValueError as error:
            raise ToolError(f"{written!r} is not a path.") from error
        # At a loop of links, realpath gives up and leaves the links after it unresolved.
        if not path.is_relative_to(self.root) or os.path.realpath(path) != os.fspath(path):
            raise ToolError(f"'{written}' is outside the folder that this server may use. Give a path inside it.")
        # A link named `.env` is a secret whatever its target is called.
        if not self.allows(path) or (named.is_relative_to(self.root) and not self.allows(named)):
            raise ToolError(f"'{written}' may hold secrets or the hub's own settings, so it is out of reach.")
        return path

    def allows(self, path: str | Path) -> bool:
        """Judges an absolute path by its text alone: links are not followed, and it need not exist."""
        text = os.fspath(path) + os.sep
        if not text.startswith(self._inside) or text.lower().startswith(self._outside):
            return False
        return not any(map(_is_secret, text[len(self._inside) : -1].split(os.sep)))  # noqa: PTH206

    def entries(self, folder: str | Path) -> list[os.DirEntry[str]]:
        """What is in reach in a folder that `resolve` gave, by name."""
        with os.scandir(folder) as found:
            return sorted(filter(self._shows, found), key=lambda entry: entry.name)

    def walk(self, folder: str | Path, skip: Callable[[os.DirEntry[str]], bool] | None = None) -> Iterator[Path]:
        """Each regular file in reach under a folder, in order. Links to folders are not entered."""
        waiting = self.entries(folder)[::-1]
        while waiting:
            entry = waiting.pop()
            if skip and skip(entry):
                continue
            if entry.is_file():
                yield Path(entry.path)
            elif entry.is_dir(follow_symlinks=False) and os.access(entry.path, os.R_OK | os.X_OK):
                waiting += self.entries(entry.path)[::-1]

    def hidden(self) -> Iterator[Path]:
        """The real path of each file and folder under the root that is out of reach, for a sandbox to cover."""
        if not self.allows(self.root):
            yield self.root
            return
        waiting = [os.fspath(self.root)]
        while waiting:
            folder = waiting.pop()
            try:
                with os.scandir(folder) as found:
                    entries = list(found)
            except PermissionError:
                # Its owner could open it again, so what cannot be searched is covered whole.
                yield Path(folder)
                continue
            except FileNotFoundError:
                continue
            for entry in entries:
                if self._bars(entry):
                    real = Path(os.path.realpath(entry.path))
                    if real.is_relative_to(self.root) and Path(entry.path).exists():
                        yield real
                elif entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)

    def _bars(self, entry: os.DirEntry[str]) -> bool:
        return _is_secret(entry.name) or (entry.path + os.sep).lower().startswith(self._outside)

    def _shows(self, entry: os.DirEntry[str]) -> bool:
        if self._bars(entry):
            return False
        return not entry.is_symlink() or (self.allows(os.path.realpath(entry.path)) and Path(entry.path).exists())
