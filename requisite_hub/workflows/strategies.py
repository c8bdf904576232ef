"""The strategies, each as a graph. Their state is JSON, and their routes depend on nothing else."""

import contextlib
import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from requisite_hub.agents.planning import plan_and_execute
from requisite_hub.core.codec import Json, decode
from requisite_hub.core.errors import ConfigError, LimitError, describe, did_you_mean
from requisite_hub.core.secrets import redact
from requisite_hub.workflows import templates
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.layout import END, START, Join, Layout
from requisite_hub.workflows.nodes import OwnNode, Route, Wiring, step_node
from requisite_hub.workflows.steps import Step, Strand

_SUPERVISE = """You lead a team. The task:
{task}

Your workers, who see nothing but what you write to them:
{workers}
{log}
{orders}"""
_DELEGATE = """To hand out work, reply with JSON alone: {"delegate": {"WORKER": "what to do"}}. Workers whom you \
name together work side by side. When the task is done, reply with the final answer instead."""
_CONCLUDE = "No more work can be handed out. Reply with the final answer."
_CRITIQUE = """The task:
{task}

A draft answer:
{draft}

If the draft does the task well, reply with the one word APPROVED. If not, say what must change."""
_REVISE = """The task:
{task}

Your draft:
{draft}

What must change:
{critique}

Reply with the improved answer alone."""


@dataclass(frozen=True)
class Seat:
    """A step in its place in a workflow."""

    name: str
    step: Step
    prompt: str | None = None
    described: str | None = None

    @property
    def description(self) -> str:
        return self.described or self.step.description

    async def answer(self, text: str, state: Json, strand: Strand) -> str:
        """To its templates, `{answer}` is the text that the strategy gives it."""
        state = {**state, "answer": text}
        return (await self.step.answer(Wiring(self.prompt).text(state), state, strand, self.name)).text

    async def attempt(self, text: str, state: Json, strand: Strand) -> Json:
        """A failure is an outcome like any other."""
        try:
            return {"name": self.name, "text": await self.answer(text, state, strand)}
        except Exception as error:
            return failure(self.name, error)


def failure(name: str, error: Exception) -> Json:
    return {"name": name, "text": f"Failed: {redact(describe(error))}", "failed": True}


def roster(seats: Iterable[Seat]) -> str:
    return "\n".join(f"- {seat.name}: {seat.description}".removesuffix(": ") for seat in seats)


def blocks(outcomes: Sequence[Json]) -> str:
    return "\n\n".join(f"[{outcome['name']}]\n{outcome['text']}" for outcome in outcomes)


def sequential(name: str, seats: Sequence[Seat], _rounds: int) -> Layout:
    layout, before = Layout(name), START
    for seat in seats:
        outputs = ("answer",) if seat.name == "prompt" else ("answer", seat.name)
        layout.nodes[seat.name] = step_node(seat.step, seat.name, Wiring(seat.prompt, outputs))
        layout.link(before, seat.name)
        before = seat.name
    layout.link(before, END)
    return layout


def parallel(name: str, seats: Sequence[Seat], _rounds: int) -> Layout:
    async def work(seat: Seat, state: Json, strand: Strand) -> Json:
        return {"results": [await seat.attempt(Wiring().text(state), state, strand)]}

    async def join(state: Json, _: Strand) -> Json:
        if all("failed" in outcome for outcome in state["results"]):
            raise WorkflowError(f"Every step of '{name}' failed.\n\n{blocks(state['results'])}")
        return {"answer": blocks(state["results"])}

    layout, last = Layout(name, {"results": operator.iadd}), unused("join", [seat.name for seat in seats])
    for seat in seats:
        layout.nodes[seat.name] = OwnNode(functools.partial(work, seat), [seat.step])
        layout.link(START, seat.name)
    layout.joins.append(Join(frozenset(layout.nodes), last))
    layout.nodes[last] = OwnNode(join)
    layout.link(last, END)
    return layout


def supervisor(name: str, seats: Sequence[Seat], rounds: int) -> Layout:
    lead, workers = _lead_and_workers(name, "supervisor", seats)

    async def decide(state: Json, strand: Strand) -> Json:
        taken = state.get("rounds", 0)
        log = f"\nSo far:\n\n{blocks(state['log'])}\n" if state.get("log") else ""
        orders = _DELEGATE if taken < rounds else _CONCLUDE
        asking = _SUPERVISE.format(
            task=state.get("prompt", ""), workers=roster(workers.values()), log=log, orders=orders
        )
        reply = await lead.answer(asking, state, strand)
        if (tasks := _delegated(reply)) is None:
            return {"answer": reply, "tasks": {}, "next": [END]}
        if taken >= rounds:
            raise LimitError(f"'{lead.name}' was still handing out work after {rounds} rounds. Raise max_rounds.")
        if fault := _fault(tasks, list(workers)):
            mistake = {"name": "your mistake", "text": f"You replied {reply}\n{fault}"}
            return {"rounds": taken + 1, "log": [mistake], "next": [lead.name]}
        return {"rounds": taken + 1, "tasks": tasks, "next": list(tasks)}

    async def work(seat: Seat, state: Json, strand: Strand) -> Json:
        task = templates.text_of(state["tasks"][seat.name])
        outcome = await seat.attempt(task, state, strand)
        return {"log": [{**outcome, "text": f"Task: {task}\nResult: {outcome['text']}"}]}

    layout = Layout(name, {"log": operator.add}, 2 * rounds + 1)
    layout.nodes[lead.name] = OwnNode(decide, [lead.step])
    layout.link(START, lead.name)
    for seat in workers.values():
        layout.nodes[seat.name] = OwnNode(functools.partial(work, seat), [seat.step])
        layout.link(seat.name, lead.name)
    layout.route(lead.name, Route(operator.itemgetter("next"), {to: (to,) for to in (*layout.nodes, END)}))
    return layout


