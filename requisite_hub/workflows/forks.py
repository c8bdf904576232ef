"""An agent forked into investigations that run side by side and only read."""

import functools
import operator
from collections.abc import Iterable
from typing import Any, Unpack

from requisite_hub._runtime.codec import Json
from requisite_hub.agents.agent import Agent
from requisite_hub.errors import ConfigError
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.flow import Flow, FlowOptions
from requisite_hub.workflows.layout import END, START, Join, Layout
from requisite_hub.workflows.nodes import OwnNode
from requisite_hub.workflows.steps import Branch, RunnableStep, WorkflowStep
from requisite_hub.workflows.strategies import blocks, failure

_CONCLUDE = "Your investigations found:\n\n{findings}\n\n{conclude}"


class Fork(Flow):
    """The agent takes the prompt, and then each question in a copy of that conversation.

    All copies send the same instructions, tools and history, so a provider's prompt cache serves them.
    To fork a conversation that has taken place, start from `{"messages": result.messages}`.
    """

    def __init__(
        self,
        agent: Agent,
        questions: Iterable[str],
        *,
        name: str = "",
        conclude: str | None = None,
        output: Any = None,
        **options: Unpack[FlowOptions],
    ) -> None:
        """With `conclude`, the agent is given the findings and this, and its reply is the answer."""
        self._questions = [questions] if isinstance(questions, str) else list(questions)
        if not isinstance(agent, Agent) or not self._questions:
            raise ConfigError("A Fork takes an agent and at least one question.")
        super().__init__(name or f"{agent.name}_fork", output=output, **options)
        self._agent = agent
        self._conclude = conclude
        self.changed(RunnableStep(agent))

    def parts(self) -> Iterable[WorkflowStep]:
        return [RunnableStep(self._agent)]

    def describe_definition(self) -> Json:
        return {**super().describe_definition(), "questions": self._questions, "conclude": self._conclude}

    def lay_out(self) -> Layout:
        layout = Layout(self.name, {"results": operator.iadd})
        agent = list(self.parts())
        forks = {f"fork {number}": question for number, question in enumerate(self._questions, 1)}
        layout.nodes["study"] = OwnNode(self._study, agent)
        layout.nodes |= {name: OwnNode(functools.partial(self._look, asked), agent) for name, asked in forks.items()}
        layout.nodes["join"] = OwnNode(self._join)
        layout.link(START, "study")
        layout.link("study", *forks)
        layout.joins.append(Join(frozenset(forks), "join"))
        layout.link("join", END)
        return layout

    async def _study(self, state: Json, branch: Branch) -> Json:
        messages = state.get("messages") or []
        if prompt := state.get("prompt"):
            earlier = {"messages": messages} if messages else {}
            messages = (await branch.nested(self._agent, prompt, self._agent.name, **earlier)).messages
        return {"messages": [message if isinstance(message, dict) else message.to_json() for message in messages]}

    async def _look(self, question: str, state: Json, branch: Branch) -> Json:
        try:
            result = await branch.nested(self._agent, question, "fork", messages=state["messages"], read_only=True)
        except Exception as error:
            return {"results": [failure(question, error)]}
        return {"results": [{"name": question, "text": result.content}]}

    async def _join(self, state: Json, branch: Branch) -> Json:
        findings = blocks(state["results"])
        if all("failed" in outcome for outcome in state["results"]):
            raise WorkflowError(f"Every investigation of '{self.name}' failed.\n\n{findings}")
        if self._conclude is None:
            return {"answer": findings}
        asking = _CONCLUDE.format(findings=findings, conclude=self._conclude)
        return {"answer": (await branch.nested(self._agent, asking, "join", messages=state["messages"])).content}
