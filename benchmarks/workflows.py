"""Time per graph step, beside the same graph written for LangGraph with no checkpointer."""

import asyncio
import operator
from typing import Annotated, TypedDict

from langgraph.graph import StateGraph
from langgraph.types import Send

from benchmarks.harness import Row, amedian_ms, median_ms
from requisite_hub import END, START, Graph, Hub, Map, Workflow


class State(TypedDict):
    n: Annotated[int, operator.add]
    rows: list


def add(state):
    return {"n": 1}


async def aadd(state):
    return {"n": 1}


def chain(graph, steps, node):
    names = [f"n{index}" for index in range(steps)]
    for name in names:
        graph.add_node(name, node)
    for source, target in zip([START, *names], [*names, END], strict=True):
        graph.add_edge(source, target)


def loop(graph, steps, node):
    graph.add_node("add", node)
    graph.add_edge(START, "add")
    graph.add_conditional_edges("add", lambda state: "add" if state["n"] < steps else END, ["add", END])


def fan(graph, steps, node):
    names = [f"n{index}" for index in range(steps - 1)]
    graph.add_node("join", node)
    for name in names:
        graph.add_node(name, node)
        graph.add_edge(START, name)
    graph.add_edge(names, "join")
    graph.add_edge("join", END)


CASES = [
    ("chain of 10", chain, 10, add, 0),
    ("chain of 300", chain, 300, add, 0),
    ("loop of 1,000", loop, 1000, add, 0),
    ("loop of 1,000, 10,000 rows in the state", loop, 1000, add, 10_000),
    ("fan-out of 100", fan, 100, add, 0),
    ("async chain of 10", chain, 10, aadd, 0),
    ("async loop of 1,000", loop, 1000, aadd, 0),
    ("async fan-out of 100", fan, 100, aadd, 0),
]


def measure(quick):
    seconds = 0.2 if quick else 1.5
    with Hub() as hub:
        for what, shape, steps, node, rows in CASES:
            ours, theirs = Graph("bench", reducers={"n": operator.add}, recursion_limit=5000), StateGraph(State)
            shape(ours, steps, node)
            shape(theirs, steps, node)
            state = {"n": 0, "rows": [{"id": index} for index in range(rows)]}
            own, peer = _times(hub.add(ours), theirs.compile(), state, steps, node is aadd, seconds)
            yield Row(
                f"graph step, {what}",
                "µs",
                own * 1000 / steps,
                {"LangGraph": peer * 1000 / steps},
                target=8 if shape is fan else 10,
            )
        for items in (100, 300 if quick else 2000):
            own, peer = _map_times(hub, items, seconds)
            yield Row(f"Map item, of {items:,}", "µs", own * 1000 / items, {"LangGraph": peer * 1000 / items}, target=3)


class Items(TypedDict):
    items: list
    doubled: Annotated[list, operator.add]


def _map_times(hub, count, seconds):
    async def double(number):
        return number * 2

    async def their_double(number):
        return {"doubled": [number * 2]}

    ours = hub.add(Workflow("map").add(Map(double, over="{items}")))
    graph = StateGraph(Items).add_node("double", their_double).add_edge("double", END)
    graph.add_conditional_edges(START, lambda state: [Send("double", item) for item in state["items"]])
    theirs = graph.compile()
    state = {"items": list(range(count))}

    async def own():
        assert len((await ours.arun(state)).output["double"]) == count

    async def peer():
        assert len((await theirs.ainvoke(state, {"max_concurrency": 8}))["doubled"]) == count

    return asyncio.run(amedian_ms(own, seconds)), asyncio.run(amedian_ms(peer, seconds))


def _times(ours, theirs, state, steps, is_async, seconds):
    config = {"recursion_limit": 5000}

    def check(ended):
        assert ended["n"] == steps

    async def own():
        check((await ours.arun(state)).output)

    async def peer():
        check(await theirs.ainvoke(state, config))

    if is_async:
        return asyncio.run(amedian_ms(own, seconds)), asyncio.run(amedian_ms(peer, seconds))
    return (
        median_ms(lambda: check(ours.run(state).output), seconds),
        median_ms(lambda: check(theirs.invoke(state, config)), seconds),
    )
