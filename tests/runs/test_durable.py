"""Durable runs from Python, with hubs that are closed and opened again."""

import contextlib
import sqlite3
import subprocess
import sys
import threading

import pytest

from requisite_hub import Agent, Hub, HubError, Permission, ToolContext, Workflow, tool
from requisite_hub.errors import ConfigError, LimitError
from requisite_hub.testing import ScriptedModel, call
from requisite_hub.workflows.steps import Ask
from tests.support.durable import calls, config_of, step
from tests.support.hubs import until, write_config

ASK = {"ask": "Go on?", "fields": {"word": "string"}}
DANGEROUS = {"dangerous": ["change"]}


def waiting_kinds(hub, run):
    return [question["kind"] for question in hub.runs.show(run)["waiting_for"]]


def test_a_run_ends_with_its_answer_and_shows_each_step(make_hub, tmp_path):
    hub = make_hub(**config_of(tmp_path, [step("change", "one"), step("echo", "{prompt}!")]))
    result = hub.workflows["job"].run("hello \0 \N{SNOWMAN}")
    shown = hub.runs.show(result.run_id)
    assert result.content == shown["content"] == "hello \0 \N{SNOWMAN}!"
    assert (shown["status"], shown["durable"], shown["caller"]) == ("done", True, "local")
    assert [(step["name"], step["source"]) for step in shown["steps"]] == [
        ("s_change", "s.change"),
        ("s_echo", "s.echo"),
    ]
    assert [run["id"] for run in hub.runs.list()] == [result.run_id]


def test_a_question_waits_across_hubs_and_no_finished_step_runs_again(make_hub, tmp_path):
    config = config_of(tmp_path, [step("change", "one"), ASK, step("echo", "{answer}")])
    with make_hub(**config) as first:
        paused = first.workflows["job"].run("go")
    assert paused.status == "waiting" and "Go on?" in paused.content
    second = make_hub(**config)
    assert [run["id"] for run in second.runs.list(status="waiting")] == [paused.run_id]
    with pytest.raises(HubError, match=r"does not fit.*word"):
        second.runs.approve(paused.run_id, {"word": 3})
    second.runs.approve(paused.run_id, {"word": "yes"})
    assert "yes" in second.runs.result(paused.run_id).content
    assert calls(tmp_path, "change") == ["one"]
    with pytest.raises(HubError, match="waits for nothing"):
        second.runs.approve(paused.run_id, {"word": "again"})


def deleting_agent(deleted, *turns):
    @tool(permission=Permission.DANGEROUS)
    def delete(name: str) -> str:
        deleted.append(name)
        return f"deleted {name}"

    model = ScriptedModel(*(turns or [call("delete", name="a")]), "{result}", cost_usd=0.25)
    return Agent("tidy", model=model, tools=[delete], durable=True), model


@pytest.mark.parametrize("approved", [True, False])
def test_an_approval_waits_and_the_model_is_not_paid_again(make_hub, approved):
    deleted = []
    with make_hub() as first:
        run = first.add(deleting_agent(deleted)[0]).run("go").run_id
    second, (agent, model) = make_hub(), deleting_agent(deleted)
    second.add(agent)
    paid = []
    second.events.subscribe(lambda event: paid.append(event.data.get("cost_usd", 0)), "step")
    (question,) = second.runs.show(run)["waiting_for"]
    assert (question["kind"], question["name"], question["arguments"]) == ("approval", "delete", {"name": "a"})
    (second.runs.approve if approved else second.runs.deny)(run)
    result = second.runs.result(run)
    assert deleted == (["a"] if approved else [])
    assert ("deleted a" if approved else "did not get it") in result.content
    assert (len(model.requests), sum(paid), result.cost_usd) == (1, 0.25, 0.5)
    assert [step["usage"]["input_tokens"] for step in second.runs.show(run)["steps"] if step["usage"]] == [10, 10]


def test_approval_for_the_rest_of_the_run_outlasts_a_later_wait_and_covers_only_the_same_call(make_hub, tmp_path):
    steps = [step("change", "1"), ASK, step("change", "1"), step("change", "2")]
    hub = make_hub(**config_of(tmp_path, steps, server_settings=DANGEROUS))
    run = hub.workflows["job"].run("go").run_id
    hub.runs.approve(run, {"rest_of_run": True})
    assert hub.runs.result(run).status == "waiting"
    hub.runs.approve(run, {"word": "on"})
    assert hub.runs.result(run).waiting_for[0].arguments == {"text": "2"}
    assert calls(tmp_path) == ["1", "1"]


def test_the_hubs_callback_approves(make_hub):
    deleted, asked = [], []
    hub = make_hub(approve=lambda approval: asked.append(approval.arguments) or True)
    assert hub.add(deleting_agent(deleted)[0]).run("go").content == "deleted a"
    assert (asked, deleted) == ([{"name": "a"}], ["a"])


