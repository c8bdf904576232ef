"""A function is given the same in a plain run and a durable one, and neither silently loses what it does to that."""

import asyncio
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, TypedDict

import pytest
from pydantic import BaseModel

from requisite_hub import END, START, Agent, Ask, Graph, Hooks, HubError, Map, Permission, ToolContext, Workflow, tool
from requisite_hub.testing import ScriptedModel, call

both = pytest.mark.parametrize("durable", [False, True])


class Order(BaseModel, strict=True):
    id: int
    due: date


@dataclass
class Line:
    order: Order


class State(TypedDict):
    never_set: Order


ORDER = {"id": 7, "due": "2027-01-02"}


@both
def test_a_map_function_gets_the_type_that_it_names_and_may_return_a_model(make_hub, durable):
    def wrap(order: Order) -> Line:
        return Line(order)

    def day(line: "Line | None") -> int:
        return line.order.due.day

    flow = make_hub().add(Workflow("job", durable=durable).add(Map(wrap, over="{orders}")).add(Map(day)))
    result = flow.run({"orders": [ORDER]})
    assert (result.output["wrap"], result.content) == ([{"order": ORDER}], "[2]")
    with pytest.raises(HubError, match="'wrap' was given does not fit its 'order': due: Field required"):
        flow.run({"orders": [{"id": 7}]})


@both
def test_so_do_steps_and_nodes_while_dictionaries_stay_as_they_are(make_hub, durable):
    def typed(state: Order):
        return {"year": state.due.year}

    def loose(state: State):
        return {"loose": type(state).__name__}

    def mapping(state: Mapping[str, Any]):
        return {"answer": state["loose"]}

    def name(orders: list[Order]):
        return f"{orders[0].id}.txt"

    def stem(path: Path):
        return path.stem

    hub, graph = make_hub(), Graph(durable=durable).add_node(typed).add_node(loose).add_node(mapping)
    graph.add_edge(START, "typed").add_edge("typed", "loose").add_edge("loose", "mapping").add_edge("mapping", END)
    assert hub.add(graph).run(ORDER).output == {**ORDER, "year": 2027, "loose": "dict", "answer": "dict"}
    assert hub.add(Workflow("job", durable=durable).add(lambda _: [ORDER]).add(name).add(stem)).run().content == "7"


@both
def test_an_item_is_its_functions_own_to_change(make_hub, durable):
    def tag(doc):
        doc["tags"].append("read")
        return len(doc["tags"])

    flow = make_hub().add(Workflow("job", durable=durable).add(Map(tag, over="{docs}")))
    output = flow.run({"docs": [{"tags": []}]}).output
    assert (output["tag"], output["docs"]) == ([1], [{"tags": []}])


@both
def test_items_read_and_add_to_the_state_of_their_runs_context(make_hub, durable):
    def begin(text, context: ToolContext):
        context.state["base"] = 10

    def note(item, context: ToolContext):
        context.state[item] = context.state["base"] + len(item)

    def end(text, context: ToolContext):
        return context.state

    flow = make_hub().add(Workflow("job", durable=durable).add(begin).add(Map(note)).add(end))
    assert flow.run('["a", "bb"]').output["end"] == {"base": 10, "a": 11, "bb": 12}
    if durable:
        with pytest.raises(HubError, match=r"Several items of 'note' set context.state\['a'\]"):
            flow.run('["a", "a"]')


@both
def test_what_items_remove_from_the_state_or_set_before_they_fail_comes_back_too(make_hub, durable):
    def begin(text, context: ToolContext):
        context.state.update(a="todo", b="todo", flag=1)

    def work(item, context: ToolContext):
        if item == "b":
            context.state.update(b="failed", flag=True)
            raise ValueError(item)
        del context.state[item]

    def end(text, context: ToolContext):
        return context.state

    flow = Workflow("job", durable=durable).add(begin).add(Map(work, on_error="collect")).add(end)
    assert make_hub().add(flow).run('["a", "b"]').content == '{"b":"failed","flag":true}'


def test_a_replay_leaves_the_state_as_steps_side_by_side_had_left_it(make_hub):
    @tool(permission=Permission.READ_ONLY)
    async def look(place: int, context: ToolContext) -> None:
        seen = context.state.setdefault("seen", [])
        while len(seen) < place:
            await asyncio.sleep(0.05)
        seen.append(place)

    @tool(permission=Permission.DANGEROUS)
    def tell(context: ToolContext) -> str:
        return str(context.state["seen"])

    def agent():
        model = ScriptedModel([call("look", place=place) for place in (2, 0, 1)], call("tell"), "{result}")
        return Agent("scout", model=model, tools=[look, tell], durable=True)

    with make_hub() as first:
        run = first.add(agent()).run("go").run_id
    second = make_hub()
    second.add(agent())
    second.runs.approve(run)
    assert second.runs.result(run).content == "[0, 1, 2]"


