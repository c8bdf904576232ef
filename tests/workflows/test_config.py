import asyncio
import random
import subprocess
import sys
import threading

import pytest

from requisite_hub import END, START, ConfigError, Graph, Hub, Workflow
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.steps import Ask
from tests.support.hubs import NEW, OLD, host, server, text_of, until, write_config

MODULE = """
from requisite_hub import Agent
from requisite_hub.testing import ScriptedModel

def shout(text: str) -> str:
    return text.upper()

def setup(hub):
    hub.add(shout)
    hub.add(Agent("parrot", model=ScriptedModel("{result}")))
    hub.add(Agent("mute", model=ScriptedModel("...")))
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "more.py").write_text(MODULE)

    def load(text):
        (tmp_path / "hub.yaml").write_text(text)
        return Hub.from_file(tmp_path / "hub.yaml")

    return load


def test_workflows_name_what_modules_add_later(load, engine):
    with load(f"""
modules: [more.py]
workflows:
  outer: {{engine: {engine}, steps: [parrot, {{function: shout}}, {{workflow: both, prompt: "{{answer}}!"}}]}}
  both: {{strategy: parallel, agents: [parrot, shout]}}
  crew: {{strategy: team, agents: [mute, parrot]}}
""") as hub:
        assert hub.workflows["outer"].run("hi").content == "[parrot]\nHI!\n\n[shout]\nHI!"
        assert hub.workflows["crew"].run("hi").content == "..."


def test_a_name_that_no_module_adds_is_reported(load):
    with load("modules: [more.py]\nworkflows: {w: {agents: [parot]}}") as hub:
        assert "no agent 'parot'. Did you mean 'parrot'?" in hub.requires().call("hub_status").text
        assert hub.requires().call("w", prompt="x").is_error


def test_a_graph_in_yaml_switches_fans_out_and_joins(load, engine):
    with load(f"""
modules: [more.py]
workflows:
  triage:
    engine: {engine}
    append: [notes]
    nodes:
      sort: {{agent: parrot, output: kind}}
      one: {{function: shout, output: notes}}
      two: {{agent: mute, output: notes}}
      sum: {{agent: parrot, prompt: "{{notes}}"}}
    edges:
      - {{from: START, to: sort}}
      - {{from: sort, switch: kind, cases: {{bug: [one, two]}}, to: sum}}
      - {{from: [one, two], to: sum}}
      - {{from: sum, to: END}}
""") as hub:
        assert hub.workflows["triage"].run("Bug.").content == '["BUG.","..."]'
        assert hub.workflows["triage"].run("other").content == "[]"


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("{agents: [nobody]}", "no agent 'nobody'"),
        ("{agents: [w]}", "a step of itself"),
        ("{}", "exactly one of: agents"),
        ("{steps: [{call: a, agent: b}]}", "exactly one of: agent"),
        ("{steps: [{call: a, args: {city: {answer}}}]}", "Put it in quotes"),
        ("{steps: [{call: a, args: {city: '{anwser}'}}]}", "Did you mean 'answer'"),
        ("{steps: [{ask: Go, fields: {ok: bool}}]}", "Did you mean 'boolean'"),
        ("{steps: [{call: a}], max_rounds: 2}", "has no rounds"),
        ("{nodes: {a: {call: a}}, edges: [{from: START, to: b}]}", "no such node"),
        ("{nodes: {a: {call: a}}, edges: [{from: START, switch: x}]}", "go together"),
    ],
)
def test_a_mistake_gets_its_line(load, written, words):
    with pytest.raises(ConfigError, match=rf"(?s)hub.yaml:2: .*{words}"):
        load(f"workflows:\n  w: {written}")


@pytest.mark.anyio
@pytest.mark.slow
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_a_host_sees_progress_and_answers_a_pause(tmp_path, era):
    from mcp.types import ElicitResult

    echo = {"call": "a_echo", "args": {"text": "<{answer}>"}}
    steps = [echo, {"ask": "After {answer}?"}, echo]
    config = write_config(tmp_path, mcpServers={"a": server()}, workflows={"w": {"steps": steps}})
    progress = []

    async def answer(context, params):
        return ElicitResult(action="accept", content={"answer": params.message})

    async def note(done, total, message):
        progress.append(message)

    async with host(config, "stdio", era, elicitation_callback=answer) as client:
        result = await client.call_tool("w", {"prompt": "x"}, progress_callback=note)
    assert text_of(result) == "<After <x>?>"
    assert progress[0] == "w: tool a_echo"


@pytest.mark.slow
def test_a_durable_graph_replays_its_functions_and_routers(make_hub, engine):
    calls = []

    def draw(state):
        calls.append("draw")
        return {"n": random.random()}

    def route(state):
        calls.append("route")
        return ["ask", "side"]

    def start():
        graph = Graph("g", durable=True).add_node(draw).add_node("ask", Ask("Is {n} right?"))
        graph.add_node("side", lambda state: calls.append("side")).add_edge(START, "draw").add_edge(
            ["ask", "side"], END
        )
        hub = make_hub()
        hub.add(graph.add_conditional_edges("draw", route, ["ask", "side"]).use_engine(engine))
        return hub

    with start() as hub:
        waiting = hub.workflows["g"].run({"given": 1})
        assert waiting.status == "waiting"
    with start() as hub:
        hub.runs.approve(waiting.run_id, {"answer": "yes"})
        state = hub.runs.result(waiting.run_id, 60).output
    assert (state["given"], state["answer"], calls) == (1, "yes", ["draw", "route", "side"])
    assert str(state["n"]) in waiting.content


@pytest.mark.slow
def test_a_durable_node_must_return_json(hub):
    graph = Graph("g", durable=True).add_node("a", lambda state: {"x": object()})
    with pytest.raises(WorkflowError, match="cannot store"):
        hub.add(graph.add_edge(START, "a").add_edge("a", END)).run({})


def test_a_native_workflow_never_loads_langgraph():
    script = (
        "import sys, requisite_hub as r; print(r.Workflow('w').add(str.upper).run('x'), 'langgraph' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "X False\n"


@pytest.mark.slow
def test_stopping_a_durable_run_cancels_it(hub, engine):
    entered = threading.Event()

    async def forever(text):
        entered.set()
        await asyncio.Event().wait()

    job = hub.add(Workflow("w", durable=True).add(str.upper).add(forever).use_engine(engine)).start("x")
    assert entered.wait(60)
    job.stop()
    assert (job.result().status, job.result().content) == ("stopped", "X")
    until(lambda: [run["status"] for run in hub.runs.list()] == ["cancelled"])
