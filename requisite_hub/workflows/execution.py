"""One run's way through a graph. An engine decides which nodes are due, and leaves the rest to this."""

import asyncio
import copy
from collections import deque
from collections.abc import Sequence
from time import perf_counter, time
from typing import NamedTuple

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.events import Update
from requisite_hub.agents.listening import LISTENER
from requisite_hub.core.calls import raise_first
from requisite_hub.core.ledger import TraceStep
from requisite_hub.core.run_results import RunResult, RunStatus
from requisite_hub.errors import LimitError, describe
from requisite_hub.workflows.code import Code
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.layout import START, Layout, clash
from requisite_hub.workflows.nodes import CodeNode
from requisite_hub.workflows.steps import Branch
from requisite_hub.workflows.templates import text_of


class Halted(Exception):
    """Unwinds an engine after `context.stop()`. It never leaves the run."""


class Visit(NamedTuple):
    node: str
    update: Json
    chosen: Sequence[str] = ()
    """Where the node's routes lead."""
    error: BaseException | None = None


class Execution:
    def __init__(self, layout: Layout, state: Json, branch: Branch) -> None:
        self.layout = layout
        self.state = state
        self.branch = branch
        self.run = run = branch.run
        self.halted = False
        """Set when the run is over, for work on a thread, which cannot be cancelled."""
        self._round = 0
        self._rounds = layout.rounds
        self._visits: dict[str, int] = {}
        self._listener = LISTENER.get()
        self._loop = asyncio.get_running_loop()
        self._untold: deque[tuple[TraceStep, Json]] = deque()
        self._telling = False
        self._wrote: str | None = None
        self._heard = bool(self._listener or run.context.progress or run.steps.note or run.runner.events.wants("step"))

    def put_under(self, earlier: Json) -> None:
        """Makes the state that the run began with an update to what an earlier run has left."""
        given = self.state
        self.state = earlier
        self._apply(earlier, given)

    def result(self, status: RunStatus = "done") -> RunResult:
        self.tell()
        state = self.state.copy()
        content = state["answer"] if "answer" in state else {key: state[key] for key in state if key != "prompt"}
        output = state if self.branch.output is None else None
        caveat, notice = self.layout.caveat(state), self.run.ledger.notice
        return self.run.result(text_of(content), output=output, status=status, caveat=caveat, notice=notice)

    async def begin(self) -> list[str]:
        """Where the routes from START lead."""
        return await self.choose(START, {}, self.branch.branch(START)) if START in self.layout.routes else []

    async def visit(self, name: str) -> Visit:
        """A failure waits in the visit until the round is over, so that it cuts off no other node's write."""
        try:
            self._check_due(name)
            self._visits[name] = self._visits.get(name, 0) + 1
            branch = self.branch.branch(f"{name}#{self._visits[name]}")
            ledger = self.run.ledger
            fresh = ledger.fresh_steps
            replayed = ledger.replayed_steps
            update = await self.layout.nodes[name].act(self.state, branch)
            was_told = ledger.replayed_steps > replayed and ledger.fresh_steps == fresh
            if self._listener and not was_told:
                self._listener.tell(Update(self.layout.name, name, update))
            return Visit(name, update, await self.choose(name, update, branch))
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # `merge` raises it again.
            return Visit(name, {}, (), error)

    async def choose(self, name: str, update: Json, branch: Branch) -> list[str]:
        """Routes see the state with their own node's update, and not those of the nodes beside it."""
        if not (routes := self.layout.routes.get(name)):
            return []
        state = self.state.copy()
        for key in self.layout.reducers.keys() & update.keys() & state.keys():
            state[key] = copy.copy(state[key])  # A reducer may change its first argument.
        self._apply(state, update)
        chosen: list[str] = []
        for route in routes:
            choose = route.choose
            labels = await choose.step(state, branch.run) if isinstance(choose, Code) else choose(state)
            chosen += route.follow(labels, name)
        return chosen

    def merge(self, visits: Sequence[Visit]) -> None:
        """End a round. The visits come in the order in which their nodes were added."""
        raise_first([visit.error for visit in visits if visit.error is not None])
        if len(visits) > 1:
            writers: dict[str, str] = {}
            for visit in visits:
                for key in visit.update.keys() - self.layout.reducers.keys():
                    if writers.setdefault(key, visit.node) != visit.node:
                        raise WorkflowError(clash(writers[key], visit.node, key))
        for visit in visits:
            self._apply(self.state, visit.update)
        self._round += 1

    def _apply(self, state: Json, update: Json) -> None:
        if not (reducers := self.layout.reducers):
            state.update(update)
            return
        for key, value in update.items():
            if key not in reducers:
                state[key] = value
            elif key not in state:
                state[key] = copy.copy(value)
            else:
                try:
                    state[key] = reducers[key](state[key], value)
                except Exception as error:
                    raise WorkflowError(f"The reducer of '{key}' failed: {describe(error)}") from error

    async def run_round_inline(self, name: str, node: CodeNode) -> None:
        """Takes a whole round of one function, on the thread where it belongs. For plain runs only."""
        self._apply(self.state, await self._call(name, node))
        self._round += 1

    async def choose_inline(self, name: str) -> list[str]:
        """Returns where the routes lead after such a round."""
        chosen: list[str] = []
        for route in self.layout.routes.get(name, ()):
            choose = route.choose
            if isinstance(choose, Code):
                chosen += route.follow(await choose.call(self.state.copy(), self.run.context), name)
            else:
                chosen += route.follow(choose(self.state), name)
        return chosen

    async def visit_inline(self, name: str, node: CodeNode) -> Visit:
        """A visit to a function with no routes, on the thread where it belongs. For plain runs only."""
        try:
            return Visit(name, await self._call(name, node))
        except Exception as error:
            return Visit(name, {}, (), error)

    async def _call(self, name: str, node: CodeNode) -> Json:
        self._check_due(name)
        started = perf_counter()
        argument = node.argument(self.state)
        try:
            update = node.update(await node.code.call(argument, self.run.context), argument)
        finally:
            if not node.code.read_only:
                self._wrote = name
        self._untold.append((TraceStep(self.run.name, "function", name, perf_counter() - started), update))
        if self._heard and not self._telling:
            self._telling = True
            self._loop.call_soon_threadsafe(self.tell)
        return update

    def tell(self) -> None:
        """Makes known, on the hub's loop, what was done away from it."""
        self._telling = False
        run = self.run
        if self._wrote:
            run.ledger.note_write("function", self._wrote)
            self._wrote = None
        if self.halted or not self._untold:
            return
        done = [self._untold.popleft() for _ in range(len(self._untold))]
        run.ledger.record_free([step for step, _ in done])
        if self._heard:
            for step, update in done:
                self._tell_of(step, update)

    def _tell_of(self, step: TraceStep, update: Json) -> None:
        run = self.run
        run.report(f"{run.name}: function {step.name}")
        run.tell(step)
        if run.steps.note:
            began = time() - step.seconds
            run.steps.note(
                {"kind": "function", "name": step.name, "started": began, "seconds": step.seconds, "outcome": {}}
            )
        if self._listener:
            self._listener.tell(Update(self.layout.name, step.name, update))

    def _check_due(self, name: str) -> None:
        if self.run.ledger.is_stopped:
            raise Halted
        if self._round >= self._rounds:
            raise LimitError(
                f"Workflow '{self.layout.name}' was still going after {self._rounds} rounds, with '{name}' next. "
                "Give its loop a way out, or raise its recursion_limit."
            )
