"""Secrets in the system's keychain, which the config names as `${keyring:NAME}`."""

from collections import Counter

from requisite_hub.errors import ConfigError, describe

SERVICE = "requisite-hub"
_found: dict[str, str | None] = {}
"""A keychain may be slow, or ask its user, so a secret that it has is read again only when the config is saved."""
_changes = Counter[str]()


class NoKeychain(ConfigError):
    """This system has no keychain, or it would not open."""


def available() -> bool:
    """Returns whether this system has a keychain at all."""
    import keyring
    from keyring.backends import fail, null

    return not isinstance(keyring.get_keyring(), fail.Keyring | null.Keyring)


def read(name: str) -> str | None:
    """Returns None if there is no such secret, or no keychain."""
    if _found.get(name) is None:
        _ask(name)
    return _found.setdefault(name, None)


def _ask(name: str) -> None:
    import keyring

    try:
        _note(name, keyring.get_password(SERVICE, name) or None)
    except keyring.errors.NoKeyringError:
        _note(name, None)
    except keyring.errors.KeyringError:
        pass  # A keychain that will not open leaves what is known as it is.


def _note(name: str, value: str | None) -> None:
    if name in _found and _found[name] != value:
        _changes[name] += 1
    _found[name] = value


def changes_of(name: str) -> int:
    """Returns how often this process has seen a secret change."""
    return _changes[name]


def save(name: str, value: str) -> None:
    """Raises `NoKeychain`."""
    import keyring

    try:
        keyring.set_password(SERVICE, name, value)
    except keyring.errors.KeyringError as error:
        raise NoKeychain(f"The system's keychain cannot be used: {describe(error)}") from error
    _note(name, value)


def remove(name: str) -> bool:
    """Returns whether the keychain had it."""
    import keyring

    try:
        keyring.delete_password(SERVICE, name)
    except keyring.errors.KeyringError:
        return False
    _note(name, None)
    return True


def read_afresh() -> None:
    """Asks the keychain again for each secret that has been wanted."""
    for name in list(_found):
        _ask(name)
