"""The strategies, each as a graph. Their state is JSON, and their routes depend on nothing else."""

import contextlib
import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from requisite_hub._runtime.codec import Json, decode
from requisite_hub._runtime.redaction import redact
from requisite_hub.agents.planning import plan_and_execute
from requisite_hub.core.templates import placeholders
from requisite_hub.errors import ConfigError, LimitError, describe, did_you_mean
from requisite_hub.workflows import templates
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.layout import END, START, Join, Layout
from requisite_hub.workflows.nodes import ConfirmationNode, OwnNode, Route, Wiring, step_node
from requisite_hub.workflows.steps import Branch, WorkflowStep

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
class Member:
    """A step in its place in a workflow."""

    name: str
    step: WorkflowStep
    prompt: str | None = None
    described: str | None = None

    @property
    def description(self) -> str:
        return self.described or self.step.description

    async def answer(self, text: str, state: Json, branch: Branch) -> str:
        """To its templates, `{answer}` is the text that the strategy gives it."""
        state = {**state, "answer": text}
        return (await self.step.answer(Wiring(self.prompt).text(state), state, branch, self.name)).text

    async def attempt(self, text: str, state: Json, branch: Branch) -> Json:
        """A failure is an outcome like any other."""
        try:
            return {"name": self.name, "text": await self.answer(text, state, branch)}
        except Exception as error:
            return failure(self.name, error)


def failure(name: str, error: Exception) -> Json:
    return {"name": name, "text": f"Failed: {redact(describe(error))}", "failed": True}


def roster(members: Iterable[Member]) -> str:
    return "\n".join(f"- {member.name}: {member.description}".removesuffix(": ") for member in members)


def blocks(outcomes: Sequence[Json]) -> str:
    return "\n\n".join(f"[{outcome['name']}]\n{outcome['text']}" for outcome in outcomes)


def sequential(name: str, members: Sequence[Member], _rounds: int) -> Layout:
    layout = Layout(name)
    before = START
    for index, member in enumerate(members):
        outputs = ("answer",) if member.name == "prompt" else ("answer", member.name)
        wiring = Wiring(member.prompt, outputs, is_last=member is members[-1])
        if member.step.is_yes_or_no:
            later = placeholders([[each.prompt, each.step.templates()] for each in members[index + 1 :]])
            is_read = member.name in {placeholder.name for placeholder in later} - {"prompt", "answer"}
            layout.nodes[member.name] = ConfirmationNode(member.step, member.name, wiring, is_read=is_read)
        else:
            layout.nodes[member.name] = step_node(member.step, member.name, wiring)
        layout.link(before, member.name)
        before = member.name
    layout.link(before, END)
    return layout


def parallel(name: str, members: Sequence[Member], _rounds: int) -> Layout:
    async def work(member: Member, state: Json, branch: Branch) -> Json:
        return {"results": [await member.attempt(Wiring().text(state), state, branch)]}

    async def join(state: Json, _: Branch) -> Json:
        if all("failed" in outcome for outcome in state["results"]):
            raise WorkflowError(f"Every step of '{name}' failed.\n\n{blocks(state['results'])}")
        return {"answer": blocks(state["results"])}

    layout = Layout(name, {"results": operator.iadd})
    last = unused("join", [member.name for member in members])
    for member in members:
        layout.nodes[member.name] = OwnNode(functools.partial(work, member), [member.step])
        layout.link(START, member.name)
    layout.joins.append(Join(frozenset(layout.nodes), last))
    layout.nodes[last] = OwnNode(join)
    layout.link(last, END)
    return layout


def supervisor(name: str, members: Sequence[Member], rounds: int) -> Layout:
    lead, workers = _lead_and_workers(name, "supervisor", members)

    async def decide(state: Json, branch: Branch) -> Json:
        taken = state.get("rounds", 0)
        log = f"\nSo far:\n\n{blocks(state['log'])}\n" if state.get("log") else ""
        orders = _DELEGATE if taken < rounds else _CONCLUDE
        asking = _SUPERVISE.format(
            task=state.get("prompt", ""), workers=roster(workers.values()), log=log, orders=orders
        )
        reply = await lead.answer(asking, state, branch)
        if (tasks := _delegated(reply)) is None:
            return {"answer": reply, "tasks": {}, "next": [END]}
        if taken >= rounds:
            raise LimitError(f"'{lead.name}' was still handing out work after {rounds} rounds. Raise max_rounds.")
        if fault := _fault(tasks, list(workers)):
            mistake = {"name": "your mistake", "text": f"You replied {reply}\n{fault}"}
            return {"rounds": taken + 1, "log": [mistake], "next": [lead.name]}
        return {"rounds": taken + 1, "tasks": tasks, "next": list(tasks)}

    async def work(member: Member, state: Json, branch: Branch) -> Json:
        task = templates.text_of(state["tasks"][member.name])
        outcome = await member.attempt(task, state, branch)
        return {"log": [{**outcome, "text": f"Task: {task}\nResult: {outcome['text']}"}]}

    layout = Layout(name, {"log": operator.add}, 2 * rounds + 1)
    layout.nodes[lead.name] = OwnNode(decide, [lead.step])
    layout.link(START, lead.name)
    for member in workers.values():
        layout.nodes[member.name] = OwnNode(functools.partial(work, member), [member.step])
        layout.link(member.name, lead.name)
    layout.route(lead.name, Route(operator.itemgetter("next"), {to: (to,) for to in (*layout.nodes, END)}))
    return layout


