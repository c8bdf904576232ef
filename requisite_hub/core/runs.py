"""What agents and workflows share: they take a prompt, run as a caller, and end with an answer."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

from requisite_hub.core import portal
from requisite_hub.core.codec import Json
from requisite_hub.core.context import CallContext, Scope
from requisite_hub.core.errors import ConfigError
from requisite_hub.core.events import Events
from requisite_hub.core.steps import StepKind, Steps
from requisite_hub.core.tools import Tool, Toolset


@dataclass
class RunResult:
    content: str
    """The final answer."""
    tool_calls_executed: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return self.content


class Runner(Protocol):
    """A hub, as an agent or workflow sees it."""

    events: Events
    client: Toolset
    """An MCP client of the hub. It shows and reaches only what the context's scope holds."""

    model_gates: list[Callable[[CallContext], Awaitable[None]]]
    """Awaited before each model call, which any of them may refuse by raising `LimitError`."""

    def service(self, kind: type[Any]) -> Any:
        """The hub's one instance of a shared part, such as its model providers."""

    async def run(
        self, runnable: "Runnable", prompt: str, context: CallContext, steps: Steps | None = None, **options: Any
    ) -> RunResult:
        """Start a run. One that is part of another run passes a branch of that run's steps."""


@dataclass
class Run:
    """One execution of an agent or workflow."""

    id: str
    name: str
    runner: Runner
    context: CallContext
    """For the calls that the run makes."""
    steps: Steps
    report: Callable[[str], None]
    """Tells the run's caller what it is doing, as progress."""

    async def step(self, kind: StepKind, name: str, action: Callable[[], Awaitable[Json]], *, repeatable: bool) -> Json:
        self.report(f"{self.name}: {kind} {name}")
        for gate in self.runner.model_gates if kind == "model" else ():
            await gate(self.context)
        started = time.perf_counter()
        outcome = await self.steps.step(kind, name, action, repeatable=repeatable)
        seconds = time.perf_counter() - started
        caller = self.context.caller.id
        self.runner.events.emit("step", run=self.id, caller=caller, step=kind, name=name, seconds=seconds)
        return outcome

    def branch(self, key: str) -> "Run":
        return replace(self, steps=self.steps.branch(key))

    async def nested(self, runnable: "Runnable", prompt: str, key: str, **options: Any) -> RunResult:
        """Run a member, as part of this run. `key` names its branch of the steps."""
        context = self.context.but(progress=lambda _done, _total, message: self.report(message or runnable.name))
        return await self.runner.run(runnable, prompt, context, self.steps.branch(key), **options)


@dataclass(frozen=True)
class Binding:
    """The hub that something runs on, and who it runs as."""

    runner: Runner
    context: Callable[[], CallContext]


class Runnable(ABC):
    name: str
    description: str = ""
    kind: str
    """`agent` or `workflow`."""
    durable: bool = False
    binding: Binding | None = None

    @abstractmethod
    def scope(self, runner: Runner) -> Scope:
        """What a run on this hub may reach. The same object comes back until that changes."""

    @abstractmethod
    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        """Do the work. Only a runner calls this."""

    def bound(self, binding: Binding) -> Self:
        twin = copy.copy(self)
        twin.binding = binding
        return twin

    def default_binding(self) -> Binding:
        raise ConfigError(f"'{self.name}' belongs to no hub. Add it to one with hub.add().")

    async def arun(self, prompt: str, **options: Any) -> RunResult:
        binding = self.binding or self.default_binding()
        return await portal.hop(binding.runner.run(self, prompt, binding.context(), **options))

    def run(self, prompt: str, **options: Any) -> RunResult:
        return portal.run(self.arun(prompt, **options))


class Borrowed(ABC):
    """Capabilities of a hub, as `hub.requires` returns them and an agent takes them."""

    binding: Binding
    capabilities: tuple[str, ...]

    @abstractmethod
    def __iter__(self) -> Iterator[Tool]:
        """The tools as last listed. Each calls through the hub that it came from."""
