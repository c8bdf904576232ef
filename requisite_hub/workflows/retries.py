"""Takes a failed step again, as long as nothing that it did could be done twice."""

import functools
import itertools
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import Scope
from requisite_hub.core.ledger import Ledger
from requisite_hub.core.retrying import pause_before
from requisite_hub.core.runs import Run, Runnable, Runner
from requisite_hub.errors import CapabilityError, ConfigError, LimitError
from requisite_hub.workflows.nodes import Node
from requisite_hub.workflows.steps import Answer, Branch, StepRefused, WorkflowStep

T = TypeVar("T")
_FINAL = (StepRefused, CapabilityError, ConfigError, LimitError)


async def retrying(retries: int, branch: Branch, work: Callable[[Branch], Awaitable[T]]) -> T:
    run = branch.run
    for attempt in itertools.count(1):
        ledger = Ledger(run.name, branch.run.ledger)
        try:
            return await work(replace(branch, run=replace(run, ledger=ledger)))
        except Exception as error:
            if attempt > retries or isinstance(error, _FINAL) or ledger.is_stopped:
                raise
            if written := await _first_unsafe(ledger, run):
                error.add_note(f"It was not tried again, since '{written}' may have changed something.")
                raise
        finally:
            branch.run.ledger.stopped |= ledger.stopped
        run = branch.run.branch(f"retry-{attempt}")
        # As a step, the pause shows in the run's record, and a replay does not sit through it again.
        await run.step("function", f"pause before retry {attempt}", functools.partial(_pause, attempt), repeatable=True)
    raise AssertionError("The attempts never run out.")


async def _pause(attempt: int) -> Json:
    await pause_before(attempt)
    return {}


async def _first_unsafe(ledger: Ledger, run: Run) -> str | None:
    for kind, name in ledger.written:
        if not (kind == "tool" and run.steps.safe_to_repeat and await run.steps.safe_to_repeat(name)):
            return name
    return None


class RetriedStep(WorkflowStep):
    def __init__(self, step: WorkflowStep, retries: int) -> None:
        self._step = step
        self._retries = retries
        self.name = step.name
        self.binding = step.binding

    @property
    def description(self) -> str:  # type: ignore[override]
        return self._step.description

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        return await retrying(self._retries, branch, lambda attempt: self._step.answer(text, state, attempt, name))

    def describe(self) -> Json:
        return self._step.describe()

    def scope(self, runner: Runner) -> Scope:
        return self._step.scope(runner)

    def templates(self) -> list[Any]:
        return self._step.templates()

    def mapped(self) -> Iterator[Runnable]:
        return self._step.mapped()

    def runnables(self) -> list[Runnable]:
        return self._step.runnables()


class RetriedNode(Node):
    def __init__(self, node: Node, retries: int) -> None:
        self._node = node
        self._retries = retries
        self.steps = node.steps
        self.writes = node.writes

    async def act(self, state: Json, branch: Branch) -> Json:
        return await retrying(self._retries, branch, functools.partial(self._node.act, state))

    def scopes(self, runner: Runner) -> list[Scope]:
        return self._node.scopes(runner)

    def describe(self) -> Json:
        return self._node.describe()
