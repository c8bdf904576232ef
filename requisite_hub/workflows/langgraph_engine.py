"""The same graphs on LangGraph: its nodes, edges, joins and supersteps drive the walk."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Annotated, Any, TypedDict

from langgraph.channels import LastValue
from langgraph.graph import StateGraph
from langgraph.types import Command

from requisite_hub.workflows.execution import Execution
from requisite_hub.workflows.layout import END, START, Layout

_ENTRY = "entry"


class _Rounds(LastValue[Any]):
    """Holds the walk. Unlike a reducer, a channel gets a superstep's writes all at once, as `merge` needs them."""

    def update(self, values: Sequence[Any]) -> bool:
        if values and isinstance(values[0], Execution):
            self.value = values[0]
        elif values:
            self.value.merge([visit for _, visit in sorted(values, key=lambda numbered: numbered[0])])
        return bool(values)


class _State(TypedDict):
    execution: Annotated[Any, _Rounds]


class LangGraphEngine:
    def __init__(self, layout: Layout) -> None:
        # LangGraph reserves some names and characters, so its nodes are numbered.
        self._names = names = {START: _ENTRY, END: END} | {name: f"node{i}" for i, name in enumerate(layout.nodes)}
        graph: Any = StateGraph(_State)
        graph.add_node(_ENTRY, self._enter)
        graph.add_edge(START, _ENTRY)
        for index, name in enumerate(layout.nodes):
            graph.add_node(names[name], self._node(index, name))
        for source, targets in layout.edges.items():
            for target in dict.fromkeys(targets):
                graph.add_edge(names[source], names[target])
        for join in layout.joins:
            graph.add_edge(sorted(names[source] for source in join.sources), names[join.target])
        self._graph = graph.compile(name=layout.name, checkpointer=False)
        self._limit = layout.rounds + 3  # The walk meets its own limit first, and says what to do about it.

    async def _enter(self, state: _State) -> Any:
        execution = state["execution"]
        return Command(goto=self._onward(await execution.begin()))

    def _node(self, index: int, name: str) -> Callable[[_State], Awaitable[Any]]:
        async def node(state: _State) -> Any:
            visit = await state["execution"].visit(name)
            return Command(update={"execution": (index, visit)}, goto=self._onward(visit.chosen))

        return node

    def _onward(self, chosen: Sequence[str]) -> list[str]:
        return [self._names[name] for name in dict.fromkeys(chosen) if name != END]

    async def run(self, execution: Execution) -> None:
        await self._graph.ainvoke({"execution": execution}, {"recursion_limit": self._limit})
