"""What hubs and `login` tell each other about a sign-in. It holds no token, and needs nothing of OAuth loaded."""

import contextlib
from pathlib import Path

from requisite_hub._runtime import files


def folder_of(user: str) -> Path:
    return files.state_folder() / "oauth" / "users" / files.fingerprint(user)


def has_records(user: str) -> bool:
    return folder_of(user).exists()


class SignInRecord:
    def __init__(self, user: str, url: str, client_id: str | None) -> None:
        self.user = user
        self.url = url
        self.client_id = client_id
        name = files.fingerprint(url, client_id)
        self._signed_in = folder_of(user) / f"{name}.signed-in"
        self._scopes = folder_of(user) / f"{name}.scopes"

    def stamp(self) -> files.Stamp:
        """Returns what changes with every sign-in, or None if there is none."""
        return files.stamp(self._signed_in)

    def note_sign_in(self, sealed_place: str) -> None:
        with contextlib.suppress(OSError):
            files.write_private(self._signed_in, sealed_place.encode())

    def wanted_scopes(self) -> list[str]:
        """Returns the scopes for which calls have been refused since the last sign-in."""
        try:
            return self._scopes.read_text("utf-8").split()
        except (OSError, ValueError):
            return []

    def want_scopes(self, scopes: tuple[str, ...]) -> None:
        known = self.wanted_scopes()
        if not set(scopes) <= set(known):
            with contextlib.suppress(OSError):
                files.write_private(self._scopes, " ".join(dict.fromkeys([*known, *scopes])).encode())

    def forget_wanted_scopes(self) -> None:
        self._scopes.unlink(missing_ok=True)

    def delete(self) -> None:
        self.forget_wanted_scopes()
        self._signed_in.unlink(missing_ok=True)