def _delegated(reply: str) -> Any:
    """What the lead handed out, or None if this is its answer. Broken JSON is no answer."""
    start = reply.find("{")
    end = reply.rfind("}")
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


def planner(name: str, members: Sequence[Member], rounds: int) -> Layout:
    """A planner with no workers takes the steps of its plan itself."""
    lead = members[0]
    workers = {member.name: member for member in members[1:] or members}

    async def plan(state: Json, branch: Branch) -> Json:
        answer = await plan_and_execute(
            state.get("prompt", ""),
            plan=lambda prompt, key: lead.answer(prompt, state, branch.branch(key)),
            workers={member.name: member.description for member in workers.values()},
            work=lambda worker, prompt, key: workers[worker].answer(prompt, state, branch.branch(key)),
            max_steps=rounds,
        )
        return {"answer": answer}

    layout = Layout(name)
    layout.nodes[lead.name] = OwnNode(
        plan, [member.step for member in members], [member.name for member in members[1:]]
    )
    layout.link(START, lead.name)
    layout.link(lead.name, END)
    return layout


def reflection(name: str, members: Sequence[Member], rounds: int) -> Layout:
    """A writer with no critic is its own."""
    if len(members) > 2:
        raise ConfigError(f"Workflow '{name}' has {len(members)} steps. A reflection takes a writer and a critic.")
    writer = members[0]
    critic = members[-1]
    judging = critic.name if critic is not writer else unused("critique", [writer.name])

    async def write(state: Json, branch: Branch) -> Json:
        task = state.get("prompt", "")
        if "critique" in state:
            task = _REVISE.format(task=task, draft=state["answer"], critique=state["critique"])
        return {"answer": await writer.answer(task, state, branch), "approved": False}

    async def judge(state: Json, branch: Branch) -> Json:
        asking = _CRITIQUE.format(task=state.get("prompt", ""), draft=state["answer"])
        critique = await critic.answer(asking, {**state, "draft": state["answer"]}, branch)
        # "Not approved" and "Approved, but…" both ask for more work.
        approved = critique.strip().partition("\n")[0].strip(" \r*_`\"'.!#").upper() == "APPROVED"
        return {"critique": critique, "approved": approved, "rounds": state.get("rounds", 0) + 1}

    def caveat(state: Json) -> str | None:
        return None if state.get("approved") else f"This is the last draft. It was not approved in {rounds} critiques."

    layout = Layout(name, recursion_limit=2 * rounds + 1, caveat=caveat)
    layout.nodes = {writer.name: OwnNode(write, [writer.step]), judging: OwnNode(judge, [critic.step])}
    layout.link(START, writer.name)
    onward = {"draft": (judging,), "out of rounds": (END,)}
    layout.route(writer.name, Route(lambda s: "draft" if s.get("rounds", 0) < rounds else "out of rounds", onward))
    back = {"approved": (END,), "revise": (writer.name,)}
    layout.route(judging, Route(lambda state: "approved" if state["approved"] else "revise", back))
    return layout


def _lead_and_workers(name: str, strategy: str, members: Sequence[Member]) -> tuple[Member, dict[str, Member]]:
    if len(members) < 2:
        raise ConfigError(f"Workflow '{name}' has only a {strategy}. Add at least one worker after it.")
    return members[0], {member.name: member for member in members[1:]}


def unused(name: str, taken: Sequence[str] | dict[str, Member]) -> str:
    """The name, or if that is taken, the name with a number."""
    if name not in taken:
        return name
    return next(numbered for n in range(2, len(taken) + 3) if (numbered := f"{name}_{n}") not in taken)


STRATEGIES = {f.__name__: f for f in (sequential, parallel, supervisor, planner, reflection)}
ROUNDS = {"supervisor": 10, "planner": 10, "reflection": 3}
