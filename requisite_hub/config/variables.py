"""`${VAR}` in the config, from the environment, the `.env` beside the config, the keychain and the caller."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from requisite_hub._runtime import redaction
from requisite_hub._runtime.codec import to_text
from requisite_hub.config import keychain
from requisite_hub.config.document import read_text
from requisite_hub.core.context import Caller
from requisite_hub.errors import ConfigError, Unavailable

VARIABLE = re.compile(r"\$\$\{|\$\{(?:env:(?!-))?((?:keyring:(?!-))?[A-Za-z_][\w.]*)(?::-((?:\$\{[^{}]*\}|[^}])*+))?\}")
"""`$${` stands for `${` itself. A default may hold a variable."""
_PLAIN_NAME = re.compile(
    r"(^|_)(models?|provider|host|region|user(name)?|name|db|database|schema|org|owner|repo|project|env|version|tz)$",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(
    r"[A-Za-z]?[a-z]{1,11}|[A-Z]{1,12}|[\d.]{1,12}"  # A word or a number
    r"|(?:~|\.\.?|[A-Za-z]:|[a-z+]+://[\w.:-]*)?(?:[/\\][\w .~-]{0,23})*+"  # A path or an address, with no long part
)
_KEYCHAIN = "keyring:"
_IN_KEYCHAIN = re.compile(r"\$\{keyring:([\w.]+)")
_ADDRESS = re.compile(r"://(?:[^\s?]*@)?([^\s?#;]+)")
_private: set[str] = set()
"""Values in `.env` that become secrets once they are used, whatever they are called."""


class Unset(Unavailable):
    """A variable has no value. That costs only the part of the config which uses it."""


def read_dotenv(path: Path, passed_over: list[str] | None = None) -> dict[str, str]:
    from requisite_hub.config import dotenv_file

    saved = dotenv_file.parse(path, read_text(path), passed_over)
    _private.update(value for name, value in saved.items() if not _is_plain(name, value))
    return saved


def _is_plain(name: str, value: str) -> bool:
    return bool(_PLAIN_VALUE.fullmatch(value) or (_PLAIN_NAME.search(name) and "://" not in value))


def _remember(secret: str) -> None:
    """A server that is given `Authorization: Bearer x` or `?key=x` may print x alone."""
    if VARIABLE.fullmatch(secret):  # It was left to be filled in later, and messages must be able to name it.
        return
    redaction.remember(secret)
    redaction.remember_in(secret)


def remember_inherited(environment: Mapping[str, str]) -> None:
    """Notes the credentials among a command's variables. Most are none, so only a name or a login counts."""
    for name, value in environment.items():
        if (redaction.looks_secret(name) or re.search("://.*@", value)) and not _is_plain(name, value):
            redaction.remember_in(value, name)


def caller_variables(caller: Caller) -> dict[str, str]:
    """Returns `caller.id`, `caller.secrets.NAME` and `caller.attributes.NAME`. What is blank counts as unset."""
    variables = {"caller.id": caller.id}
    for name, secret in caller.secrets.items():
        variables[f"caller.secrets.{name}"] = secret
    for name, value in caller.attributes.items():
        if value is not None:
            variables[f"caller.attributes.{name}"] = value if isinstance(value, str) else to_text(value)
    return {name: value for name, value in variables.items() if value}


def _value_of(name: str, variables: Mapping[str, str]) -> str | None:
    if name in variables or not name.startswith(_KEYCHAIN):
        return variables.get(name)
    # Where there is no keychain, `secret set` writes to the `.env`.
    name = name.removeprefix(_KEYCHAIN)
    return keychain.read(name) or variables.get(name)


def _unset(name: str) -> Unset:
    if name.startswith(_KEYCHAIN):
        advice = f"Run: requisite-hub secret set {name.removeprefix(_KEYCHAIN)}"
    elif name.startswith("caller."):
        advice = "Set it for this caller."
    else:
        advice = "Set it in the environment or in the .env beside the config."
    return Unset(f"${{{name}}} is not set. {advice}")


def read_variables(folder: Path, passed_over: list[str] | None = None) -> dict[str, str]:
    """The environment, over the folder's `.env`. A blank value counts as unset.

    Given `passed_over`, what is wrong with the file is noted there and not raised.
    """
    try:
        saved = read_dotenv(path, passed_over) if (path := folder / ".env").is_file() else {}
    except ConfigError as error:
        if passed_over is None:
            raise
        saved = {}
        passed_over.append(str(error))
    return {name: value for source in (saved, os.environ) for name, value in source.items() if value}


def expand(value: Any, variables: Mapping[str, str], key: str = "") -> Any:
    """Fill in every string of some JSON data, and note which values are secrets. Raises `Unset`."""
    if isinstance(value, dict):
        own = value.get("env") if "command" in value else None
        # Launchers such as mcp-remote fill in their own arguments from the `env` that they are given.
        for_args = {**{name: f"${{{name}}}" for name in own}, **variables} if isinstance(own, dict) else variables
        return {
            name: expand(item, for_args if name == "args" else variables, str(name)) for name, item in value.items()
        }
    if isinstance(value, list):
        return [expand(item, variables, key) for item in value]
    if not isinstance(value, str):
        return value

    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name is None:
            return "${"
        text = _value_of(name, variables)
        if text is None:
            if default is not None:
                return VARIABLE.sub(fill, default)
            raise _unset(name)
        if redaction.looks_secret(name) or redaction.looks_secret(key) or text in _private:
            _remember(text)
        return text

    filled = VARIABLE.sub(fill, value)
    if redaction.looks_secret(key):
        _remember(filled.removeprefix("Bearer "))
    if password := re.match(r"[\w+]+://[^/:@]*:([^/]+)@", filled):
        redaction.remember(password[1])
    return filled


def values_in(value: Any, variables: Mapping[str, str]) -> dict[str, object]:
    """Returns something that changes when a variable or a secret in some JSON data does. No keychain is asked."""
    values: dict[str, object] = {name: variables.get(name) for name in names_in(value)}
    for name in _IN_KEYCHAIN.findall(repr(value)):
        values[_KEYCHAIN + name] = variables.get(name), keychain.changes_of(name)
    return values


def addresses_in(value: Any, variables: Mapping[str, str]) -> dict[str, list[str]]:
    """Returns the hosts and paths that the variables in some JSON data hold, with no login or query."""
    names = names_in(value) | {_KEYCHAIN + name for name in _IN_KEYCHAIN.findall(repr(value))}
    return {name: found for name in names if (found := _ADDRESS.findall(_value_of(name, variables) or ""))}


def literal(text: str) -> str:
    """Returns text in which `expand` fills in nothing."""
    return text.replace("${", "$${")


def names_in(value: Any, *, needed: bool = False) -> set[str]:
    """Returns the variables in some JSON data, but for the keychain's. `needed` leaves out those with a default."""
    names = set()
    for found in VARIABLE.finditer(repr(value)):
        name, default = found.groups()
        if name and not name.startswith(_KEYCHAIN) and not (needed and default is not None):
            names.add(name)
        if default:
            names |= names_in(default, needed=needed)
    return names
