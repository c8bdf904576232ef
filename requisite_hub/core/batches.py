"""The items of a `Map`, as a durable run hands them to its hub's queue."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.core.ledger import BudgetError
from requisite_hub.core.questions import RunError

R = TypeVar("R")


class CopiedStateError(RunError):
    """A hook keeps something in `context.state`, of which each queued item has only a copy."""


FAILURES_OF_THE_RUN = (BudgetError, CopiedStateError)
"""No `Map` collects these, and no item starts after one."""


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