def _delegated(reply: str) -> Any:
    """What the lead handed out, or None if this is its answer. Broken JSON is no answer."""
    start, end = reply.find("{"), reply.rfind("}")
    if start < 0 or '"delegate"' not in reply[start:]:
        return None
    with contextlib.suppress(ValueError):
        return decode(reply[start : end + 1]).get("delegate") or {}
    return {}


def _fault(tasks: object, workers: list[str]) -> str | None:
    if not isinstance(tasks, dict) or not tasks or not all(tasks.values()):
        return 'Write JSON in which "delegate" gives at least one worker a task.'
    unknown = next((worker for worker in tasks if worker not in workers), None)
    return None if unknown is None else f"There is no worker '{unknown}'.{did_you_mean(unknown, workers)}"


def planner(name: str, seats: Sequence[Seat], rounds: int) -> Layout:
    """A planner with no workers takes the steps of its plan itself."""
    lead, workers = seats[0], {seat.name: seat for seat in seats[1:] or seats}

    async def plan(state: Json, strand: Strand) -> Json:
        answer = await plan_and_execute(
            state.get("prompt", ""),
            plan=lambda prompt, key: lead.answer(prompt, state, strand.branch(key)),
            workers={seat.name: seat.description for seat in workers.values()},
            work=lambda worker, prompt, key: workers[worker].answer(prompt, state, strand.branch(key)),
            max_steps=rounds,
        )
        return {"answer": answer}

    layout = Layout(name)
    layout.nodes[lead.name] = OwnNode(plan, [seat.step for seat in seats], [seat.name for seat in seats[1:]])
    layout.link(START, lead.name)
    layout.link(lead.name, END)
    return layout


def reflection(name: str, seats: Sequence[Seat], rounds: int) -> Layout:
    """A writer with no critic is its own."""
    if len(seats) > 2:
        raise ConfigError(f"Workflow '{name}' has {len(seats)} steps. A reflection takes a writer and a critic.")
    writer, critic = seats[0], seats[-1]
    judging = critic.name if critic is not writer else unused("critique", [writer.name])

    async def write(state: Json, strand: Strand) -> Json:
        task = state.get("prompt", "")
        if "critique" in state:
            task = _REVISE.format(task=task, draft=state["answer"], critique=state["critique"])
        return {"answer": await writer.answer(task, state, strand), "approved": False}

    async def judge(state: Json, strand: Strand) -> Json:
        asking = _CRITIQUE.format(task=state.get("prompt", ""), draft=state["answer"])
        critique = await critic.answer(asking, {**state, "draft": state["answer"]}, strand)
        # "Not approved" and "Approved, but…" both ask for more work.
        approved = critique.strip().partition("\n")[0].strip(" \r*_`\"'.!#").upper() == "APPROVED"
        return {"critique": critique, "approved": approved, "rounds": state.get("rounds", 0) + 1}

    layout = Layout(name, recursion_limit=2 * rounds + 1)
    layout.nodes = {writer.name: OwnNode(write, [writer.step]), judging: OwnNode(judge, [critic.step])}
    layout.link(START, writer.name)
    onward = {"draft": (judging,), "out of rounds": (END,)}
    layout.route(writer.name, Route(lambda s: "draft" if s.get("rounds", 0) < rounds else "out of rounds", onward))
    back = {"approved": (END,), "revise": (writer.name,)}
    layout.route(judging, Route(lambda state: "approved" if state["approved"] else "revise", back))
    return layout


def _lead_and_workers(name: str, strategy: str, seats: Sequence[Seat]) -> tuple[Seat, dict[str, Seat]]:
    if len(seats) < 2:
        raise ConfigError(f"Workflow '{name}' has only a {strategy}. Add at least one worker after it.")
    return seats[0], {seat.name: seat for seat in seats[1:]}


def unused(name: str, taken: Sequence[str] | dict[str, Seat]) -> str:
    """The name, or if that is taken, the name with a number."""
    if name not in taken:
        return name
    return next(numbered for n in range(2, len(taken) + 3) if (numbered := f"{name}_{n}") not in taken)


STRATEGIES = {f.__name__: f for f in (sequential, parallel, supervisor, planner, reflection)}
ROUNDS = {"supervisor": 10, "planner": 10, "reflection": 3}
