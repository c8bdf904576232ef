"""`${VAR}` in the config, from the environment, the `.env` beside the config, and the caller."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from requisite_hub.config.document import read_text
from requisite_hub.core import secrets
from requisite_hub.core.errors import Unavailable

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:env:(?!-))?([A-Za-z_][\w.]*)(?::-([^}]*))?\}")
"""`$${` stands for `${` itself."""


class Unset(Unavailable):
    """A variable has no value. That costs only the part of the config which uses it."""


def read_dotenv(path: Path) -> dict[str, str]:
    from requisite_hub.config import dotenv_file

    return dotenv_file.parse(path, read_text(path))


def read_variables(folder: Path) -> dict[str, str]:
    """The environment, over the folder's `.env`. A blank value counts as unset."""
    saved = read_dotenv(path) if (path := folder / ".env").is_file() else {}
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
    return {found[1] for found in _VARIABLE.finditer(repr(value)) if found[1]}
