"""Each model call, tool call and wait for a person is a step with a JSON outcome."""

from collections.abc import Awaitable, Callable
from typing import Literal

from requisite_hub.core.codec import Json

StepKind = Literal["model", "tool", "function", "wait"]


class Steps:
    """Runs steps directly. A durable run replaces this with steps that are checkpointed and replayed.

    Code that uses steps must therefore be deterministic between them: on replay it has to ask for the same steps
    in the same order. Work that runs side by side takes a `branch` each.
    """

    async def step(self, kind: StepKind, name: str, action: Callable[[], Awaitable[Json]], *, repeatable: bool) -> Json:
        """`repeatable` says whether the action may run again when a crash hid its outcome."""
        return await action()

    def branch(self, key: str) -> "Steps":
        """The steps of one of several concurrent strands. `key` is the same on every replay, and used once."""
        return self
