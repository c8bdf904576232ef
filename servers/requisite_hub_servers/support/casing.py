"""Upper and lower case in SQL for every alphabet. SQLite's own functions know A to Z alone."""

import fnmatch
import functools
import re
import sqlite3
from collections.abc import Callable
from typing import Any

_WILDCARDS = {"%": "*", "_": "?"}


def add_casing(connection: sqlite3.Connection) -> None:
    """Replace `lower`, `upper`, `LIKE` and `COLLATE NOCASE`."""
    connection.create_function("lower", 1, functools.partial(_changed, str.lower), deterministic=True)
    connection.create_function("upper", 1, functools.partial(_changed, str.upper), deterministic=True)
    for count in (2, 3):
        connection.create_function("like", count, _like, deterministic=True)
    connection.create_collation("NOCASE", lambda a, b: (a.lower() > b.lower()) - (a.lower() < b.lower()))


def _changed(change: Callable[[str], str], value: Any) -> str | None:
    return None if value is None else change(str(value))


def _like(pattern: Any, value: Any, escape: str | None = "") -> bool | None:
    if pattern is None or value is None or escape is None:
        return None
    return _compiled(str(pattern), escape).match(str(value)) is not None


@functools.lru_cache(maxsize=64)
def _compiled(pattern: str, escape: str) -> "re.Pattern[str]":
    """It goes by way of a glob, whose translation cannot backtrack for long."""
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    glob = "".join(_WILDCARDS.get(piece) or re.sub(r"[*?[]", r"[\g<0>]", piece[-1]) for piece in pieces)
    return re.compile(fnmatch.translate(glob), re.IGNORECASE)
