"""Remembers who has each name that two servers want, so that it never leads to the other, even after a restart."""

from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import decode, encode
from requisite_hub._runtime.redaction import log


class Owners(dict[str, str]):
    """The owner of every name so far. Only the contested ones are saved."""

    def __init__(self, project_state: Path) -> None:
        self._path = project_state / "owners.json"
        self._contested = self._load()
        self._unsaved = False
        super().__init__(self._contested)

    def _load(self) -> dict[str, str]:
        try:
            saved = decode(self._path.read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError):
            saved = None
        if not isinstance(saved, dict):
            log.warning("%s is damaged. A name that two servers want goes to the first in the config.", self._path)
            return {}
        return {name: owner for name, owner in saved.items() if isinstance(owner, str)}

    def contested(self, name: str) -> None:
        if name in self and self._contested.get(name) != self[name]:
            self._contested[name] = self[name]
            self._unsaved = True

    def save(self) -> None:
        """Write the file once for a whole list of names."""
        if not self._unsaved:
            return
        self._unsaved = False
        try:
            files.write_private(self._path, encode(self._contested))
        except OSError as error:
            log.warning(
                "%s cannot be saved, so names that two servers want may move at a restart: %s", self._path, error
            )
