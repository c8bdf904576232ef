"""A document's metadata, and the filters on it. Every store matches both through the same tags."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from requisite_hub._runtime import files
from requisite_hub.errors import ConfigError

Value = str | int | float | bool
Metadata = Mapping[str, Value | Sequence[Value]]
"""As a filter, it takes the documents that have, for each of its keys, that value or one of those in the list."""
TagFilter = Sequence[Sequence[str]]
"""A document passes if it has one tag from each group."""
LARGEST = 8000
"""Bytes of JSON. Pinecone keeps 40 KB with a chunk, its text and terms included."""
MOST_VALUES = 200


def checked(given: Metadata, what: str) -> dict[str, Any]:
    """Give a copy that is plain JSON. Raises `ConfigError`, so that a slip in a filter never widens it."""
    advice = "Give a dict of text, numbers, booleans or lists of those, such as {'tenant': 'acme'}."
    if not isinstance(given, Mapping):
        raise ConfigError(f"`{what}` is {type(given).__name__}. {advice}")
    plain = {key: list(value) if isinstance(value, list | tuple | set) else value for key, value in given.items()}
    for key, value in plain.items():
        if not isinstance(key, str) or key.startswith("$") or not all(map(_is_value, _values(value))):
            raise ConfigError(f"`{what}` has {key!r}: {value!r:.80}. {advice}")
    if len(json.dumps(plain)) > LARGEST or sum(len(_values(value)) for value in plain.values()) > MOST_VALUES:
        raise ConfigError(f"`{what}` may have {MOST_VALUES} values and {LARGEST} bytes as JSON. Shorten it.")
    return plain


def tag_groups(metadata: Metadata) -> list[list[str]]:
    """Give a tag for each value, grouped by key. Being digests, tags are never syntax to a store."""
    return [[_tag(key, one) for one in _values(value)] for key, value in metadata.items()]


def tags(metadata: Metadata) -> list[str]:
    """Give all the tags of a document."""
    return [tag for group in tag_groups(metadata) for tag in group]


def passes(metadata: Metadata, where: TagFilter) -> bool:
    """Tell whether a document with this metadata passes a filter."""
    own = set(tags(metadata)) if where else set()
    return not any(map(own.isdisjoint, where))


def _values(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_value(value: object) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))


def _tag(key: str, value: Value) -> str:
    return files.fingerprint(key, int(value) if isinstance(value, float) and value.is_integer() else value)
