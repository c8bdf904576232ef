"""Published names. Each depends on its own server and tool alone, so it never moves when others come or go."""

import re
import unicodedata

from requisite_hub._runtime.files import digest

LONGEST = 40
"""Hosts put a prefix of their own in front, and refuse a total above 60 to 64."""
_SHORTEST_PREFIX = 7


def clean(name: str) -> str:
    """Only `A-Za-z0-9_-`. Where letters had to go, as in Chinese, a digest keeps names apart."""
    if name.isascii() and name.replace("-", "_").isidentifier():
        return name
    letters = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    cleaned = re.sub(r"[^A-Za-z0-9_-]+", "_", letters)
    return cleaned if letters.isascii() and cleaned else f"{cleaned.strip('_')}_{digest(name, 6)}".lstrip("_")


def _parts(prefix: str, tool: str) -> tuple[str, str]:
    prefix, tool = clean(prefix), clean(tool)
    repeats = tool == prefix or tool.startswith((f"{prefix}_", f"{prefix}-"))
    return prefix, tool[len(prefix) :] if repeats else f"_{tool}"


def full_name(prefix: str, tool: str) -> str:
    """The name before shortening, which is what patterns match."""
    return "".join(_parts(prefix, tool))


def published_name(prefix: str, tool: str) -> str:
    head, tail = _parts(prefix, tool)
    room = max(LONGEST - len(tail), _SHORTEST_PREFIX)
    if len(head) > room:
        head = head[: room - 4] + digest(prefix, 4)
    name = head + tail
    return name if len(name) <= LONGEST else f"{name[: LONGEST - 7]}_{digest(f'{prefix}.{tool}', 6)}"


def may_publish(prefix: str, name: str) -> bool:
    """Whether some tool under this prefix could have this name."""
    return name.startswith(clean(prefix)[: _SHORTEST_PREFIX - 4 if len(name) == LONGEST else None])
