"""An entry under `workflows`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from requisite_hub.config.capabilities import CapabilitySettings
from requisite_hub.config.schedules import ScheduleSettings
from requisite_hub.config.section import Fault, Names, Section, Text, Where, checked_jmespath, refuse_bare_placeholders
from requisite_hub.core.retrying import MOST_RETRIES

_KINDS = ("agent", "workflow", "call", "function", "ask", "tools")


class StepSettings(Section):
    agent: Text | None = None
    workflow: Text | None = None
    call: Text | None = None
    function: Text | None = None
    """A function that a module adds to the hub."""
    args: dict[str, Any] = {}
    ask: str | None = None
    fields: dict[str, Any] | None = None
    tools: Names = []
    """Makes a graph's node a tool node."""
    name: Text | None = None
    prompt: str | None = None
    output: Text | None = None
    description: str | None = None
    retries: Annotated[int, Field(ge=0, le=MOST_RETRIES)] = 0
    map: str | None = None
    """A placeholder for a list. The step is taken for each of its items."""
    at_once: PositiveInt = 8
    on_error: Literal["fail", "collect"] = "fail"

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        if isinstance(data, dict):
            refuse_bare_placeholders({key: data[key] for key in ("prompt", "ask", "map") if data.get(key)})
            for key, value in data["args"].items() if isinstance(data.get("args"), dict) else ():
                refuse_bare_placeholders(value, "args", key)
        return {"agent": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in _KINDS) != 1:
            raise Fault(f"a step has exactly one of: {', '.join(_KINDS)}.")
        if self.args and not (self.call or self.function):
            raise Fault("only a call or a function takes args. Give an agent or workflow a prompt.", "args")
        if self.fields and not self.ask:
            raise Fault("only a step with ask has fields.", "fields")
        for key in ("at_once", "on_error"):
            if key in self.model_fields_set and self.map is None:
                raise Fault("this is for a step with map.", key)
        if self.map is not None and self.tools:
            raise Fault("a tool node cannot be mapped. Map a step with call.", "map")
        return self


class EdgeSettings(Section):
    source: Names = Field(alias="from", min_length=1)
    to: Names = []
    """With a switch, where to go when no case fits."""
    switch: str | None = None
    """JMESPath over the state."""
    cases: dict[Text, Names] = {}

    @field_validator("switch")
    @classmethod
    def _jmespath(cls, expression: str) -> str:
        return checked_jmespath(expression, "kind or review.approved")

    @model_validator(mode="after")
    def _leads_somewhere(self) -> Self:
        if (self.switch is None) != (not self.cases):
            raise Fault("switch and cases go together, as in {switch: kind, cases: {bug: fix}}.")
        if self.switch is None and not self.to:
            raise Fault("say where it leads, with to.")
        if self.switch and len(self.source) > 1:
            raise Fault("a switch follows one node. Join these in a node first.", "from")
        return self


class WorkflowSettings(Section):
    strategy: Literal["sequential", "parallel", "supervisor", "planner", "reflection", "team"] = "sequential"
    agents: Names = []
    steps: list[StepSettings] = []
    max_rounds: PositiveInt | None = None
    nodes: dict[Text, StepSettings] = {}
    edges: list[EdgeSettings] = []
    append: Names = []
    """Keys of a graph's state that collect a list."""
    recursion_limit: PositiveInt | None = None
    remember: bool | Names = False
    """Keys of a graph's state that last from one run of a conversation to the next."""
    input: dict[str, Any] | None = None
    output: dict[str, Any] | None = None
    description: str = ""
    engine: str = "native"
    durable: bool = False
    wait: NonNegativeFloat | None = None
    budget_usd: PositiveFloat | None = None
    schedule: ScheduleSettings | None = None

    @field_validator("input")
    @classmethod
    def _schema(cls, written: dict[str, Any]) -> dict[str, Any] | None:
        return CapabilitySettings._schema(written)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(map(bool, (self.agents, self.steps, self.nodes))) != 1:
            raise Fault("a workflow has exactly one of: agents, steps, or nodes with edges.")
        for key in ("strategy", "max_rounds") if self.nodes else ("edges", "append", "recursion_limit", "remember"):
            if key in self.model_fields_set:
                raise Fault("this is not for a graph." if self.nodes else "this is for a graph, which has nodes.", key)
        if self.schedule and not self.durable:
            raise Fault("a scheduled run has no caller to wait for it. Add durable: true.", "schedule")
        if self.max_rounds and self.strategy in ("sequential", "parallel"):
            raise Fault(f"a {self.strategy} workflow has no rounds.", "max_rounds")
        for index, step in enumerate(self.steps):
            for key in ("output", "tools"):
                if getattr(step, key):
                    raise Fault(
                        "this is for a graph's node. A step's answer is kept under its name.", "steps", index, key
                    )
            if self.strategy == "team" and (step.retries or step.map):
                raise Fault("a teammate takes no retries or map.", "steps", index)
        for name, node in self.nodes.items():
            if name in ("START", "END") or node.name:
                raise Fault("a node is named by its key, which may not be START or END.", "nodes", name)
        return self

    @property
    def listed(self) -> list[StepSettings]:
        return self.steps or [StepSettings(agent=name) for name in self.agents]

    def members(self) -> list[tuple[Where, str]]:
        """The agents and workflows that it names, and where."""
        placed: list[tuple[Where, StepSettings]] = [(("nodes", name), node) for name, node in self.nodes.items()]
        placed += [(("steps" if self.steps else "agents", index), step) for index, step in enumerate(self.listed)]
        return [(where, name) for where, step in placed if (name := step.agent or step.workflow)]


class WorkflowKeys(Section):
    """The top-level keys about workflows."""

    workflows: dict[str, WorkflowSettings] = {}
