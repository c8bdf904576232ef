"""A graph, as its author builds it: nodes over shared state, and the edges between them."""

import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self, Unpack, overload

from typing_extensions import TypeVar

from requisite_hub.core.requisite_spellings import refuse_unknown
from requisite_hub.core.retrying import checked_retries
from requisite_hub.core.runs import Runnable
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError
from requisite_hub.workflows.code import Code
from requisite_hub.workflows.flow import Flow, FlowOptions, check_count
from requisite_hub.workflows.layout import END as END
from requisite_hub.workflows.layout import START as START
from requisite_hub.workflows.layout import Join, Layout, Reducer
from requisite_hub.workflows.mapping import placed
from requisite_hub.workflows.nodes import CodeNode, Node, Route, Wiring, step_node
from requisite_hub.workflows.retries import RetriedNode
from requisite_hub.workflows.steps import Steppable, WorkflowStep, name_of

Names = str | Iterable[str]


T = TypeVar("T", default=Any)


class GraphOptions(FlowOptions, total=False):
    """The keywords of `Graph`, besides `output`."""

    reducers: Mapping[str, Reducer] | None
    """For each key, a function that combines its old value with a node's new one. Other keys are replaced."""
    recursion_limit: int | None
    """The most rounds that a run may take. The default is 100 more than the number of nodes."""
    remember: bool | Sequence[str]
    """The keys that last from one run of a conversation to the next. True is all but `prompt` and `answer`."""


class Graph(Flow[T]):
    """A workflow whose nodes share a state, and whose edges you draw yourself."""

    @overload
    def __init__(self, name: str = ..., *, output: type[T], **options: Unpack[GraphOptions]) -> None: ...
    @overload
    def __init__(
        self: "Graph[Any]", name: str = ..., *, output: Any = None, **options: Unpack[GraphOptions]
    ) -> None: ...
    def __init__(self, name: str = "graph", **options: Any) -> None:
        refuse_unknown(f"Graph '{name}'", options, ("output", *GraphOptions.__annotations__))
        reducers = options.pop("reducers", None)
        recursion_limit = options.pop("recursion_limit", None)
        remember = options.pop("remember", False)
        self.remember = [remember] if isinstance(remember, str) else remember
        super().__init__(name, **options)
        check_count("recursion_limit", recursion_limit)
        self._draft = Layout(name, dict(reducers or {}), recursion_limit)

    def add_node(
        self,
        name: str | Steppable | Node,
        node: Steppable | Node | None = None,
        *,
        prompt: str | None = None,
        output: str | None = None,
        permission: Permission | None = None,
        retries: int = 0,
    ) -> Self:
        """Adds a node. A function takes the state and returns the keys to change; `permission` says if it only reads.

        Any other step is given `prompt`, a template, and its answer goes to the key `output`. A node that fails is
        taken again up to `retries` times, unless it may have changed something.
        """
        if not isinstance(name, str):
            node = name
            name = name_of(name)
        if name in self._draft.nodes or name in (START, END):
            raise ConfigError(f"Workflow '{self.name}' has a node '{name}' already. Give this one another name.")
        if isinstance(node, WorkflowStep | Runnable | Tool):
            step, prompt = placed(node, name, prompt, retries, permission)
            node = step_node(step, name, Wiring(prompt, (output or "answer",)))
        elif prompt is not None or output is not None:
            raise ConfigError(f"'{name}' reads and updates the state itself, so it takes no prompt or output.")
        else:
            if not isinstance(node, Node):
                reduced = self._draft.reducers
                code = Code(node, name, permission or Permission.MUTATING, reduced=reduced)  # type: ignore[arg-type]
                node = CodeNode(code)
            if checked_retries(retries):
                node = RetriedNode(node, retries)
        self._draft.nodes[name] = node
        return self.changed(node)

    def add_edge(self, source: Names, target: Names) -> Self:
        """Adds an edge. Several targets run side by side. With several sources, the targets wait for them all."""
        sources, targets = frozenset(_names(source)), _names(target)
        if len(sources) == 1:
            self._draft.link(*sources, *targets)
        else:
            self._draft.joins += [Join(sources, name) for name in targets]
        return self.changed()

    def add_conditional_edges(
        self, source: str, router: Callable[..., Any], targets: Mapping[Any, Names] | Iterable[str] | None = None
    ) -> Self:
        """Lets `router`, a function of the state, choose one of `targets` or several.

        With a mapping, it returns the keys. `targets` may be left out if the router's return type is a `Literal`.
        """
        code = Code(router, f"{source}: {name_of(router)}", Permission.READ_ONLY, routes=True)
        if targets is None:
            targets = _literals(router)
        if not targets:
            raise ConfigError(f"Say where the router after '{source}' may lead, as in targets=['retry', END].")
        if not isinstance(targets, Mapping):
            targets = {name: name for name in _names(targets)}
        return self.add_route(source, Route(code, {label: _names(to) for label, to in targets.items()}, code.name))

    def add_route(self, source: str, route: Route) -> Self:
        self._draft.route(source, route)
        return self.changed()

    def parts(self) -> Iterable[Node]:
        return self._draft.nodes.values()

    def members(self) -> Iterable[tuple[str, Runnable]]:
        return [(name, runnable) for name, node in self._draft.nodes.items() for runnable in node.runnables()]

    def lay_out(self) -> Layout:
        """A copy, so that later changes reach no run in flight."""
        draft = self._draft
        edges = {source: list(targets) for source, targets in draft.edges.items()}
        routes = {source: list(routes) for source, routes in draft.routes.items()}
        return Layout(
            self.name, draft.reducers, draft.recursion_limit, dict(draft.nodes), edges, [*draft.joins], routes
        )


def _names(given: Names) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not names or not all(isinstance(name, str) for name in names):
        raise ConfigError(f"An edge joins nodes by name, so it cannot take {given!r}.")
    return names


def _literals(router: Callable[..., Any]) -> tuple[str, ...]:
    try:
        hint = typing.get_type_hints(router).get("return")
    except (NameError, TypeError):
        return ()
    return typing.get_args(hint) if typing.get_origin(hint) is typing.Literal else ()
