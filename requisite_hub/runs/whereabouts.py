"""Notes where a config or a program keeps its data, so that a change of `store` or `name` loses none unseen."""

import contextlib
import tempfile
from dataclasses import asdict
from pathlib import Path
from types import CodeType

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import decode, encode
from requisite_hub._runtime.redaction import log, redact
from requisite_hub._runtime.seal import Seal
from requisite_hub.config.loading import Config
from requisite_hub.config.project_id import project_id
from requisite_hub.errors import ConfigError
from requisite_hub.store.errors import StoreOutage
from requisite_hub.store.moving import Keeping, left_behind

_first_given: dict[Path, Keeping] = {}
"""What each piece of code gave its first hub in this process, by its note."""
_named_here: set[str] = set()
"""The projects that this process has opened by their `name`."""


def refuse_to_leave_behind(config: Config, seal: Seal) -> None:
    """Raises `ConfigError` if runs, conversations or memories would seem to vanish under this config."""
    now = Keeping(config.store_url(), config.project)
    note = _note_of(config)
    noted = _read(note, seal) if note else None
    if note and noted:
        # A program that makes hubs under several names has not renamed a project.
        if not (config.settings.name and noted.project != now.project and noted.project in _named_here):
            _check(noted, now, f"delete {note} to start afresh")
    else:
        default = Keeping(f"sqlite:///{config.state / 'hub.db'}", config.project)
        _check(default, now, "move that file away to start afresh")
    if config.settings.name:
        _named_here.add(config.project)
    if note and noted != now:
        _write(note, now, seal)


def refuse_to_leave_behind_in_code(config: Config, seal: Seal, maker: CodeType) -> None:
    """Does the same for `Hub(store=, name=)`, by what the function or module `maker` gave in its last process.

    Code that makes hubs for several in one process, such as one for each tenant, has not moved any of them.
    """
    site = files.fingerprint(_place_of(config), maker.co_filename, maker.co_qualname)
    note = files.state_folder() / "stores" / f"{site}.json"
    several = note.with_suffix(".several")
    now = Keeping(config.store_url(), config.project)
    if _first_given.get(note, now) != now:
        with contextlib.suppress(OSError):
            files.write_private(several, b"")
    if note in _first_given or several.exists():
        return
    # Until the code chooses, the place is the file's or the folder's, and only a note that it had chosen can differ.
    unchosen = note.with_suffix(".unchosen")
    chooses = _chosen_in_code(config)
    for earlier in (note, unchosen) if chooses else (note,):
        if (noted := _read(earlier, seal)) and not _is_throwaway(noted, config):
            _check(noted, now, f"delete {earlier} to start afresh. If this code uses several, create {several}")
    current, other = (note, unchosen) if chooses else (unchosen, note)
    if _read(current, seal) != now:
        _write(current, now, seal)
        with contextlib.suppress(OSError):
            other.unlink()
    _first_given[note] = now


def _chosen_in_code(config: Config) -> bool:
    return not {"store", "name"}.isdisjoint(config.overrides)


def _is_throwaway(place: Keeping, config: Config) -> bool:
    """A test gives its hub a new store in the folder for temporary files each time."""
    temporary = tempfile.gettempdir()
    return place.url.startswith(f"sqlite:///{temporary}") and not config.folder.is_relative_to(temporary)


def _place_of(config: Config) -> str:
    """Returns the project's id as it would be without a `name`."""
    if not config.settings.name:
        return config.project
    return project_id(config.path or config.folder)


def _write(note: Path, place: Keeping, seal: Seal) -> None:
    # The address of a Postgres may hold its password.
    data = asdict(place) if place.url.startswith("sqlite") else {"sealed": seal.close(asdict(place), "store")}
    with contextlib.suppress(OSError):
        files.write_private(note, encode(data))


def _note_of(config: Config) -> Path | None:
    if config.path is None or _chosen_in_code(config):
        return None
    return files.state_folder() / "stores" / f"{_place_of(config)}.json"


def _read(note: Path, seal: Seal) -> Keeping | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        data = decode(note.read_bytes())
        return Keeping(**(seal.open(data["sealed"], "store") or {} if "sealed" in data else data))
    return None


def _check(old: Keeping, new: Keeping, remedy: str) -> None:
    if old == new:
        return
    urls = [old.url]
    left = []
    if old.project != new.project:
        state, new_state = (files.state_folder() / "projects" / each.project for each in (old, new))
        _take_pins_along(state / "trusted", new_state / "trusted")
        beside_store = Path(f"{old.url.removeprefix('sqlite:///')}-memory", old.project)
        urls += [f"sqlite:///{file}" for folder in (state / "memory", beside_store) for file in folder.glob("*.sqlite")]
        left += [f"{file} still holds a knowledge base" for file in state.glob("knowledge/*.sqlite")]
    for url in urls:
        try:
            if found := left_behind(Keeping(url, old.project), new):
                left.append(f"{_shown(url)} still holds {' and '.join(found)}")
        except StoreOutage as error:
            log.warning(
                "Runs and conversations were kept in %s, and stay there. It cannot be reached: %s", _shown(url), error
            )
    if left:
        key = "store" if old.project == new.project else "name"
        raise ConfigError(
            f"{key}: {', and '.join(left)}, which the hub would not find with this `{key}`. "
            f"Undo the change to go on with them, or {remedy}."
        )


def _take_pins_along(old: Path, new: Path) -> None:
    """Otherwise a tool that has changed would be trusted afresh."""
    for pins in old.glob("*.json"):
        if not (new / pins.name).exists():
            with contextlib.suppress(OSError):
                files.write_private(new / pins.name, pins.read_bytes(), flush=True)


def _shown(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite":
        return rest.removeprefix("/")
    return redact(f"{scheme}://{rest.partition('?')[0].rpartition('@')[2]}")
