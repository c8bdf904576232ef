"""A cache for things that cannot be hashed, and are not changed."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ByIdentity(Generic[T]):
    """Remembers a conversion of the last few objects. Holding each keeps its id from being used again."""

    def __init__(self, convert: Callable[[Any], T], size: int = 64) -> None:
        self._convert = convert
        self._size = size
        self._known: dict[int, tuple[object, T]] = {}

    def __call__(self, source: object) -> T:
        entry = self._known.pop(id(source), None) or (source, self._convert(source))
        self._known[id(source)] = entry
        if len(self._known) > self._size:
            del self._known[next(iter(self._known))]
        return entry[1]
