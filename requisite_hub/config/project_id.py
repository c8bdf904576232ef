"""The id under which a config's runs, memory and pins are kept. It follows a config whose folder is moved."""

import contextlib
import itertools
import json
import os
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json

_NEIGHBOURS = 20
"""How many of the folder's entries are noted, to know it again after the config itself was edited."""


def project_id(config: Path) -> str:
    """Returns the id of the config at this path, and notes where it is for the day that it moves."""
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
        files.write_private(path, json.dumps({"id": chosen, "path": str(config), **marks}).encode())
    return str(chosen)


def _read(path: Path) -> Json:
    with contextlib.suppress(OSError, ValueError):
        noted = json.loads(path.read_bytes())
        if isinstance(noted, dict) and "id" in noted:
            return noted
    return {}


def _marks(config: Path) -> Json:
    """Returns what a move keeps and a new project would not have. An inode alone is soon used again."""
    text = files.digest(config.read_bytes().decode("latin-1"), 16)
    neighbours = []
    with os.scandir(config.parent) as entries:
        for entry in itertools.islice(entries, _NEIGHBOURS):
            with contextlib.suppress(OSError):
                neighbours.append(f"{entry.name} {entry.inode()} {entry.stat(follow_symlinks=False).st_mtime_ns}")
    return {
        "config": f"{config.stat().st_mtime_ns} {text}",
        "folder": f"{config.parent.stat().st_ino} {config.name}",
        "neighbours": neighbours,
    }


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
    if noted.get("config") == marks["config"]:
        return True
    return noted.get("folder") == marks["folder"] and not set(noted["neighbours"]).isdisjoint(marks["neighbours"])
