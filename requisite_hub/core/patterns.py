"""Shell-style name patterns, as `allow` and `deny` use them."""

import fnmatch
import re
from collections.abc import Iterable


def is_pattern(name: str) -> bool:
    """Returns whether this may stand for more than one name."""
    return any(mark in name for mark in "*?[")


class Patterns:
    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.written = tuple(patterns)
        self._match = re.compile("|".join(map(fnmatch.translate, self.written)) or "(?!)").match

    def match(self, *names: str) -> bool:
        """Whether any pattern matches any of the names."""
        return any(map(self._match, names))

    def __bool__(self) -> bool:
        return bool(self.written)
