"""What agents and workflows share: they take a prompt, run as a caller, and end with an answer."""

import copy
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, Protocol, Self

from requisite_hub._runtime.codec import Json
from requisite_hub.core.batches import Batch
from requisite_hub.core.context import LOCAL, Approver, CallContext, Scope
from requisite_hub.core.events import Events
from requisite_hub.core.ledger import Ledger, TraceStep
from requisite_hub.core.results import Result
from requisite_hub.core.retrying import never_sent
from requisite_hub.core.run_results import RunControl
from requisite_hub.core.run_results import RunResult as RunResult
from requisite_hub.core.steps import Action, StepKind, Steps
from requisite_hub.core.tools import Tool, Toolset
from requisite_hub.core.usage import UNANSWERED, Usage
from requisite_hub.errors import ConfigError, Unavailable


class Runner(Protocol):
    """A hub, as an agent or workflow sees it."""

    events: Events
    client: Toolset
    """An MCP client of the hub. It shows and reaches only what the context's scope holds."""

    model_gates: list[Callable[[CallContext], Awaitable[None]]]
    """Awaited before each model call, which any of them may refuse by raising `LimitError`."""

    def as_tool(self, runnable: "Runnable") -> Tool:
        """A tool that runs it on this hub."""

    async def run(
        self, runnable: "Runnable", prompt: str, context: CallContext, steps: Steps | None = None, **options: Any
    ) -> RunResult:
        """Runs it until it ends or waits. A workflow's member passes a branch of that workflow's steps.

        The option `key` is the runner's, and the others go to `Runnable.execute`.
        """

    async def control(self, run_id: str, context: CallContext) -> RunControl:
        """Returns the control of a durable run. Raises `RunError` unless it is this caller's to steer."""

    async def admit_step(self, run: "Run") -> None:
        """Looks up the caller's present rights before a step that is not replayed. Raises if the run may not go on."""

    async def run_batch(self, batch: Batch["Runnable"], run: "Run") -> list[RunResult | Exception | None] | None:
        """Queues the items of a durable run, and returns their outcomes in order, with None for one never started.

        It returns None if the items cannot be queued, and must then do so on every replay.
        """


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
    ledger: Ledger = field(default_factory=lambda: Ledger(""))
    """Shared by the run's branches. Set `ledger.budget_usd` to bound the run and all inside it."""
    state: Json = field(default_factory=dict)
    """For the run's tools and hooks to keep things in."""
    has_copied_state: bool = False
    """Whether it is a queued item, whose `state` its siblings do not see."""
    state_versions: dict[str, int] = field(default_factory=dict)
    """In a durable run, how late a step last changed each key of `state`."""
    hooks: tuple[Any, ...] = ()
    """Those of this run and of the runs around it, innermost first. Each tool call passes them all."""
    guards: tuple["Runnable", ...] = ()
    """The agents whose hooks or approval callbacks hold for it, outermost first."""
    callbacks: Approver | None = None
    """Asks those agents' approval callbacks alone, for a job that outlives the run and for a durable run inside it."""
    wholes: tuple[Any, ...] = ()
    """The conversations of the workflows around it, of which a member's is a part."""
    session_id: str | None = None
    """The conversation that the run, or the one around it, continues."""
    parent_id: str | None = None
    stored_id: str = ""
    """The id that `hub.runs` knows it by. A run inside another is stored as part of that one."""

    def __post_init__(self) -> None:
        if not self.ledger.name:
            # The context is the caller's until the runner points it at this run.
            self.ledger.name = self.name
            self.ledger.key = self.steps.key
            self.stored_id = self.id
            if outer := self.context.run:
                self.ledger.parent = outer.ledger
                self.hooks = outer.hooks
                self.guards = outer.guards
                self.callbacks = outer.callbacks
                self.wholes = outer.wholes
                self.session_id = outer.session_id
                self.stored_id = outer.stored_id

    async def step(self, kind: StepKind, name: str, action: Action, *, repeatable: bool, given: object = None) -> Json:
        """A model step's outcome has `usage`, `cost_usd` and `model`; a tool step's has `source`."""
        fresh = not self.steps.replaying  # A replayed step has been told of, and has passed the limits, once.
        if self.steps.durable:
            self.ledger.count_step(fresh=fresh)
        if fresh:
            await self.runner.admit_step(self)
            self.report(f"{self.name}: {kind} {name}")
        if fresh and kind == "model":
            async with self.steps.checking(kind, name):
                self.ledger.check_budget(spending_more=True)
                for gate in self.runner.model_gates:
                    await gate(self.context)
        started = time.perf_counter()
        try:
            taking = self.steps.step(kind, name, action, repeatable=repeatable, given=given)
            outcome = await (self._charging_unanswered(name, taking) if kind == "model" else taking)
        except Exception as error:
            if not (repeatable or isinstance(error, Unavailable)):
                self.ledger.note_write(kind, name)
            failed = TraceStep(self.name, kind, name, time.perf_counter() - started)
            if kind == "model" and (cost := getattr(error, "cost_usd", None)):  # A refusal is paid for too.
                failed.source = name
                failed.cost_usd = cost
                self.ledger.record(failed)
            if fresh:
                self.tell(failed, type(error).__name__)
            raise
        step = TraceStep(self.name, kind, name, time.perf_counter() - started)
        if not repeatable and not (kind == "tool" and never_sent(Result(outcome))):
            self.ledger.note_write(kind, name)
        if kind == "model":
            step.usage = Usage(**outcome.get("usage") or {})
            step.source = outcome.get("model") or name
            step.cost_usd = outcome.get("cost_usd")
        elif kind == "tool":
            step.source = outcome.get("source")
        self.ledger.record(step)
        if fresh:
            self.tell(step)
        if kind == "model":
            self.ledger.check_budget(spending_more=False)
        return outcome

    async def _charging_unanswered(self, name: str, taking: Awaitable[Json]) -> Json:
        """Otherwise a caller who cancels each request just before its end would spend without limit."""
        unanswered: list[tuple[str, Usage, float | None]] = []
        token = UNANSWERED.set(unanswered)
        try:
            return await taking
        finally:
            UNANSWERED.reset(token)
            for model, usage, cost in unanswered:
                step = TraceStep(self.name, "model", name, 0.0, model, usage, cost)
                self.ledger.record(step)
                self.tell(step, "Unanswered")

    def tell(self, step: TraceStep, error: str | None = None) -> None:
        """Sends a step to the event stream."""
        tell_of_step(self.runner.events, step, self.id, self.context.caller.id, error)

    def result(self, content: str, tool_calls_executed: list[str] | None = None, **more: Any) -> RunResult:
        """Returns the run's result, with what it has used, cost and kept."""
        ledger = self.ledger
        if tool_calls_executed is None:
            tool_calls_executed = [step.name for step in ledger.trace if step.kind == "tool"]
        kept: Json = {"artifacts": ledger.artifacts, "trace": ledger.trace, "run_id": self.id}
        return RunResult(content, tool_calls_executed, ledger.usage, ledger.cost_usd, **kept | more)

    def branch(self, key: str) -> "Run":
        steps = self.steps.branch(key)
        return self if steps is self.steps else replace(self, steps=steps)

    async def nested(self, runnable: "Runnable", prompt: str, key: str, **options: Any) -> RunResult:
        """Runs a member, as part of this run. `key` names its branch of the steps."""
        context = self.context.but(run=self)
        if context.progress:
            context.progress = lambda _done, _total, message: self.report(message or runnable.name)
        return await self.runner.run(runnable, prompt, context, self.steps.branch(key), **options)


