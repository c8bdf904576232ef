"""Reads what can be read of a YAML or JSON config that does not parse, entry by entry."""

import re
import textwrap
from pathlib import Path
from typing import Any

from requisite_hub.config.document import ConfigDocument
from requisite_hub.errors import ConfigError

_HEAD = re.compile(r"""(\s*)(?:"([^"]+)"|'([^']+)'|([^\s"'#:{\[-][^\s:]*))\s*:(?:\s|$)""")
_COMMENT = re.compile(r"\s*(#|//|$)")
_DEEPEST = 5


def salvaged(text: str, good: Any) -> Any:
    """Returns the file's data, with the `good` data in the place of each entry that cannot be read."""
    return _mapping([line for line in text.splitlines() if not _COMMENT.match(line)], good, 1)


def _mapping(lines: list[str], good: Any, depth: int) -> Any:
    entries = _entries(lines)
    if not entries or depth > _DEEPEST:
        return good
    data: dict[str, Any] = {}
    for key, entry in entries:
        before = good.get(key) if isinstance(good, dict) else None
        try:
            value = ConfigDocument.parse(Path("entry.yaml"), textwrap.dedent("\n".join(entry)).rstrip(", ")).get(key)
        except ConfigError:
            value = _mapping(entry[1:], before, depth + 1)
        is_repeated = isinstance(value, dict) and isinstance(data.get(key), dict)
        data[key] = data[key] | value if is_repeated else value
    return data


def _entries(lines: list[str]) -> list[tuple[str, list[str]]]:
    """Splits lines at each key that is indented no further than the first."""
    entries: list[tuple[str, list[str]]] = []
    level = 0
    for line in lines:
        head = _HEAD.match(line)
        if head and (not entries or len(head[1]) <= level):
            level = level if entries else len(head[1])
            entries.append((head[2] or head[3] or head[4], [line]))
        elif entries and line.startswith(" " * level):  # Any other closes the mapping that these are in.
            entries[-1][1].append(line)
    return entries
