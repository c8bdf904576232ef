import asyncio
import gc
import operator
import sys
import threading
import time
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from requisite_hub import END, START, Agent, ConfigError, Graph, LimitError, Permission, Workflow, tool
from requisite_hub.testing import ScriptedModel
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.steps import Ask
from requisite_hub.workflows.tool_node import ToolNode
from tests.support.hubs import until

LOG = {"log": operator.iadd}


def graph_of(names, *edges, **options):
    """Each node logs its name."""
    graph = Graph("g", reducers=LOG, **options)
    for name in names:
        graph.add_node(name, lambda state, name=name: {"log": [name]})
    for edge in edges:
        graph.add_edge(*edge)
    return graph


def chain(**nodes):
    graph, before = Graph("g"), START
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(before, name)
        before = name
    return graph.add_edge(before, END)


def counter(to, node=lambda state: {"n": state["n"] + 1}, **options):
    graph = Graph("g", **options).add_node("add", node).add_edge(START, "add")
    return graph.add_conditional_edges("add", lambda state: state["n"] < to, {True: "add", False: END})


def test_a_loop_runs_until_its_router_ends_it(on):
    result = on(counter(5)).run({"n": 0})
    assert (result.output, result.content, result.status) == ({"n": 5}, '{"n":5}', "done")
    assert [step.name for step in result.trace].count("add") == 5


def test_the_recursion_limit_allows_exactly_that_many_rounds(on):
    assert on(counter(7, recursion_limit=7)).run({"n": 0}).output == {"n": 7}
    with pytest.raises(LimitError, match="after 7 rounds, with 'add' next"):
        on(counter(8, recursion_limit=7)).run({"n": 0})


def test_a_long_graph_with_no_loop_needs_no_limit(on):
    assert on(chain(**{f"n{i}": lambda s: {"n": s["n"] + 1} for i in range(150)})).run({"n": 0}).output == {"n": 150}


def test_a_join_waits_for_branches_of_any_length(on):
    graph = on(graph_of("abcd", (START, ["a", "b"]), ("b", "c"), (["a", "c"], "d"), ("d", END)))
    given = {"log": ["0"]}
    assert graph.run(given).output["log"] == graph.run(given).output["log"] == list("0abcd")
    assert given == {"log": ["0"]}


def test_branches_run_side_by_side(on):
    meeting = threading.Barrier(2, timeout=20)
    graph = Graph("g").add_edge(START, ["a", "b"]).add_edge(["a", "b"], END)
    for name in "ab":
        graph.add_node(name, lambda state, name=name: {name: meeting.wait()})
    assert sorted(on(graph).run({}).output.values()) == [0, 1]


def test_a_router_may_start_the_graph_and_choose_several(on):
    graph = graph_of("abc", ("a", END), ("b", END), ("c", END))
    graph.add_conditional_edges(START, lambda state: state["go"], list("abc"))
    assert on(graph).run({"go": ["c", "a"]}).output["log"] == ["a", "c"]
    with pytest.raises(WorkflowError, match="chose 'z', which leads nowhere"):
        graph.run({"go": "z"})


def test_a_literal_return_type_names_the_targets(on):
    async def route(state) -> Literal["b", "__end__"]:
        return "b" if state["log"] == ["a"] else END

    graph = graph_of("ab", (START, "a"), ("b", END)).add_conditional_edges("a", route)
    assert on(graph).run({}).output["log"] == ["a", "b"]


def test_two_branches_cannot_overwrite_each_other(on):
    graph = Graph("g").add_node("a", lambda s: {"x": 1}).add_node("b", lambda s: {"x": 2})
    with pytest.raises(WorkflowError, match="'a' and 'b' run side by side and both set 'x'"):
        on(graph.add_edge(START, ["a", "b"]).add_edge(["a", "b"], END)).run({})


@pytest.mark.parametrize(
    ("node", "words"),
    [
        (lambda state: state["nope"], "'a' failed: KeyError"),
        (lambda state: sys.exit(3), "'a' failed: SystemExit"),
        (lambda state: next(iter(())), "'a' failed: StopIteration"),
        (lambda state: "text", "'a' returned a str"),
    ],
)
def test_a_failing_node_is_named(on, node, words):
    with pytest.raises(WorkflowError, match=words):
        on(chain(a=node)).run({})


