"""Remembers who has each name that two servers want, so that it never leads to the other, even after a restart."""

import contextlib
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import decode, encode


class Owners(dict[str, str]):
    """The owner of every name so far. Only the contested ones are saved."""

    def __init__(self, project_state: Path) -> None:
        self._path = project_state / "owners.json"
        self._contested: dict[str, str] = {}
        with contextlib.suppress(OSError, ValueError):
            self._contested = decode(self._path.read_bytes())
        super().__init__(self._contested)

    def contested(self, name: str) -> None:
        if name in self and self._contested.get(name) != self[name]:
            self._contested[name] = self[name]
            with contextlib.suppress(OSError):
                files.write_private(self._path, encode(self._contested))
