"""Builds the workflows of a config."""

from collections.abc import Callable, Iterator, Mapping

from requisite_hub._runtime.codec import Json, to_text
from requisite_hub.config.workflows import EdgeSettings, StepSettings, WorkflowSettings
from requisite_hub.core.context import Scope
from requisite_hub.core.runs import Runnable, Runner
from requisite_hub.core.templates import placeholders
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.flow import Flow
from requisite_hub.workflows.graph import END, START, Graph
from requisite_hub.workflows.layout import append
from requisite_hub.workflows.mapping import Map
from requisite_hub.workflows.nodes import Route
from requisite_hub.workflows.steps import Answer, Ask, Branch, Call, RunnableStep, WorkflowStep
from requisite_hub.workflows.tool_node import ToolNode
from requisite_hub.workflows.workflow import Workflow

Find = Callable[[str], Runnable | None]
"""The hub's agent or workflow of this name."""
_ENDS = {"START": START, "END": END}
_OPTIONS = ("description", "input", "output", "durable", "wait", "budget_usd", "schedule")
_OTHERWISE = "(otherwise)"


class Named(WorkflowStep):
    """Whatever has this name when it is needed, as modules add theirs after the config is read."""

    def __init__(self, name: str, find: Find) -> None:
        self.name = name
        self._find = find

    @property
    def runnable(self) -> Runnable | None:
        return self._find(self.name)

    @property
    def _step(self) -> WorkflowStep:
        return RunnableStep(runnable) if (runnable := self.runnable) else Call(self.name)

    @property
    def description(self) -> str:  # type: ignore[override]
        return self._step.description

    async def answer(self, text: str, state: Json, branch: Branch, name: str) -> Answer:
        return await self._step.answer(text, state, branch, name)

    def describe(self) -> Json:
        return self._step.describe()

    def scope(self, runner: Runner) -> Scope:
        return self._step.scope(runner)

    def mapped(self) -> Iterator[Runnable]:
        return self._step.mapped()

    def runnables(self) -> list[Runnable]:
        return self._step.runnables()


def build(name: str, settings: WorkflowSettings, find: Find) -> Flow:
    options: Json = {key: getattr(settings, key) for key in _OPTIONS}
    flow: Flow
    if settings.nodes:
        reducers = dict.fromkeys(settings.append, append)
        flow = graph = Graph(
            name, reducers=reducers, recursion_limit=settings.recursion_limit, remember=settings.remember, **options
        )
        for key, node in settings.nodes.items():
            if node.tools:
                graph.add_node(key, ToolNode(*node.tools, output=node.output or "tool_results"), retries=node.retries)
            else:
                graph.add_node(key, _step(node, find), prompt=node.prompt, output=node.output, retries=node.retries)
        for edge in settings.edges:
            _add_edge(graph, edge)
    elif settings.strategy == "team":
        from requisite_hub.workflows.teams import Team

        flow = team = Team(name, max_rounds=settings.max_rounds, **options)
        for step in settings.listed:
            team.member(_step(step, find), step.name, step.description)
    else:
        flow = workflow = Workflow(name, **options).follow(settings.strategy, settings.max_rounds)
        fields = list(settings.input.get("properties", ())) if settings.input else []
        for step in settings.listed:
            if settings.strategy == "sequential":
                _refuse_unknown_keys(step, ["prompt", "answer", *fields, *workflow.names])
            workflow.add(
                _step(step, find),
                name=step.name,
                prompt=step.prompt,
                description=step.description,
                retries=step.retries,
            )
    return (flow if settings.engine == flow.engine else flow.use_engine(settings.engine)).compile()


def _refuse_unknown_keys(step: StepSettings, known: list[str]) -> None:
    """Otherwise a slip in the last step would show only after all the others had run."""
    if step.map:
        known = [*known, "item"]
    for placeholder in placeholders([step.prompt, step.args, step.ask, step.map]):
        key = placeholder.name
        if key not in known and not placeholder.optional:
            hint = did_you_mean(key, known) or f" Write {{{{{key}}}}} for that text itself."
            raise ConfigError(
                f"{{{key}}} is not the prompt, the answer, an input or the name of an earlier step.{hint}"
            )


def _step(settings: StepSettings, find: Find) -> WorkflowStep:
    step = _single_step(settings, find)
    if settings.map is None:
        return step
    return Map(step, over=settings.map, at_once=settings.at_once, on_error=settings.on_error)


def _single_step(settings: StepSettings, find: Find) -> WorkflowStep:
    if settings.ask is not None:
        return Ask(settings.ask, settings.fields)
    if tool := settings.call or settings.function:
        return Call(tool, **settings.args)
    return Named(settings.agent or settings.workflow or "", find)


def _add_edge(graph: Graph, edge: EdgeSettings) -> None:
    def named(names: list[str]) -> tuple[str, ...]:
        return tuple(_ENDS.get(name, name) for name in names)

    if edge.switch is None:
        graph.add_edge(named(edge.source), named(edge.to))
        return
    targets = {label: named(to) for label, to in edge.cases.items()}
    route = Route(
        _switch(edge.switch, targets, bool(edge.to)),
        targets | ({_OTHERWISE: named(edge.to)} if edge.to else {}),
        edge.switch,
    )
    graph.add_route(named(edge.source)[0], route)


def _switch(expression: str, cases: Mapping[str, object], has_default: bool) -> Callable[[Json], list[str]]:
    """A model's "Bug." meets the case `bug`."""
    import jmespath

    compiled = jmespath.compile(expression)
    by_word = {_word(case): case for case in cases}

    def label(value: object) -> str:
        text = to_text(value)
        return text if text in cases else by_word.get(_word(text), _OTHERWISE if has_default else text)

    def choose(state: Json) -> list[str]:
        try:
            value = compiled.search(state)
        except (ValueError, TypeError) as error:
            raise WorkflowError(f"The switch '{expression}' failed: {error}") from error
        return [label(item) for item in (value if isinstance(value, list) and value else [value])]

    return choose


def _word(text: str) -> str:
    return text.strip().strip("*_`\"'.!").casefold()