def test_an_agent_called_as_a_tool_is_checkpointed_inside_its_caller(make_hub):
    deleted, hub = [], make_hub()
    inner, inner_model = deleting_agent(deleted)
    inner.durable = False
    hub.add(inner)
    boss = Agent("boss", model=ScriptedModel(call("tidy", prompt="x"), "{result}"), requires=["tidy"], durable=True)
    run = hub.add(boss).run("go").run_id
    for _ in range(2):  # The call to the agent may need an approval of its own.
        if hub.runs.result(run).status == "waiting":
            assert waiting_kinds(hub, run) == ["approval"]
            hub.runs.approve(run)
    assert hub.runs.result(run).content == "deleted a"
    assert (deleted, len(inner_model.requests)) == (["a"], 2)


@pytest.mark.parametrize("retry", [True, False])
def test_a_write_whose_server_died_waits_for_retry_or_skip(make_hub, tmp_path, retry):
    hub = make_hub(**config_of(tmp_path, [step("change", "risky", then="die"), step("echo", "after")]))
    run = hub.workflows["job"].run("go").run_id
    assert waiting_kinds(hub, run) == ["outcome_unknown"]
    assert calls(tmp_path) == ["risky"]
    assert '"risky"' in hub.runs.show(run)["waiting_for"][0]["message"]
    if retry:
        hub.runs.approve(run)
        assert hub.runs.result(run).status == "waiting"  # It died again, and one yes is one retry.
    hub.runs.deny(run)
    assert hub.runs.result(run).content == "after"
    assert calls(tmp_path) == ["risky"] * (1 + retry) + ["after"]
    assert [step["skipped"] for step in hub.runs.show(run)["steps"]] == [True, False]


def test_a_wait_does_not_cut_short_the_write_beside_it(make_hub):
    hub, go, written = make_hub(), threading.Event(), []

    def slow(text):
        go.wait(30)
        written.append(text)
        return "written"

    hub.events.subscribe(lambda _: threading.Timer(0.6, go.set).start(), "run_waiting")
    flow = (
        Workflow("both", durable=True).parallel().add(Ask("First?"), name="a").add(Ask("Second?"), name="b").add(slow)
    )
    run = hub.add(flow).run("go").run_id
    first, second = hub.runs.show(run)["waiting_for"]
    with pytest.raises(HubError, match=f"which question(.|\n)*{first['id']}"):
        hub.runs.deny(run)
    for question in (second, first):
        hub.runs.approve(run, {"answer": question["message"].upper()}, question=question["id"])
    content = hub.runs.result(run).content
    assert all(part in content for part in ("[a]\nFIRST?", "[b]\nSECOND?", "written"))
    assert written == ["go"]


def test_a_failure_is_kept_and_replayed_as_the_same_error(make_hub):
    hub, tried = make_hub(), []

    def broken(text):
        tried.append(text)
        raise LimitError("too much")

    run = hub.add(Workflow("mixed", durable=True).parallel().add(broken).add(Ask("Well?"))).run("go").run_id
    hub.runs.approve(run, {"answer": "fine"})
    assert "too much" in hub.runs.result(run).content
    assert tried == ["go"]
    with pytest.raises(HubError, match="too much"):
        hub.add(Workflow("alone", durable=True).add(broken)).run("go")
    failed = hub.runs.list(status="failed")[0]["id"]
    with pytest.raises(HubError, match="too much"):
        hub.runs.result(failed)


def test_cancel_stops_a_run_in_a_step(make_hub, tmp_path):
    config = config_of(tmp_path, [step("echo", "stuck", then="hang"), step("change", "never")], wait=0)
    hub = make_hub(**config)
    run = hub.requires().call("job", prompt="go").structured["run_id"]
    until(lambda: calls(tmp_path))
    assert make_hub(**config).runs.cancel(run)["status"] == "cancelled"
    until(lambda: "cancelled" in (tmp_path / "journal").read_text())
    assert hub.requires().call("hub_run", run_id=run).error_kind == "run_cancelled"
    assert calls(tmp_path) == ["stuck"]


def test_stopping_a_job_cancels_its_durable_run(make_hub, tmp_path):
    hub = make_hub(**config_of(tmp_path, [step("echo", "stuck", then="hang")]))
    job = hub.workflows["job"].start("go")
    until(lambda: calls(tmp_path))
    job.stop()
    assert job.result().status == "stopped"
    assert until(lambda: hub.runs.list(status="cancelled"))


def test_closing_lets_a_write_finish_and_leaves_the_rest(make_hub):
    done, entered = [], threading.Event()

    def write(text):
        entered.set()
        threading.Event().wait(0.3)
        done.append("write")

    def flow():
        return Workflow("two", durable=True, wait=0).add(write).add(lambda text: done.append("next"), name="next")

    with make_hub() as first:
        first.add(flow())
        run = first.requires().call("two", prompt="go").structured["run_id"]
        assert entered.wait(30)
    assert done == ["write"]
    second = make_hub()
    second.add(flow())
    assert [resumed["id"] for resumed in second.runs.resume()] == [run]
    assert second.runs.result(run).status == "done"
    assert done == ["write", "next"]


