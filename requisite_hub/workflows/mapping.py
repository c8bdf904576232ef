"""`Map`: one step, taken for each item of a list that is found at run time."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, Literal

from requisite_hub._runtime.codec import Json, decode
from requisite_hub._runtime.redaction import redact
from requisite_hub.agents.shared import shared_of
from requisite_hub.core.batches import FAILURES_OF_THE_RUN, Batch
from requisite_hub.core.calls import side_by_side
from requisite_hub.core.context import Scope
from requisite_hub.core.effects import as_stored
from requisite_hub.core.home import ENCLOSING
from requisite_hub.core.retrying import checked_retries
from requisite_hub.core.runs import Run, Runnable, Runner, RunResult
from requisite_hub.core.templates import alone, placeholders
from requisite_hub.core.tools import Permission
from requisite_hub.errors import ConfigError, LimitError, describe
from requisite_hub.workflows import templates
from requisite_hub.workflows.code import Code
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.parameters import copied
from requisite_hub.workflows.retries import RetriedStep
from requisite_hub.workflows.steps import Answer, Ask, Branch, Function, Steppable, WorkflowStep, as_step

MOST_ITEMS = 100_000
_Outcome = Answer | Exception | None


class Map(WorkflowStep):
    """A step that takes another step for each item of a list. Its answer is the list of their answers, in order."""

    def __init__(
        self,
        step: Steppable,
        *,
        over: str = "{answer}",
        prompt: str | None = None,
        at_once: int = 8,
        on_error: Literal["fail", "collect"] = "fail",
        retries: int = 0,
        permission: Permission | None = None,
    ) -> None:
        """`over` names the list. Each item is the step's `{item}` and, unless `prompt` says otherwise, its prompt.

        After a failure no more items start, and the step fails. With `on_error="collect"`, all are taken, and the
        answer of one that failed is `{"error": why}`. `retries` and `permission` are for each item.
        """
        if alone(over) is None:
            raise ConfigError(f"A Map goes over one placeholder, such as '{{docs}}', and not over {over!r:.80}.")
        if type(at_once) is not int or at_once < 1:
            raise ConfigError(f"at_once must be a whole number of at least 1, not {at_once!r}.")
        if on_error not in ("fail", "collect"):
            raise ConfigError(f"A Map's on_error is 'fail' or 'collect', not {on_error!r:.80}.")
        self._given = step
        self._over = over
        self._at_once = at_once
        self._collects = on_error == "collect"
        self._set_up(prompt, retries, permission)

    def _set_up(self, prompt: str | None, retries: int, permission: Permission | None) -> None:
        self._prompt = prompt
        self._retries = checked_retries(retries)
        self._permission = permission
        step = as_step(self._given, permission=permission or Permission.MUTATING)
        if isinstance(step, Function):
            step = _ItemFunction(step.code, as_text=prompt is not None or step.code.takes_text)
        self._step = RetriedStep(step, retries) if retries else step
        self._item = _Item(self._step)
        self.name = step.name
        self.binding = step.binding
        self.is_yes_or_no = step.is_yes_or_no

    def with_options(self, prompt: str | None, retries: int, permission: Permission | None) -> "Map":
        """Returns a copy with the options that it was added to a workflow with, which are for each item."""
        twin = copy.copy(self)
        twin._set_up(prompt or self._prompt, retries or self._retries, permission or self._permission)
        return twin

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        shared = templates.part_read_by([self._prompt, *self._step.templates()], state)
        inputs = []
        for item in self._items(state, name):
            values = {**shared, "item": item}
            inputs.append((templates.text_of(templates.fill(self._prompt or "{item}", values)), values))
        outcomes = await self._queued(inputs, branch.run, name) if branch.run.steps.durable and inputs else None
        if outcomes is None:
            outcomes = await self._here(inputs, branch.run, name)
        answers = []
        for index, outcome in enumerate(outcomes):
            if isinstance(outcome, Answer):
                answers.append(outcome.value)
            elif isinstance(outcome, FAILURES_OF_THE_RUN):
                raise outcome
            elif outcome is not None and not self._collects:
                message = f"'{name}' failed at item {index + 1} of {len(inputs)}: {describe(outcome)}"
                raise WorkflowError(message) from outcome
            else:
                answers.append({"error": redact(describe(outcome)) if outcome else "It was not started."})
        return Answer(templates.text_of(answers), answers)

    def _items(self, state: Json, name: str) -> list[Any]:
        items = templates.fill(self._over, state)
        if items is None and self._over.endswith("?}"):
            return []
        if isinstance(items, str):  # An answer that has no structure of its own is text.
            with contextlib.suppress(ValueError):
                items = decode(items)
        if not isinstance(items, list | tuple):
            hint = f" Name one of its keys: {', '.join(map(str, items))}." if isinstance(items, dict) else ""
            raise WorkflowError(f"'{name}' goes over {self._over}, which is no list: {items!r:.80}.{hint}")
        if len(items) > MOST_ITEMS:
            raise LimitError(
                f"'{name}' was given {len(items):,} items, and a Map takes {MOST_ITEMS:,}. Split the list."
            )
        return list(items)

    async def _here(self, inputs: list[tuple[str, Json]], run: Run, name: str) -> list[_Outcome]:
        outcomes: list[_Outcome] = [None] * len(inputs)
        waiting = enumerate(inputs)
        failed = False

        async def work() -> None:
            nonlocal failed
            for index, (text, values) in waiting:
                if failed:
                    return
                try:
                    outcomes[index] = await self._step.answer(text, values, Branch(run.branch(f"item-{index}")), name)
                except Exception as error:
                    outcomes[index] = error
                    failed = failed or not self._collects or isinstance(error, FAILURES_OF_THE_RUN)

        await side_by_side(work() for _ in range(min(self._at_once, len(inputs))))
        return outcomes

    async def _queued(self, inputs: list[tuple[str, Json]], run: Run, name: str) -> list[_Outcome] | None:
        try:
            items = [(text, {"state": as_stored(values)}) for text, values in inputs]
        except ValueError as error:
            raise WorkflowError(f"'{name}' has an item that a durable run cannot store: {error}.") from error
        batch = Batch[Runnable](name, self._item, items, self._at_once, self._collects)
        results = await run.runner.run_batch(batch, run.branch("queue"))
        if results is None:
            return None
        return [Answer(one.content, one.output) if isinstance(one, RunResult) else one for one in results]

    def describe(self) -> Json:
        return {"map": self._over, "prompt": self._prompt, "step": self._step.describe(), "collects": self._collects}

    def scope(self, runner: Runner) -> Scope:
        return self._step.scope(runner)

    def templates(self) -> list[Any]:
        inner = placeholders([self._prompt, *self._step.templates()])
        return [self._over, *(f"{{{each.path}{'?' * each.optional}}}" for each in inner if each.name != "item")]

    def mapped(self) -> Iterator[Runnable]:
        yield self._item

    def runnables(self) -> list[Runnable]:
        return self._step.runnables()


class _ItemFunction(Function):
    """Is given the item as its type says, and its answer is what it returns, None included."""

    def __init__(self, code: Code, *, as_text: bool) -> None:
        super().__init__(code)
        self._as_text = as_text

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        # A queued item is a copy, so here too the function's changes must not reach the list that it came from.
        item = text if self._as_text else copied(state["item"])
        value = await self.code.step(item, branch.run, is_item=True)
        return Answer(templates.text_of(value), value)


class _Item(Runnable):
    """What a hub's queue runs for one item."""

    kind = "item"

    def __init__(self, step: WorkflowStep) -> None:
        self._step = step
        self._scope = Scope()
        self.name = f"{step.name}[]"

    def scope(self, runner: Runner) -> Scope:
        scope = self._step.scope(runner)
        if vars(scope) != vars(self._scope):
            self._scope = scope
        return self._scope

    def describe_definition(self) -> Json:
        return {**super().describe_definition(), "step": self._step.describe()}

    def mapped(self) -> Iterator[Runnable]:
        return self._step.mapped()

    def members(self) -> list[tuple[str, Runnable]]:
        return [(runnable.name, runnable) for runnable in self._step.runnables()]

    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        run.context.home = shared_of(run.runner).home
        token = ENCLOSING.set(run.context)
        try:
            text, value = await self._step.answer(prompt, options["state"], Branch(run), self._step.name)
        finally:
            ENCLOSING.reset(token)
        return run.result(text, output=value, notice=run.ledger.notice)


def placed(
    step: Steppable, name: str, prompt: str | None, retries: int, permission: Permission | None
) -> tuple[WorkflowStep, str | None]:
    """Returns a step with the options that it is added with, and the template for the text that it is given."""
    if isinstance(step, Map):
        return step.with_options(prompt, retries, permission), None
    made = as_step(step, name, permission or Permission.MUTATING)
    if retries and isinstance(made, Ask):
        raise ConfigError(f"'{name}' is a question, which is never asked twice. Leave out its retries.")
    if permission is not None and not isinstance(made, Function):
        raise ConfigError(f"permission says what a function may do, and '{name}' is none. Leave it out.")
    return (RetriedStep(made, retries) if checked_retries(retries) else made), prompt
