"""`${VAR}` in the config, from the environment, the `.env` beside the config, and the caller."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from requisite_hub._runtime import redaction
from requisite_hub.config.document import read_text
from requisite_hub.errors import ConfigError, Unavailable

VARIABLE = re.compile(r"\$\$\{|\$\{(?:env:(?!-))?([A-Za-z_][\w.]*)(?::-((?:\$\{[^{}]*\}|[^}])*+))?\}")
"""`$${` stands for `${` itself. A default may hold a variable."""
_PLAIN_NAME = re.compile(
    r"(^|_)(models?|provider|host|region|user(name)?|name|db|database|schema|org|owner|repo|project|env|version|tz)$",
    re.IGNORECASE,
)
_PLAIN_VALUE = re.compile(
    r"[A-Za-z]?[a-z]{1,11}|[A-Z]{1,12}|[\d.]{1,12}"  # A word or a number
    r"|(?:~|\.\.?|[A-Za-z]:|[a-z+]+://[\w.:-]*)?(?:[/\\][\w .~-]{0,23})*+"  # A path or an address, with no long part
)
_SECRET_PART = re.compile(r"""(?:([\w-]++)["']?\s*[=:]\s*["']?)?(Bearer |Basic )?([^\s"'&;,?{}]*+)""")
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
    for label, scheme, part in _SECRET_PART.findall(secret):
        if scheme or redaction.looks_secret(label):
            redaction.remember(part)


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
        if name not in variables:
            if default is not None:
                return VARIABLE.sub(fill, default)
            where = "this caller" if name.startswith("caller.") else "the environment or the .env beside the config"
            raise Unset(f"${{{name}}} is not set. Set it for {where}.")
        if redaction.looks_secret(name) or redaction.looks_secret(key) or variables[name] in _private:
            _remember(variables[name])
        return variables[name]

    filled = VARIABLE.sub(fill, value)
    if redaction.looks_secret(key):
        _remember(filled.removeprefix("Bearer "))
    if password := re.match(r"[\w+]+://[^/:@]*:([^/]+)@", filled):
        redaction.remember(password[1])
    return filled


def names_in(value: Any, *, needed: bool = False) -> set[str]:
    """The variables that some JSON data refers to. `needed` leaves out those that have a default."""
    names = set()
    for found in VARIABLE.finditer(repr(value)):
        name, default = found.groups()
        if name and not (needed and default is not None):
            names.add(name)
        if default:
            names |= names_in(default, needed=needed)
    return names