def test_a_failure_cuts_off_no_node_beside_it(on):
    done = []

    async def slow(state):
        await asyncio.sleep(0.05)
        done.append(True)

    graph = Graph("g").add_node("bad", lambda state: 1 / 0).add_node(slow)
    with pytest.raises(WorkflowError, match="ZeroDivisionError"):
        on(graph.add_edge(START, ["bad", "slow"]).add_edge(["bad", "slow"], END)).run({})
    assert done


@pytest.mark.parametrize(
    ("edges", "words"),
    [
        ([(START, "a"), ("a", "bb"), ("b", END)], "names 'bb', and there is no such node. Did you mean 'b'"),
        ([("a", "b"), ("b", END)], "no edge from START"),
        ([(START, "a"), ("a", END), ("b", END)], "Nothing leads from START to 'b'"),
        ([(START, "a"), ("a", "b")], "no way from 'a' to END"),
        ([(START, "a"), ("a", "b"), ("b", ["a", END])], "loop of plain edges"),
        ([(START, "a"), (["a", "b"], "b"), ("b", END)], "Nothing leads from START to 'b'"),
        ([(START, "a"), ("a", END), (END, "b")], "No edge can leave END"),
    ],
)
def test_a_graph_that_cannot_work_is_refused(hub, edges, words):
    graph = graph_of("ab", *edges)
    for build in (graph.compile, graph.run, lambda: hub.add(graph)):
        with pytest.raises(ConfigError, match=words):
            build()
    assert "g" not in hub.workflows


def test_agents_that_would_share_a_key_are_refused_before_they_are_paid_for():
    graph = Graph().add_edge(START, ["a", "b"]).add_edge(["a", "b"], END)
    for name in "ab":
        graph.add_node(Agent(name, model=ScriptedModel("hi")))
    with pytest.raises(ConfigError, match="both set 'answer'"):
        graph.compile()


def test_an_agent_node_reads_a_template_and_writes_a_key(on):
    agent = Agent("a", model=ScriptedModel("<{result}>"))
    graph = Graph("g").add_node(agent, prompt="{who.name} {{x}} {gone?}!", output="said")
    result = on(graph.add_edge(START, "a").add_edge("a", END)).run({"who": {"name": "{secret}"}, "secret": 1})
    assert result.output["said"] == "<{secret} {x} !>"
    with pytest.raises(WorkflowError, match=r"The state has no 'who\.name'"):
        graph.run({})


@pytest.mark.anyio
async def test_async_nodes_run_on_their_callers_loop_and_plain_ones_on_none(on):
    async def here(state):
        return {"loop": asyncio.get_running_loop()}

    result = await on(chain(a=here, b=lambda state: {"plain": asyncio._get_running_loop()})).arun({})
    assert result.output == {"loop": asyncio.get_running_loop(), "plain": None}


def test_a_tool_node_makes_the_calls_and_reaches_only_its_own_tools(on, hub):
    @tool(permission=Permission.READ_ONLY)
    def double(n: int) -> int:
        return 2 * n

    @tool
    def other() -> str:
        return "reached"

    calls = [
        {"id": "1", "name": "double", "arguments": {"n": 2}},
        {"id": "2", "name": "double", "arguments": '{"n": 4}'},
        {"id": "3", "name": "double", "arguments": "{"},
        {"id": "4", "name": "other"},
    ]
    state = on(chain(tools=ToolNode(double), later=other)).run({"tool_calls": calls}).output
    assert [(r["id"], r["is_error"]) for r in state["tool_results"]] == list(
        zip("1234", [False, False, True, True], strict=True)
    )
    assert [r["content"] for r in state["tool_results"][:2]] == ["4", "8"]
    assert state["tool_calls"] == []


def test_a_stream_gives_each_update_while_the_run_goes_on(on):
    seen = threading.Event()
    items = on(chain(a=lambda s: {"x": 1}, b=lambda s: {"seen": seen.wait(20)})).stream({})
    assert next(items) == ("g", "a", {"x": 1})
    seen.set()
    update, result = items
    assert (update.node, result.output) == ("b", {"x": 1, "seen": True})


def test_a_run_is_stopped_from_outside_with_its_state_so_far(on):
    entered, release, left, later = threading.Event(), threading.Event(), threading.Event(), threading.Event()

    def wait(state):
        entered.set()
        release.wait(20)
        left.set()

    job = on(chain(a=lambda s: {"x": 1}, b=wait, c=lambda s: later.set())).start({})
    assert entered.wait(20)
    job.stop()
    assert (job.result().status, job.result().output) == ("stopped", {"x": 1})
    release.set()
    assert left.wait(20) and not later.wait(0.1)


