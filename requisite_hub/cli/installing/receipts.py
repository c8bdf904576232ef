"""What each `install` changed in a host's files, with backups, so that `uninstall` can give it back."""

import hashlib
import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.config.section import Where
from requisite_hub.errors import HubError

FORMAT = 2
"""Format 1 lacks the fields after `files`."""


def digest(data: bytes | None) -> str:
    return hashlib.sha256(data or b"").hexdigest()


@dataclass
class Receipt:
    moved: list[str] = field(default_factory=list)
    """Servers taken out of the host's file."""
    rules: list[tuple[str, list[str], str]] = field(default_factory=list)
    """Each rule added: its file, its list and its text."""
    files: dict[str, tuple[str | None, str]] = field(default_factory=dict)
    """For each of the host's files: its backup if it existed, and a digest of what took its place."""
    moved_from_folders: list[list[str]] = field(default_factory=list)
    """The keys of each server that Claude Code kept for one folder."""
    keys: list[tuple[str, list[str]]] = field(default_factory=list)
    """Each rule added to a table: its file and its keys."""
    texts: list[tuple[str, str]] = field(default_factory=list)
    """Each rule added as text: its file and that text."""

    def note_moved(self, where: Where) -> None:
        if len(where) == 2:
            self.moved.append(str(where[1]))
        else:
            self.moved_from_folders.append([*map(str, where)])


def _path(host_file: Path) -> Path:
    return files.state_folder() / "installs" / f"{files.fingerprint(host_file)}.json"


def load(host_file: Path) -> list[Receipt]:
    """Oldest first."""
    if not (path := _path(host_file)).exists():
        return []
    saved = json.loads(path.read_bytes())
    if saved["format"] > FORMAT:
        raise HubError(f"{path} was written by a later version of requisite-hub. Upgrade, then try again.")
    return [Receipt(**receipt) for receipt in saved["receipts"]]


def save(host_file: Path, receipts: list[Receipt]) -> None:
    files.write_private(_path(host_file), json.dumps({"format": FORMAT, "receipts": [*map(asdict, receipts)]}).encode())


def back_up(changes: FileChanges) -> dict[Path, Path]:
    """Backups hold credentials, so they go to the hub's private folder and not beside a project's file."""
    folder, backups = files.state_folder() / "backups", {}
    for path in changes.paths:
        if (data := changes.before[path]) is not None:
            backups[path] = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{digest(data)[:8]}-{path.name.lstrip('.')}"
            files.write_private(backups[path], data)
    return backups
