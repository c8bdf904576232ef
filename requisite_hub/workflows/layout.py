"""A graph that has been checked, as the engines take it."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from requisite_hub._runtime.codec import Json
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.workflows.nodes import Node, Route

START = "__start__"
"""Where a graph's run begins."""
END = "__end__"
"""Where a graph's run ends."""
SPARE_ROUNDS = 100
Reducer = Callable[[Any, Any], Any]


def append(old: list[Any], new: Any) -> list[Any]:
    """A reducer that collects a list. A list that it is given is added item by item."""
    return [*old, *new] if isinstance(new, list) else [*old, new]


class Join(NamedTuple):
    sources: frozenset[str]
    target: str


@dataclass
class Layout:
    name: str
    reducers: Mapping[str, Reducer] = field(default_factory=dict)
    recursion_limit: int | None = None
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: dict[str, list[str]] = field(default_factory=dict)
    joins: list[Join] = field(default_factory=list)
    routes: dict[str, list[Route]] = field(default_factory=dict)
    caveat: Callable[[Json], str | None] = lambda _state: None
    """What a reader of the answer must know, given the last state."""
    engines: dict[str, Any] = field(default_factory=dict)
    """Each engine that has been made for it."""

    @property
    def rounds(self) -> int:
        """How many a run may take. The default is out of reach for a graph with no loop, however large."""
        return self.recursion_limit or len(self.nodes) + SPARE_ROUNDS

    def link(self, source: str, *targets: str) -> None:
        self.edges.setdefault(source, []).extend(targets)

    def route(self, source: str, route: Route) -> None:
        self.routes.setdefault(source, []).append(route)

    def arrows(self) -> Iterable[tuple[str, str]]:
        yield from ((source, target) for source, targets in self.edges.items() for target in targets)
        yield from ((source, join.target) for join in self.joins for source in sorted(join.sources))
        for source, routes in self.routes.items():
            yield from ((source, target) for route in routes for target in itertools.chain(*route.targets.values()))

    def check(self) -> "Layout":
        if faults := self._unknown() or self._dead_ends() or self._clashes():
            more = f"\n- and {len(faults) - 10} more." if len(faults) > 10 else ""
            listed = f" {faults[0]}" if len(faults) == 1 else "".join(f"\n- {fault}" for fault in faults[:10])
            raise ConfigError(f"Workflow '{self.name}' cannot work:{listed}{more}")
        return self

    def _unknown(self) -> list[str]:
        faults = []
        for source, target in self.arrows():
            if source == END or target == START:
                faults.append("No edge can leave END or lead to START.")
            for name in (source, target):
                if name not in self.nodes and name not in (START, END):
                    hint = len(faults) < 10 and did_you_mean(str(name), [*self.nodes, "START", "END"])
                    faults.append(f"An edge names '{name}', and there is no such node.{hint or ' Add it.'}")
        return list(dict.fromkeys(faults))

    def _dead_ends(self) -> list[str]:
        onward: dict[str, list[str]] = {}
        back: dict[str, list[str]] = {}
        for source, target in self.arrows():
            onward.setdefault(source, []).append(target)
            back.setdefault(target, []).append(source)
        if START not in onward:
            return ["It has no edge from START. Add one to the first node."]
        reached = self._reached()
        if lost := [name for name in self.nodes if name not in reached]:
            return [f"Nothing leads from START to '{name}'. Add an edge to it, or remove it." for name in lost]
        ending = _spread(END, lambda name: back.get(name, ()))
        faults = [f"There is no way from '{name}' to END. Add an edge." for name in self.nodes if name not in ending]
        return faults or self._endless()

    def _reached(self) -> set[str]:
        """A join is passed only when all its sources are reached."""
        waiting = {index: len(join.sources) for index, join in enumerate(self.joins)}
        feeds: dict[str, list[int]] = {}
        for index, join in enumerate(self.joins):
            for source in join.sources:
                feeds.setdefault(source, []).append(index)

        def onward(name: str) -> Iterable[str]:
            yield from self.edges.get(name, ())
            for route in self.routes.get(name, ()):
                yield from itertools.chain(*route.targets.values())
            for index in feeds.get(name, ()):
                waiting[index] -= 1
                if not waiting[index]:
                    yield self.joins[index].target

        return _spread(START, onward)

    def _endless(self) -> list[str]:
        """Plain edges are always followed, so a loop of them never stops, whatever else leaves it."""
        import graphlib

        try:
            graphlib.TopologicalSorter(self.edges).prepare()
        except graphlib.CycleError as error:
            loop = " → ".join(reversed(error.args[1]))
            return [f"{loop} is a loop of plain edges, which never ends. Make one of them conditional."]
        return []

    def _clashes(self) -> list[str]:
        faults = []
        for targets in self.edges.values():
            writers: dict[str, str] = {}
            for name in targets:
                key = self.nodes[name].writes if name != END else None
                if key and key not in self.reducers and writers.setdefault(key, name) != name:
                    faults.append(clash(writers[key], name, key))
        return faults

    def describe(self) -> Json:
        return {
            "nodes": [[name, node.describe()] for name, node in self.nodes.items()],
            "edges": self.edges,
            "joins": [[sorted(join.sources), join.target] for join in self.joins],
            "routes": {
                source: [[r.definition, [[str(label), list(to)] for label, to in r.targets.items()]] for r in routes]
                for source, routes in self.routes.items()
            },
            "reducers": {key: getattr(reducer, "__qualname__", "") for key, reducer in self.reducers.items()},
            "rounds": self.rounds,
        }


def clash(first: str, second: str, key: str) -> str:
    return (
        f"'{first}' and '{second}' run side by side and both set '{key}'. Give each its own key, or the key a reducer."
    )


def _spread(origin: str, onward: Callable[[str], Iterable[str]]) -> set[str]:
    seen = {origin}
    due = [origin]
    while due:
        for name in onward(due.pop()):
            if name not in seen:
                seen.add(name)
                due.append(name)
    return seen
