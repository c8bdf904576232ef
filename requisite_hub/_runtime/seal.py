"""Seals state that the hub hands to a host and must be able to trust when it comes back."""

import base64
import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json, decode, encode

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Seal:
    def __init__(self, secret: Callable[[], str]) -> None:
        self._secret = secret

    @cached_property
    def _fernet(self) -> "Fernet":
        from cryptography.fernet import Fernet

        key = hashlib.sha256(b"requisite-hub seal " + self._secret().encode()).digest()
        return Fernet(base64.urlsafe_b64encode(key))

    def close(self, state: Json, *bound_to: object) -> str:
        return self._fernet.encrypt(encode([files.fingerprint(*bound_to), state])).decode()

    def open(self, sealed: object, *bound_to: object, max_age: float | None = None) -> Json | None:
        """None unless this hub sealed it, for the same things, recently enough."""
        from cryptography.fernet import InvalidToken

        try:
            token = str(sealed).encode()
            # Base64 readers overlook junk at the end, and changed state must not pass for unchanged.
            if base64.urlsafe_b64encode(base64.urlsafe_b64decode(token)) != token:
                return None
            binding, state = decode(self._fernet.decrypt(token, None if max_age is None else int(max_age) + 1))
        except (InvalidToken, ValueError):
            return None
        return state if binding == files.fingerprint(*bound_to) else None