def tell_of_step(events: Events, step: TraceStep, run: str | None, caller: str, error: str | None = None) -> None:
    if events.wants("step"):
        facts = step.to_json() | {"caller": caller, "error": error}
        facts["step"] = facts.pop("kind")
        events.emit("step", **{key: value for key, value in facts.items() if value is not None} | {"run": run})


@dataclass(frozen=True)
class Binding:
    """The hub that something runs on, and who it runs as."""

    runner: Runner
    context: Callable[[], CallContext]
    named: bool = False
    """The code said who. The hub itself names nobody, and so acts as the caller of the call that it is used in."""

    @property
    def user(self) -> str | None:
        """The id of the caller that it names. None is the hub's own user."""
        caller = self.context().caller
        return None if caller is LOCAL else caller.id


def binding_of(parts: Iterable[Binding | None]) -> Binding | None:
    """Returns the binding for a whole that is made of these. A user's part must not run with the owner's rights."""
    bound = [part for part in parts if part]
    users = {part.user: part for part in reversed(bound) if part.user}
    if len(users) > 1:
        raise ConfigError(
            f"A run has one caller, and these parts belong to {' and '.join(map(repr, users))}. Take them from the hub "
            "itself, add the whole to it, and run that through hub.as_caller(...)."
        )
    return next(iter([*users.values(), *bound]), None)


def member_session(session: str, workflow: str, member: str) -> str:
    """Returns the id of the conversation that a member has as a part of its workflow's."""
    return f"{session}/{workflow}/{member}"


class Runnable(ABC):
    name: str
    description: str = ""
    kind: str
    """`agent` or `workflow`."""
    durable: bool = False
    wait: float = 45
    """Seconds that a call to the tool waits for a durable run, before it returns the run's id."""
    schedule: Any = None
    """When it starts by itself, as `ScheduleSettings`."""
    binding: Binding | None = None

    @abstractmethod
    def scope(self, runner: Runner) -> Scope:
        """What a run on this hub may reach. The same object comes back until that changes."""

    @abstractmethod
    async def execute(self, prompt: str, run: Run, **options: Any) -> RunResult:
        """Does the work. Only a runner calls this."""

    def describe_definition(self) -> Json:
        """What a replay of a run depends on."""
        return {"kind": self.kind, "name": self.name}

    def tool_definition(self) -> Json:
        """Returns the MCP tool that it is published as."""
        raise NotImplementedError

    def read_call(self, arguments: Json, meta: Json) -> tuple[str, Json]:
        """Returns the prompt and options for a call of its tool, whose arguments fit the input schema."""
        raise NotImplementedError

    def restored(self, result: RunResult) -> RunResult:
        """Gives a result that was read from the store the type of its `output` back."""
        return result

    def around(self, run: Run) -> Run:
        """Returns a run under the rules that hold for all that this one starts."""
        return run

    def mapped(self) -> Iterator["Runnable"]:
        """Yields what the `Map`s inside it, at any depth, run for each item."""
        return iter(())

    def members(self) -> Iterable[tuple[str, "Runnable"]]:
        """Returns the agents and workflows that are its own steps or tools, each with the name that it has there."""
        return ()

    def bound(self, binding: Binding) -> Self:
        twin = copy.copy(self)
        twin.binding = binding
        return twin

    def default_binding(self) -> Binding:
        """Returns the hub for something that was given none."""
        # By name, since a hub is built from this layer and not the other way round.
        binding: Binding = import_module("requisite_hub.hub.default").default_hub().binding
        return binding


class ToolHandle(ABC):
    """Capabilities of a hub, as `hub.requires` returns them and an agent takes them."""

    binding: Binding
    capabilities: tuple[str, ...]

    @abstractmethod
    def __iter__(self) -> Iterator[Tool]:
        """The tools as last listed. Each calls through the hub that it came from."""
