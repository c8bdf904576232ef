"""What runs inside a durable run, and beside it, replays rightly."""

import pytest

from requisite_hub import Agent, Graph, Permission, ToolContext, Workflow, tool
from requisite_hub.agents.hooks import Hooks
from requisite_hub.errors import ConfigError
from requisite_hub.testing import ScriptedModel, call
from requisite_hub.workflows.graph import END, START
from requisite_hub.workflows.steps import Ask
from tests.support.durable import calls, config_of, step
from tests.support.hubs import until


@pytest.mark.parametrize("engine", ["native", pytest.param("langgraph", marks=pytest.mark.slow)])
def test_a_graph_that_loops_through_a_question_takes_each_step_once(make_hub, engine):
    drafts = []

    def draft(state):
        drafts.append(len(drafts) + 1)
        return {"draft": drafts[-1]}

    graph = Graph("review", durable=True).add_node(draft).add_node("ask", Ask("Is {draft} good?"))
    graph.add_edge(START, "draft").add_edge("draft", "ask")
    graph.add_conditional_edges("ask", lambda state: END if state["answer"] == "yes" else "draft", [END, "draft"])
    hub = make_hub()
    result = hub.add(graph.use_engine(engine)).run("go")
    for number, answer in enumerate(["no", "no", "yes"], 1):
        assert f"Is {number} good?" in result.content
        hub.runs.approve(result.run_id, {"answer": answer})
        result = hub.runs.result(result.run_id)
    assert (result.status, result.output["draft"], drafts) == ("done", 3, [1, 2, 3])


def test_a_question_from_the_middle_of_a_call_holds_the_call_and_does_not_repeat_it(make_hub):
    entered = []

    def book(context: ToolContext) -> str:
        entered.append(True)
        return f"booked {context.ask('Which seat?')['answer']}"

    hub = make_hub()
    agent = hub.add(Agent("clerk", model=ScriptedModel(call("book"), "{result}"), tools=[book], durable=True))
    run = agent.run("go").run_id
    make_hub().runs.approve(run, {"answer": "12A"})
    assert (hub.runs.result(run).content, entered) == ("booked 12A", [True])


def test_a_conversation_gets_a_resumed_run_once_and_artifacts_are_shown(make_hub):
    @tool(permission=Permission.DANGEROUS)
    def send() -> str:
        return "sent"

    @tool(permission=Permission.READ_ONLY)
    def big() -> str:
        return "x" * 100_000

    hub, model = make_hub(), ScriptedModel(call("big"), call("send"), "{result}")
    agent = hub.add(Agent("mailer", model=model, tools=[big, send], durable=True))
    run = agent.run("go", session_id="one").run_id
    assert list(hub.runs.show(run)["artifacts"].values()) == ["x" * 100_000]
    hub.runs.approve(run)
    assert list(hub.runs.result(run).artifacts.values()) == ["x" * 100_000]
    assert [message.role for message in agent.conversation("one")].count("user") == 1


def test_a_durable_agent_streams(make_hub):
    agent = make_hub().add(Agent("talker", model=ScriptedModel("one two three"), durable=True))
    assert "".join(agent.stream("go")) == "one two three"


def test_a_write_that_is_safe_to_repeat_is_made_again_without_asking(make_hub, tmp_path, monkeypatch):
    monkeypatch.setattr("requisite_hub.runs.durable.DRAIN_SECONDS", 0)
    put = {"put": {"safe_to_repeat": True, "sources": [{"tool": "s.change"}]}}
    config = config_of(tmp_path, [{"call": "put", "args": {"text": "x", "then": "hang"}}], wait=0, capabilities=put)
    with make_hub(**config) as first:
        run = first.requires().call("job", prompt="go").structured["run_id"]
        until(lambda: calls(tmp_path))
    second = make_hub(**config)
    second.runs.resume()
    until(lambda: calls(tmp_path) == ["x", "x"])
    assert second.runs.show(run)["status"] == "running"


def test_a_plain_runs_hooks_hold_for_a_durable_run_inside_it(make_hub, tmp_path, caplog):
    hub = make_hub(**config_of(tmp_path, [step("change", "{prompt}")]))

    def boss(prompt, **options):
        model = ScriptedModel(call("job", prompt=prompt), "{result}")
        return (
            hub.add(Agent("boss", model=model, requires=["job"], approve=lambda _: True, **options)).run("go").content
        )

    assert "no writes" in boss("guarded", hooks=[Hooks(before_tool=lambda use: use.name == "job" or "no writes")])
    assert boss("free") == "changed by s"
    assert caplog.text.count("'job' runs without checkpoints here: the plain run 'boss' around it has hooks") == 1
    assert (calls(tmp_path), [run["name"] for run in hub.runs.list()]) == (["free"], ["job"])


@pytest.mark.parametrize(("boss", "hubs", "paid"), [(False, True, 0), (True, None, 1), (None, True, 1)])
def test_a_plain_runs_callback_is_asked_for_a_durable_run_inside_it(make_hub, boss, hubs, paid):
    hub = make_hub()
    hub.engine.approvals.callback = hubs and (lambda _: hubs)
    payments = []
    pay = tool(lambda: payments.append(True), name="pay", permission=Permission.DANGEROUS)
    hub.add(Agent("job", model=ScriptedModel(call("pay"), "ok"), tools=[pay], durable=True))
    model = ScriptedModel(call("job", prompt="go"), "{result}")
    outer = Agent("boss", model=model, requires=["job"], approve=lambda asked: asked.tool == "job" or boss)
    assert hub.add(outer).run("go").content == "ok"
    assert (len(payments), [run["name"] for run in hub.runs.list()]) == (paid, ["job"])


def test_a_store_in_memory_is_refused(make_hub):
    with pytest.raises(ConfigError, match="in memory"):
        make_hub(store="sqlite:///:memory:").add(Workflow("w", durable=True).add(str.upper, name="up")).run("x")


def test_a_resumed_run_that_lacks_its_server_waits_and_is_not_lost(make_hub, tmp_path):
    config = config_of(tmp_path, [{"ask": "Go on?"}, step("change", "late")])
    with make_hub(**config) as first:
        run = first.workflows["job"].run("go").run_id
    with make_hub(workflows=config["workflows"]) as lacking:
        lacking.runs.approve(run, {"answer": "yes"})
        assert "s_change" in lacking.runs.result(run).content
        assert [question["kind"] for question in lacking.runs.show(run)["waiting_for"]] == ["blocked"]
    mended = make_hub(**config)
    mended.runs.approve(run)
    assert (mended.runs.result(run).status, calls(tmp_path)) == ("done", ["late"])
