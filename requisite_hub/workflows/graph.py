"""A graph, as its author builds it: nodes over shared state, and the edges between them."""

import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from requisite_hub._runtime.codec import Json
from requisite_hub.core.runs import Runnable
from requisite_hub.core.tools import Permission, Tool
from requisite_hub.errors import ConfigError
from requisite_hub.workflows.code import Code
from requisite_hub.workflows.flow import Flow, check_count
from requisite_hub.workflows.layout import END as END
from requisite_hub.workflows.layout import START as START
from requisite_hub.workflows.layout import Join, Layout, Reducer
from requisite_hub.workflows.nodes import CodeNode, Node, Route, Wiring, step_node
from requisite_hub.workflows.steps import Steppable, WorkflowStep, as_step, name_of

Names = str | Iterable[str]


class Graph(Flow):
    def __init__(
        self,
        name: str = "graph",
        *,
        reducers: Mapping[str, Reducer] | None = None,
        recursion_limit: int | None = None,
        **options: Any,
    ) -> None:
        """A key's reducer combines its old value with a node's new one. Other keys are replaced."""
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
        permission: Permission = Permission.MUTATING,
    ) -> Self:
        """A function takes the state and returns the keys to change; `permission` says whether it only reads.

        Any other step is given `prompt`, a template, and its answer goes to the key `output`.
        """
        if not isinstance(name, str):
            node = name
            name = name_of(name)
        if name in self._draft.nodes or name in (START, END):
            raise ConfigError(f"Workflow '{self.name}' has a node '{name}' already. Give this one another name.")
        if isinstance(node, WorkflowStep | Runnable | Tool):
            node = step_node(as_step(node), name, Wiring(prompt, (output or "answer",)))
        elif prompt is not None or output is not None:
            raise ConfigError(f"'{name}' reads and updates the state itself, so it takes no prompt or output.")
        elif not isinstance(node, Node):
            node = CodeNode(Code(node, name, permission))  # type: ignore[arg-type]
        self._draft.nodes[name] = node
        return self.changed(node)

    def add_edge(self, source: Names, target: Names) -> Self:
        """Several targets run side by side. With several sources, the targets wait for them all."""
        sources, targets = frozenset(_names(source)), _names(target)
        if len(sources) == 1:
            self._draft.link(*sources, *targets)
        else:
            self._draft.joins += [Join(sources, name) for name in targets]
        return self.changed()

    def add_conditional_edges(
        self, source: str, router: Callable[[Json], Any], targets: Mapping[Any, Names] | Iterable[str] | None = None
    ) -> Self:
        """`router` takes the state and returns one of `targets`, or several. With a mapping, it returns its keys.

        `targets` may be left out if the router's return type is a `Literal`.
        """
        code = Code(router, f"{source}: {name_of(router)}", Permission.READ_ONLY)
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
