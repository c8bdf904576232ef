"""Secrets in the system's keychain, which the config names as `${keyring:NAME}`."""

import contextlib

from requisite_hub.errors import ConfigError, describe

SERVICE = "requisite-hub"
_found: dict[str, str] = {}
"""A keychain may be slow, or ask its user, so each secret is read once for each version of the config."""


class NoKeychain(ConfigError):
    """This system has no keychain, or it would not open."""


def available() -> bool:
    """Returns whether this system has a keychain at all."""
    import keyring
    from keyring.backends import fail, null

    return not isinstance(keyring.get_keyring(), fail.Keyring | null.Keyring)


def read(name: str) -> str | None:
    """Returns None if there is no such secret, or no keychain."""
    if name not in _found:
        import keyring

        with contextlib.suppress(keyring.errors.KeyringError):
            if value := keyring.get_password(SERVICE, name):
                _found[name] = value
    return _found.get(name)


def save(name: str, value: str) -> None:
    """Raises `NoKeychain`."""
    import keyring

    _found.pop(name, None)
    try:
        keyring.set_password(SERVICE, name, value)
    except keyring.errors.KeyringError as error:
        raise NoKeychain(f"The system's keychain cannot be used: {describe(error)}") from error


def remove(name: str) -> bool:
    """Returns whether the keychain had it."""
    import keyring

    _found.pop(name, None)
    try:
        keyring.delete_password(SERVICE, name)
    except keyring.errors.KeyringError:
        return False
    return True


def read_afresh() -> None:
    """Makes the next use of each secret ask the keychain again."""
    _found.clear()
