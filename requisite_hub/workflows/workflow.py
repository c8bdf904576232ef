"""A workflow: steps, and a strategy that says how they work together."""

from collections.abc import Iterable
from typing import Any, Self, Unpack, overload

from typing_extensions import TypeVar

from requisite_hub._runtime.codec import Json
from requisite_hub.core.runs import Runnable
from requisite_hub.core.tools import Permission
from requisite_hub.errors import ConfigError
from requisite_hub.workflows.flow import Flow, FlowOptions, check_count
from requisite_hub.workflows.layout import END, START, Layout
from requisite_hub.workflows.mapping import placed
from requisite_hub.workflows.steps import Steppable, WorkflowStep, name_of
from requisite_hub.workflows.strategies import ROUNDS, STRATEGIES, Member, unused

T = TypeVar("T", default=Any)


class Workflow(Flow[T]):
    """Steps that work together by a strategy, which by default is one after another."""

    @overload
    def __init__(self, name: str, *, output: type[T], **options: Unpack[FlowOptions]) -> None: ...
    @overload
    def __init__(self: "Workflow[Any]", name: str, *, output: Any = None, **options: Unpack[FlowOptions]) -> None: ...
    def __init__(self, name: str = "", **options: Any) -> None:
        super().__init__(name, **options)
        self.strategy = "sequential"
        self.max_rounds = 0
        self._members: dict[str, Member] = {}

    def sequential(self) -> Self:
        """Each step is given the answer of the one before. This is the default."""
        return self.follow("sequential")

    def parallel(self) -> Self:
        """All steps are given the prompt at once, and their answers are joined as `[name]` blocks."""
        return self.follow("parallel")

    def supervisor(self, max_rounds: int | None = None) -> Self:
        """The first step hands out work to the others, round by round, and gives the answer."""
        return self.follow("supervisor", max_rounds)

    def planner(self, max_rounds: int | None = None) -> Self:
        """The first step writes a plan of at most `max_rounds` steps, which the others carry out in order."""
        return self.follow("planner", max_rounds)

    def reflection(self, max_rounds: int | None = None) -> Self:
        """The first step writes, and revises until the second approves."""
        return self.follow("reflection", max_rounds)

    def follow(self, strategy: str, max_rounds: int | None = None) -> Self:
        """Chooses the strategy by its name."""
        if strategy not in STRATEGIES:
            raise ConfigError(f"There is no strategy '{strategy}'. Use one of: {', '.join(STRATEGIES)}.")
        check_count("max_rounds", max_rounds)
        self.strategy = strategy
        self.max_rounds = max_rounds or ROUNDS.get(strategy, 0)
        return self.changed()

    def add(
        self,
        step: Steppable,
        *,
        name: str | None = None,
        prompt: str | None = None,
        description: str | None = None,
        permission: Permission | None = None,
        retries: int = 0,
    ) -> Self:
        """Adds an agent, a workflow, a `Call`, a `Map`, an `Ask`, a `@tool`, or a function of the step's text.

        `prompt` is a template for that text. `description` tells a supervisor or planner what the step is for, and
        `permission` says whether a function only reads. A step that fails is taken again up to `retries` times,
        unless it may have changed something.
        """
        if name in self._members or name in (START, END):
            raise ConfigError(f"Workflow '{self.name}' has a step '{name}' already. Give this one another name.")
        name = name or unused(name_of(step), self._members)
        added, prompt = placed(step, name, prompt, retries, permission)
        self._members = {**self._members, name: Member(name, added, prompt, description)}
        return self.changed(added)

    @property
    def names(self) -> list[str]:
        """The names of its steps, in order."""
        return list(self._members)

    def parts(self) -> Iterable[WorkflowStep]:
        return (member.step for member in self._members.values())

    def _takes_every_step(self) -> bool:
        return self.strategy == "sequential"

    def members(self) -> Iterable[tuple[str, Runnable]]:
        return [(name, runnable) for name, member in self._members.items() for runnable in member.step.runnables()]

    def lay_out(self) -> Layout:
        if not self._members:
            raise ConfigError(f"Workflow '{self.name}' has no steps. Add an agent to it.")
        return STRATEGIES[self.strategy](self.name, list(self._members.values()), self.max_rounds)

    def describe_definition(self) -> Json:
        prompts = [[member.name, member.prompt] for member in self._members.values()]
        return {
            **super().describe_definition(),
            "strategy": self.strategy,
            "max_rounds": self.max_rounds,
            "prompts": prompts,
        }
