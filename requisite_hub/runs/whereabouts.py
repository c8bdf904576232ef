"""Notes where a config keeps its runs and conversations, so that a change of `store` or `name` loses none unseen."""

import contextlib
from dataclasses import asdict
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import decode, encode
from requisite_hub._runtime.redaction import log, redact
from requisite_hub._runtime.seal import Seal
from requisite_hub.config.loading import Config
from requisite_hub.config.project_id import project_id
from requisite_hub.errors import ConfigError
from requisite_hub.store.errors import StoreOutage
from requisite_hub.store.moving import Keeping, left_behind


def refuse_to_leave_behind(config: Config, seal: Seal) -> None:
    """Raises `ConfigError` if runs or conversations would seem to vanish under this config."""
    now = Keeping(config.store_url(), config.project)
    note = _note_of(config)
    noted = _read(note, seal) if note else None
    if note is None or noted is None:
        default = config.state / "hub.db"
        _check(Keeping(f"sqlite:///{default}", config.project), now, "move that file away")
    elif noted.project == now.project or note.stem in (noted.project, now.project):  # Else it names another project.
        _check(noted, now, f"delete {note}")
    if note and noted != now:
        # The address of a Postgres may hold its password.
        data = asdict(now) if now.url.startswith("sqlite") else {"sealed": seal.close(asdict(now), "store")}
        with contextlib.suppress(OSError):
            files.write_private(note, encode(data))


def _note_of(config: Config) -> Path | None:
    """A program that chooses the store or name itself may use one file for several."""
    if config.path is None or {"store", "name"} & config.overrides.keys():
        return None
    place = project_id(config.path) if config.settings.name else config.project
    return files.state_folder() / "stores" / f"{place}.json"


def _read(note: Path, seal: Seal) -> Keeping | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        data = decode(note.read_bytes())
        return Keeping(**(seal.open(data["sealed"], "store") or {} if "sealed" in data else data))
    return None


def _check(old: Keeping, new: Keeping, remedy: str) -> None:
    if old == new:
        return
    where = _shown(old.url)
    try:
        left = left_behind(old, new)
    except StoreOutage as error:
        log.warning("Runs and conversations were kept in %s, and stay there. It cannot be reached: %s", where, error)
        return
    if left:
        key = "store" if old.project == new.project else "name"
        raise ConfigError(
            f"{key}: {where} still holds {' and '.join(left)}, which the hub would not find with this `{key}`. "
            f"Undo the change to go on with them, or {remedy} to start afresh."
        )


def _shown(url: str) -> str:
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite":
        return rest.removeprefix("/")
    return redact(f"{scheme}://{rest.partition('?')[0].rpartition('@')[2]}")
