"""The parts of a graph: nodes, which update the state, and routes, which choose where to go next."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import Scope
from requisite_hub.core.runs import Binding, Runnable, Runner
from requisite_hub.errors import did_you_mean
from requisite_hub.workflows import templates
from requisite_hub.workflows.code import Code
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.steps import Branch, Function, StepRefused, WorkflowStep


class Node(ABC):
    steps: Sequence[WorkflowStep] = ()
    """All that it may run."""
    writes: str | None = None
    """A key that it is known to set."""

    @abstractmethod
    async def act(self, state: Json, branch: Branch) -> Json:
        """The keys to change. The state itself is left as it is."""

    @property
    def binding(self) -> Binding | None:
        return next((step.binding for step in self.steps if step.binding), None)

    @property
    def has_fixed_scope(self) -> bool:
        return bool(self.steps) and all(step.has_fixed_scope for step in self.steps)

    def scopes(self, runner: Runner) -> list[Scope]:
        return [step.scope(runner) for step in self.steps]

    def mapped(self) -> Iterator[Runnable]:
        for step in self.steps:
            yield from step.mapped()

    def runnables(self) -> list[Runnable]:
        """Returns the agents and workflows that it runs."""
        return [runnable for step in self.steps for runnable in step.runnables()]

    def describe(self) -> Json:
        return {"steps": [step.describe() for step in self.steps]}


class CodeNode(Node):
    """A function of the state that returns the keys to change."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.steps = (Function(code),)

    def argument(self, state: Json) -> Any:
        return state.copy()

    def update(self, value: Any, argument: Any) -> Json:
        if type(value) is dict:
            return value
        if value is None or isinstance(value, Mapping):
            return dict(value or {})
        raise WorkflowError(
            f"'{self.code.name}' returned a {type(value).__name__}. A node returns a dict of keys to change, or None."
        )

    async def act(self, state: Json, branch: Branch) -> Json:
        argument = self.argument(state)
        return self.update(await self.code.step(argument, branch.run), argument)


@dataclass(frozen=True)
class Wiring:
    """Where in the state a step's text comes from, and where its answer goes."""

    prompt: str | None = None
    """A template. None takes the latest answer, or before there is one, the run's prompt."""
    outputs: tuple[str, ...] = ("answer",)
    is_last: bool = False
    """Its answer is the workflow's."""

    def text(self, state: Json) -> str:
        if self.prompt is not None:
            return templates.text_of(templates.fill(self.prompt, state))
        return templates.text_of(state["answer"] if "answer" in state else state.get("prompt"))

    def update(self, text: str, value: object) -> Json:
        return {key: text if key == "answer" else value for key in self.outputs}


class StepNode(Node):
    def __init__(self, step: WorkflowStep, name: str, wiring: Wiring) -> None:
        self.steps = (step,)
        self.name = name
        self.wiring = wiring
        self.writes = wiring.outputs[0]

    async def act(self, state: Json, branch: Branch) -> Json:
        text = self.wiring.text(state)
        if self.wiring.is_last and branch.output is not None:
            branch = replace(branch, is_last=True)
        return self.wiring.update(*await self.steps[0].answer(text, state, branch, self.name))

    def describe(self) -> Json:
        return {**super().describe(), "prompt": self.wiring.prompt, "outputs": list(self.wiring.outputs)}


class ConfirmationNode(StepNode):
    """A lone yes-or-no question in a list of steps. It hands on the answer before it, and keeps its own by name."""

    def __init__(self, ask: WorkflowStep, name: str, wiring: Wiring, *, is_read: bool) -> None:
        """`is_read` says that a later step's template names it, and so deals with a no."""
        super().__init__(ask, name, wiring)
        self._is_read = is_read

    async def act(self, state: Json, branch: Branch) -> Json:
        _, answered = await self.steps[0].answer("", state, branch, self.name)
        forms = answered if isinstance(answered, list) else [answered]  # A `Map` asks once for each item.
        if not self._is_read and any(list(form.values()) != [True] for form in forms):
            raise StepRefused(f"The question of '{self.name}' was answered with no, so the run went no further.")
        return self.wiring.update(Wiring().text(state), answered)


class TextCodeNode(CodeNode, StepNode):
    """A function step. As a `CodeNode` it can run in one stretch with its neighbours."""

    def __init__(self, step: Function, name: str, wiring: Wiring) -> None:
        StepNode.__init__(self, step, name, wiring)
        self.code = step.code

    def argument(self, state: Json) -> Any:
        return self.wiring.text(state)

    def update(self, value: Any, argument: Any) -> Json:
        return self.wiring.update(*Function.answer_of(value, argument))


def step_node(step: WorkflowStep, name: str, wiring: Wiring) -> Node:
    return TextCodeNode(step, name, wiring) if isinstance(step, Function) else StepNode(step, name, wiring)


@dataclass
class OwnNode(Node):
    """A strategy's own logic. It is deterministic between the steps that it runs, so it is no step itself."""

    logic: Callable[[Json, Branch], Awaitable[Json]]
    steps: Sequence[WorkflowStep] = ()
    helpers: Sequence[str] = ()
    """Steps that it runs itself, to be drawn beside it."""

    async def act(self, state: Json, branch: Branch) -> Json:
        return await self.logic(state, branch)


@dataclass(frozen=True)
class Route:
    choose: Code | Callable[[Json], Any]
    """Gives one label or several. A user's function may be impure, so it is a step; one of ours is not."""
    targets: Mapping[Any, tuple[str, ...]]
    """The nodes for each label."""
    definition: Any = None
    """What a replay depends on, besides the targets."""

    def follow(self, chosen: Any, source: str) -> list[str]:
        found: list[str] = []
        for label in chosen if isinstance(chosen, list | tuple | set | frozenset) else (chosen,):
            try:
                found += self.targets[label]
            except (KeyError, TypeError):
                known = [str(other) for other in self.targets]
                hint = did_you_mean(str(label), known) or f" It may choose: {', '.join(known[:20])}."
                raise WorkflowError(
                    f"The router after '{source}' chose {label!r:.200}, which leads nowhere.{hint}"
                ) from None
        return found
