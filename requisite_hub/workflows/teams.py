"""Teammates: agents that each keep their own conversation, and write to each other's mailboxes."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, Unpack

from requisite_hub._runtime.codec import Json, decode
from requisite_hub.agents.agent import Agent
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.schemas import Checker, wrong_arguments
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError, LimitError, did_you_mean
from requisite_hub.models.messages import Message
from requisite_hub.workflows.flow import Flow, FlowOptions, check_count
from requisite_hub.workflows.layout import END, START, Layout, append
from requisite_hub.workflows.nodes import OwnNode, Route
from requisite_hub.workflows.steps import Branch, RunnableStep, WorkflowStep
from requisite_hub.workflows.strategies import Member, blocks, failure, roster, unused

_BRIEF = """You are {name}, in a team that {lead} leads. Your teammates:
{others}

Write to one with send_message. Mail is delivered when you end your turn, and you get a new turn when mail comes for \
you. {ending}

"""
_LEADS = "Your last reply is the team's answer."
_FOLLOWS = "If you send nothing in a turn, your reply goes to the lead."
_LETTER = {
    "type": "object",
    "properties": {"to": {"type": "string", "description": "A teammate's name."}, "text": {"type": "string"}},
    "required": ["to", "text"],
    "additionalProperties": False,
}


class _SendMessage(Tool):
    """Only gives a receipt. The mail is read from the conversation afterwards, where a replay finds it too."""

    def __init__(self, others: Sequence[str], round: int) -> None:
        self._others = others
        self._receipt = f"Accepted. It will be delivered after round {round}."
        self.definition = {
            "name": "send_message",
            "description": "Put a message in a teammate's mailbox.",
            "inputSchema": _LETTER,
            "annotations": Permission.READ_ONLY.annotations,
        }

    async def call(self, arguments: Json, context: CallContext) -> Result:
        if faults := Checker(_LETTER).faults(arguments):
            return wrong_arguments(self.name, _LETTER, faults)
        if arguments["to"] not in self._others:
            hint = did_you_mean(arguments["to"], self._others) or f" Write to one of: {', '.join(self._others)}."
            return Result.error(f"You have no teammate '{arguments['to'][:200]}'.{hint}")
        return Result.of_text(self._receipt)

    def accepted(self, messages: Iterable[Message]) -> Iterator[Json]:
        asked: dict[str | None, str] = {}
        for message in messages:
            if message.tool_calls:
                asked = {call.id: call.arguments for call in message.tool_calls if call.name == self.name}
            elif message.role == "tool" and message.tool_call_id in asked and self._receipt in message.content:
                yield decode(asked[message.tool_call_id])


class Team(Flow):
    """The first agent leads and gets the prompt. In each round all who have mail work side by side, until none has."""

    def __init__(
        self, name: str = "team", *, max_rounds: int | None = None, output: Any = None, **options: Unpack[FlowOptions]
    ) -> None:
        super().__init__(name, output=output, **options)
        check_count("max_rounds", max_rounds)
        self.max_rounds = max_rounds or 20
        self._members: dict[str, Member] = {}

    def add(self, agent: Agent, *, name: str | None = None, description: str | None = None) -> Self:
        """Adds a teammate. The first one leads."""
        if not isinstance(agent, Agent):
            raise ConfigError(f"A teammate must be an agent, and {agent!r} is none.")
        return self.member(RunnableStep(agent), name, description)

    def member(self, step: WorkflowStep, name: str | None, description: str | None) -> Self:
        if name in self._members:
            raise ConfigError(f"Team '{self.name}' has a '{name}' already. Give this one another name.")
        name = name or unused(step.name, self._members)
        self._members = {**self._members, name: Member(name, step, None, description)}
        return self.changed(step)

    def parts(self) -> Iterable[WorkflowStep]:
        return (member.step for member in self._members.values())

    def lay_out(self) -> Layout:
        if len(self._members) < 2:
            raise ConfigError(f"Team '{self.name}' needs a lead and at least one teammate.")
        layout = Layout(self.name, {"mail": append, "histories": lambda old, new: old | new}, 2 * self.max_rounds + 1)
        post = unused("post", self._members)
        layout.nodes[post] = OwnNode(self._deliver)
        layout.link(START, post)
        for name, member in self._members.items():
            layout.nodes[name] = OwnNode(functools.partial(self._turn, member), [member.step])
            layout.link(name, post)
        targets: dict[str, tuple[str, ...]] = {name: (name,) for name in (*self._members, END)}
        layout.route(post, Route(lambda state: list(state["mailboxes"]) or END, targets))
        return layout

    async def _deliver(self, state: Json, _: Branch) -> Json:
        taken = state.get("rounds", 0)
        first = [{"from": "task", "to": next(iter(self._members)), "text": state.get("prompt", "")}]
        mailboxes: Json = {}
        for letter in state["mail"][state["delivered"] :] if taken else first:
            mailboxes.setdefault(letter["to"], []).append({"name": letter["from"], "text": letter["text"]})
        if mailboxes and taken >= self.max_rounds:
            raise LimitError(f"Team '{self.name}' was still writing mail after {taken} rounds. Raise its max_rounds.")
        return {"mailboxes": mailboxes, "delivered": len(state["mail"]), "rounds": taken + bool(mailboxes)}

    async def _turn(self, member: Member, state: Json, branch: Branch) -> Json:
        agent = getattr(member.step, "runnable", None)
        lead = next(iter(self._members))
        if not isinstance(agent, Agent):
            raise ConfigError(f"A teammate must be an agent, and '{member.name}' is none.")
        others = [other for other in self._members.values() if other is not member]
        history = state.get("histories", {}).get(member.name, [])
        prompt = blocks(state["mailboxes"][member.name])
        if not history:
            ending = _LEADS if member.name == lead else _FOLLOWS
            prompt = _BRIEF.format(name=member.name, lead=lead, others=roster(others), ending=ending) + prompt
        send = _SendMessage([other.name for other in others], state["rounds"])
        try:
            writer = agent.clone(tools=[*agent.toolbox.given, send])
            result = await branch.nested(writer, prompt, member.name, messages=history)
        except Exception as error:
            if member.name == lead:
                raise
            return {"mail": [{"from": member.name, "to": lead, "text": failure(member.name, error)["text"]}]}
        mail = [{"from": member.name, **letter} for letter in send.accepted(result.messages)]
        update: Json = {"mail": mail, "histories": {member.name: [message.to_json() for message in result.messages]}}
        if member.name == lead:
            update["answer"] = result.content
        elif not mail:
            mail.append({"from": member.name, "to": lead, "text": result.content})
        return update
