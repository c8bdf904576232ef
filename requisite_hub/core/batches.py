"""The items of a `Map`, as a durable run hands them to its hub's queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from requisite_hub._runtime.codec import Json

R = TypeVar("R")


@dataclass(frozen=True)
class Batch(Generic[R]):
    """Runs of one runnable, which depend on nothing but their own prompt and options."""

    name: str
    """What the workflow calls the step."""
    runnable: R
    """One of its workflow's `mapped()`, where another hub finds it too."""
    items: Sequence[tuple[str, Json]]
    """The prompt and the options of each run. They are JSON."""
    at_once: int
    keep_going: bool
    """Whether items still start after one has failed. Those in flight always get to their end."""
