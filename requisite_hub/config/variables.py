"""`${VAR}` in the config, from the environment, the `.env` beside the config, and the caller."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from requisite_hub.core import secrets
from requisite_hub.core.errors import ConfigError, Unavailable

_VARIABLE = re.compile(r"\$\{([A-Za-z_][\w.]*)(?::-([^}]*))?\}")


class Unset(Unavailable):
    """A variable has no value. That costs only the part of the config which uses it."""


def read_variables(folder: Path) -> dict[str, str]:
    """The environment, over the folder's `.env`. A blank value counts as unset."""
    saved: dict[str, str | None] = {}
    if (path := folder / ".env").is_file():
        from dotenv import dotenv_values

        try:
            saved = dotenv_values(path, encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"{path}: cannot be read as UTF-8 text. Save it as UTF-8.") from error
    return {name: value for source in (saved, os.environ) for name, value in source.items() if value}


def expand(value: Any, variables: Mapping[str, str], key: str = "") -> Any:
    """Fill in every string of some JSON data, and note which values are secrets. Raises `Unset`."""
    if isinstance(value, dict):
        return {name: expand(item, variables, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [expand(item, variables, key) for item in value]
    if not isinstance(value, str):
        return value

    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name not in variables:
            if default is not None:
                return str(default)
            where = "this caller" if name.startswith("caller.") else "the environment or the .env beside the config"
            raise Unset(f"${{{name}}} is not set. Set it for {where}.")
        if secrets.looks_secret(name) or secrets.looks_secret(key):
            secrets.remember(variables[name])
        return variables[name]

    filled = _VARIABLE.sub(fill, value)
    if secrets.looks_secret(key):
        secrets.remember(filled.removeprefix("Bearer "))
    return filled


def names_in(value: Any) -> set[str]:
    """The variables that some JSON data refers to."""
    return {found[1] for found in _VARIABLE.finditer(repr(value))}
