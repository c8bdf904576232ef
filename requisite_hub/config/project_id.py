"""The id under which a project's runs, memory and pins are kept. It follows a project whose folder is moved."""

import contextlib
import heapq
import json
import os
import time
from pathlib import Path
from typing import Annotated, Required, TypedDict

import msgspec

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json

_NEIGHBOURS = 20
"""How many of the folder's entries are noted, to know it again after the config itself was edited."""
_SAVING_NS = 10**9
"""An editor renames a file just after writing it. That is no copy, and the editor would mind a new time."""


class _Note(TypedDict, total=False):
    id: Required[Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{24}$")]]
    path: str
    config: str
    folder: str
    neighbours: list[str]
    has_twins: bool


def project_id(config: Path) -> str:
    """Returns the id of this config, or of a folder that stands for one, and notes where it is in case it moves."""
    config = config.resolve()
    usual = files.fingerprint(config)
    try:
        return _noted_id(config, usual)
    except OSError:
        return usual  # The config is not written yet, or nothing can be kept on this machine.


def _noted_id(config: Path, usual: str) -> str:
    folder = files.state_folder() / "places"
    path = folder / f"{usual}.json"
    noted = _read(path)
    marks = _marks(config)
    if "path" in noted:
        if noted.get("config") == marks["config"]:
            return str(noted["id"])
        chosen = noted["id"]
    elif not noted and (files.state_folder() / "projects" / usual).exists():
        chosen = usual
    else:
        chosen = _take_over(folder, marks) or noted.get("id") or usual
    with contextlib.suppress(OSError):
        marks = {"has_twins": not _set_apart(config, is_new="path" not in noted), **_marks(config)}
        files.write_private(path, json.dumps({"id": chosen, "path": str(config), **marks}).encode())
    return str(chosen)


def _set_apart(config: Path, *, is_new: bool) -> bool:
    """Gives a copied config a time of its own, and returns whether it has one.

    All copies of a template have its time and text, so the next one would pass for this one, moved to another disk.
    """
    stat = config.stat()
    if config.is_dir() or stat.st_ctime_ns - stat.st_mtime_ns <= (0 if is_new else _SAVING_NS):
        return True
    try:
        os.utime(config, ns=(stat.st_atime_ns, time.time_ns()))
    except OSError:
        return False
    return True


def _read(path: Path) -> Json:
    """A damaged note counts as none."""
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return dict(msgspec.json.decode(path.read_bytes(), type=_Note))
    return {}


def _marks(config: Path) -> Json:
    """Returns what a move keeps and a new project would not have. An inode alone is soon used again."""
    folder, name = (config, "") if config.is_dir() else (config.parent, config.name)
    neighbours = []
    for entry in heapq.nsmallest(_NEIGHBOURS, folder.iterdir(), key=str):
        with contextlib.suppress(OSError):
            stat = entry.lstat()
            neighbours.append(f"{entry.name} {stat.st_ino} {stat.st_ctime_ns}")  # No copy has the same ctime.
    if name:
        content = f"{config.stat().st_mtime_ns} {files.digest(config.read_bytes().decode('latin-1'), 16)}"
    else:  # All empty folders look alike, so one of those is known by its place alone.
        content = files.fingerprint(neighbours or folder)
    return {"config": content, "folder": f"{folder.stat().st_ino} {name}", "neighbours": neighbours}


def _take_over(folder: Path, marks: Json) -> str | None:
    """Returns the id of a config that has left its place and is this one. A copy gets an id of its own."""
    for path in folder.glob("*.json"):
        noted = _read(path)
        if "path" in noted and _is_same(noted, marks) and not Path(noted["path"]).exists():
            # Whatever is put in the old place later is another project.
            successor = files.fingerprint(noted["id"], noted["path"], "moved")
            files.write_private(path, json.dumps({"id": successor}).encode())
            return str(noted["id"])
    return None


def _is_same(noted: Json, marks: Json) -> bool:
    if noted.get("config") == marks["config"] and not noted.get("has_twins"):
        return True
    return noted.get("folder") == marks["folder"] and not set(noted.get("neighbours", ())).isdisjoint(
        marks["neighbours"]
    )