@pytest.mark.anyio
async def test_closing_a_stream_stops_an_endless_run(on, hub):
    async def add(state):
        return {"n": state["n"] + 1}

    ended = []
    hub.events.subscribe(lambda event: ended.append(event.data["status"]), "run_ended")
    items = on(counter(10**9, add, recursion_limit=10**9)).astream({"n": 0})
    assert (await anext(items)).values == {"n": 1}
    await items.aclose()
    assert ended == ["cancelled"]


def test_quick_functions_do_not_outrun_those_who_hear_of_their_steps(hub):
    heard = []
    leads = []

    def hear(event):
        if not heard:
            time.sleep(0.1)
        heard.append(event)

    def add(state):
        leads.append(state["n"] - len(heard))
        return {"n": state["n"] + 1}

    hub.events.subscribe(hear, "step")
    assert hub.add(counter(3000, add, recursion_limit=3001)).run({"n": 0}).output["n"] == 3000
    assert max(leads) < 1000


def test_a_pause_waits_for_a_fitting_answer_and_repeats_nothing(on):
    drafts = []
    inner = chain(draft=lambda s: drafts.append(1) or {"draft": "v1"}, check=Ask("Send {draft}?", {"ok": "boolean"}))
    paused = on(Workflow("outer").add(inner).add(Ask("Why {answer}?"))).run("go")
    assert (paused.status, paused.question) == ("waiting", "Send v1?")
    with pytest.raises(WorkflowError, match="does not fit"):
        paused.resume("yes")
    again = paused.resume(True)
    assert again.question == 'Why {"ok":true}?'
    assert (again.resume("because").content, drafts) == ("because", [1])
    with pytest.raises(WorkflowError, match="no longer open"):
        paused.resume(True)


def test_a_declined_or_forgotten_question_ends_the_run(on, hub):
    later, ended = [], []
    hub.events.subscribe(lambda event: ended.append(event.data["status"]), "run_ended")
    graph = on(chain(check=Ask("Go?"), send=later.append))
    with pytest.raises(WorkflowError, match="declined"):
        graph.run().resume(None)
    assert graph.run().status == "waiting"
    until(lambda: gc.collect() >= 0 and len(ended) == 2)
    assert (ended, later) == (["failed", "cancelled"], [])
    assert "cannot be asked" in hub.requires("g").call("g", prompt="").text


def test_mermaid_keeps_names_as_text():
    graph = graph_of(["end", 'a"] --> x'], (START, "end"), ('a"] --> x', END))
    graph.add_conditional_edges("end", lambda state: "ok", {"ok": 'a"] --> x', "no": END})
    assert [line.strip() for line in graph.to_mermaid().splitlines()] == [
        "flowchart TD",
        "START([start])",
        'n0["end"]',
        'n1["a#34;#93; --#62; x"]',
        'END(["end"])',
        "START --> n0",
        "n1 --> END",
        'n0 -.->|"ok"| n1',
        'n0 -.->|"no"| END',
    ]


@settings(max_examples=40)
@given(st.data())
def test_both_engines_take_the_same_way_through_any_graph(data):
    names = list("abcdef")
    graph = graph_of(names, ("f", END))
    for index, name in enumerate(names):
        sources = data.draw(st.lists(st.sampled_from([START, *names[:index]]), min_size=1, max_size=3, unique=True))
        for source in [sources] if data.draw(st.booleans()) else sources:
            graph.add_edge(source, name)
        back = data.draw(st.sampled_from(names))
        graph.add_conditional_edges(name, lambda state, back=back: back if len(state["log"]) < 4 else END, [back, END])
    assert graph.use_native().run({}).output == graph.use_langgraph().run({}).output


@pytest.mark.anyio
async def test_a_wide_fan_out_of_functions_that_block_all_run_at_once(on):
    plain, waiting = threading.Barrier(30, timeout=20), asyncio.Barrier(30)

    async def wait(state):
        return {"log": [await waiting.wait()]}

    names = [str(number) for number in range(30)]
    for node in (lambda state: {"log": [plain.wait()]}, wait):
        graph = Graph("g", reducers=LOG).add_edge(START, names).add_edge(names, END)
        for name in names:
            graph.add_node(name, node)
        assert sorted((await on(graph).arun({})).output["log"]) == list(range(30))