def test_a_run_of_an_edited_config_ends_as_it_began(make_hub, tmp_path):
    with make_hub(**config_of(tmp_path, [step("change", "old-1"), ASK, step("change", "old-2")])) as first:
        run = first.workflows["job"].run("go").run_id
    second = make_hub(**config_of(tmp_path, [step("change", "new-1"), step("change", "new-2")]))
    second.runs.approve(run, {"word": "on"})
    assert second.runs.result(run).status == "done"
    second.workflows["job"].run("go")
    assert calls(tmp_path) == ["old-1", "old-2", "new-1", "new-2"]


@pytest.mark.parametrize("go_on", [True, False])
def test_a_run_of_edited_python_waits_for_a_person(make_hub, go_on):
    deleted = []
    with make_hub() as first:
        run = first.add(deleting_agent(deleted)[0]).run("go").run_id
    second, agent = make_hub(), deleting_agent(deleted)[0]
    agent.instructions = "Edited."
    second.add(agent)
    second.runs.approve(run)
    assert second.runs.result(run).status == "waiting"
    assert (waiting_kinds(second, run), deleted) == (["changed"], [])
    if go_on:
        second.runs.approve(run)
        assert second.runs.result(run).content == "deleted a"
    else:
        assert second.runs.deny(run)["status"] == "cancelled"


def test_a_run_is_its_callers_and_keeps_their_profile_and_secrets(make_hub, tmp_path, home):
    seen = []

    def build():
        hub = make_hub(profiles={"careful": {"approve": ["s_change"]}, "boss": {"admin": True}}, **config)
        hub.add(tool(peek, permission=Permission.READ_ONLY))
        return hub

    def peek(context: ToolContext) -> str:
        seen.append((context.caller.id, context.caller.secrets["KEY"]))
        return "seen"

    config = config_of(tmp_path, [ASK, {"call": "peek"}, step("change", "guarded")])
    with build() as first:
        run = (
            first.as_caller("ada", profile="careful", secrets={"KEY": "ada-s3cret-key"})
            .workflows["job"]
            .run("x")
            .run_id
        )
    assert not any(b"ada-s3cret-key" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    second = build()
    bob = second.as_caller("bob")
    assert bob.runs.list() == []
    for attempt in (bob.runs.show, bob.runs.deny, bob.runs.cancel, bob.runs.result):
        with pytest.raises(HubError, match="There is no run"):
            attempt(run)
    assert bob.requires().call("hub_run", run_id=run).error_kind == "run_unknown"
    second.as_caller("eve", profile="boss").runs.approve(run, {"word": "on"})
    assert second.runs.result(run).status == "waiting"
    assert (waiting_kinds(second, run), seen, calls(tmp_path)) == (["approval"], [("ada", "ada-s3cret-key")], [])


def test_ended_runs_are_pruned_with_their_checkpoints_and_waiting_ones_stay(make_hub, tmp_path, home):
    config = config_of(tmp_path, [step("echo", "x"), ASK])
    with make_hub(**config) as first:
        old, waiting = (first.workflows["job"].run("go").run_id for _ in range(2))
        first.runs.cancel(old)
    second = make_hub(**config, runs={"keep_days": 1e-9})
    second.runs.result(waiting, timeout=0)
    until(lambda: [run["id"] for run in second.runs.list()] == [waiting])
    with contextlib.closing(sqlite3.connect(home / "state" / "checkpoints.db")) as database:
        assert database.execute("SELECT workflow_uuid FROM operation_outputs").fetchall() == [(f"{waiting}.1",)]


def test_hubs_with_different_stores_share_a_process(tmp_path):
    hubs = [Hub.from_file(write_config(tmp_path, f"{n}.json", store=f"sqlite:///{n}.db")) for n in "ab"]
    flows = [hub.add(Workflow("shout", durable=True).add(lambda text: text.upper(), name="up")) for hub in hubs]
    try:
        jobs = [flow.start(word) for flow, word in zip(flows, ("a", "b"), strict=True)]
        assert [job.result().content for job in jobs] == ["A", "B"]
        assert [[hub.runs.show(run["id"])["steps"][0]["name"] for run in hub.runs.list()] for hub in hubs] == [
            ["up"]
        ] * 2
    finally:
        for hub in hubs:
            hub.close()


def test_an_option_that_a_restart_would_lose_is_refused(make_hub):
    agent = make_hub().add(Agent("typed", model=ScriptedModel("1"), durable=True))
    with pytest.raises(ConfigError, match=r"`state` is not JSON"):
        agent.run("go", state={"x": object()})


def test_a_plain_run_imports_no_store_and_a_durable_script_exits_quietly():
    script = """
import sys
from requisite_hub import Agent
from requisite_hub.testing import ScriptedModel
print(Agent("a", model=ScriptedModel("plain")).run("x"), {"dbos", "sqlalchemy"} & set(sys.modules))
print(Agent("a", model=ScriptedModel("kept"), durable=True).run("x"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=90)
    assert (done.stdout, done.stderr) == ("plain set()\nkept\n", "")
