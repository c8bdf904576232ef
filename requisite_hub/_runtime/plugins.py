"""Finds what packages register through entry points. The hub's own parts arrive the same way."""

import functools
from importlib.metadata import EntryPoint, entry_points


@functools.cache
def registered(kind: str) -> dict[str, EntryPoint]:
    """The entry points of the group `requisite_hub.<kind>`, by name."""
    return {point.name: point for point in entry_points(group=f"requisite_hub.{kind}")}