@pytest.mark.slow
def test_the_store_does_not_get_a_copy_of_the_list_or_the_state_for_each_item(make_hub, home):
    def listing(text, context: ToolContext):
        context.state["table"] = "t" * 200_000
        return {"folder": "inbox", "docs": list(range(60)), "index": ["first", "i" * 200_000]}

    def read(text: str, context: ToolContext):
        return f"{text} {len(context.state['table'])}"

    each = Map(read, over="{listing.docs}", prompt="{listing.folder}/{item} {listing.index.0}{listing.none?}")
    with make_hub() as hub:
        answers = hub.add(Workflow("job", durable=True).add(listing).add(each)).run().output["read"]
    assert answers == [f"inbox/{number} first 200000" for number in range(60)]
    assert sum(file.stat().st_size for file in home.rglob("*.db")) < 5_000_000


@both
def test_the_first_step_may_be_a_map_whose_prompt_names_the_answer(make_hub, durable):
    flow = Workflow("job", durable=durable).add(Map(str.upper, prompt="{item} of {answer}"))
    assert make_hub().add(flow).run('["a"]').output["upper"] == ['A OF ["A"]']


class Total(TypedDict):
    sum: int


@both
def test_text_becomes_the_number_list_or_dictionary_that_a_function_names(make_hub, durable):
    def double(number: int):
        return number * 2

    def add_up(numbers: list[int]):
        return {"sum": sum(numbers), "count": len(numbers)}

    def mean(total: Total):
        return total["sum"] / total["count"]

    def half(number: float | None):
        return number / 2

    def kept(text: str | int):
        return repr(text)

    flow = make_hub().add(Workflow("job", durable=durable).add(Map(double)).add(add_up).add(mean).add(half).add(kept))
    assert flow.run('["21", 4]').content == "'12.5'"
    with pytest.raises(HubError, match=r"'double' was given does not fit its 'number': .*valid integer"):
        flow.run('["many"]')


def test_a_durable_run_keeps_the_input_that_it_was_started_with(make_hub):
    graph = Graph(durable=True).add_node("ask", Ask("Send {docs}?"), output="said")
    graph.add_node("send", lambda state: {"answer": state["docs"]})
    graph = make_hub().add(graph.add_edge(START, "ask").add_edge("ask", "send").add_edge("send", END))
    docs, runs = [], []
    for number in range(3):
        docs[:] = [number]
        runs.append(graph.start({"docs": docs}))
    assert [run.result().resume("yes").content for run in runs] == ["[0]", "[1]", "[2]"]
    with pytest.raises(HubError, match="the key 1 would come back as text"):
        graph.run({"docs": {1: "one"}})


def test_a_replay_does_not_start_from_the_state_that_the_run_has_since_changed(make_hub):
    @tool(permission=Permission.DANGEROUS)
    def pay(context: ToolContext) -> None:
        context.state["paid"] = context.state.pop("due")

    def add_fee(context, prompt):
        context.state["due"] += 5

    model = ScriptedModel(call("pay"), "Paid.")
    clerk = Agent("clerk", model=model, tools=[pay], hooks=Hooks(before_run=add_fee), durable=True)
    state = {"due": 100}
    paused = make_hub().add(clerk).run("go", state=state)
    assert state == {"due": 105}
    assert (paused.resume(True).content, state) == ("Paid.", {"paid": 105})


def appends(state):
    state["log"].append(1)


def graph_of(node, router=lambda _: END, **options):
    graph = Graph(durable=True, **options).add_node("node", node).add_edge(START, "node")
    return graph.add_conditional_edges("node", router, [END])


@pytest.mark.parametrize(
    "graph",
    [
        graph_of(appends),
        graph_of(lambda _: None, lambda state: appends(state) or END),
        graph_of(lambda state: appends(state) or state, reducers={"log": operator.add}),
    ],
    ids=["node", "router", "reducer"],
)
def test_a_durable_run_refuses_a_change_to_the_state_that_it_would_lose(make_hub, graph):
    with pytest.raises(HubError, match="changed 'log' of the state in place"):
        make_hub().add(graph).run({"log": []})


def test_a_change_that_the_node_also_returns_is_kept(make_hub):
    assert make_hub().add(graph_of(lambda state: appends(state) or state)).run({"log": []}).output == {"log": [1]}
