"""Strategies in durable runs: members that fail, ask and write side by side, and hubs that are killed among them."""

import collections
import json
import subprocess
import sys

import pytest

from requisite_hub import Agent, Ask, HubError, Permission, Workflow, tool
from requisite_hub.errors import LimitError
from requisite_hub.runs.handle import RunsHandle
from requisite_hub.testing import ScriptedModel, call
from tests.support import strategies
from tests.support.durable import calls, config_of
from tests.support.hubs import server


def orders(*rounds):
    """A supervisor that hands out these rounds, whatever becomes of them, and then answers with all that it saw."""

    def decide(request):
        asking = request.messages[-1].content
        taken = asking.count("Result:")
        return (
            json.dumps({"delegate": {rounds[taken]: "Pay."}}) if taken < len(rounds) else asking.partition("To hand")[0]
        )

    return Agent("lead", model=ScriptedModel(decide))


def test_a_worker_that_a_quota_refused_does_not_work_on_replay(make_hub):
    hub, paid, refusals = make_hub(), [], iter([False, True])

    def pay() -> str:
        paid.append(True)
        return "paid"

    async def quota(context):
        if next(refusals, False):
            raise LimitError("over the quota")

    hub.engine.runner.model_gates.append(quota)
    payer = Agent("payer", model=ScriptedModel(call("pay"), "{result}"), tools=[pay])
    team = Workflow("team").supervisor().add(orders("payer", "payer")).add(payer)
    run = hub.add(Workflow("job", durable=True).add(team).add(Ask("Seen?"))).run("go").run_id
    hub.runs.approve(run, {"answer": "yes"})
    assert "over the quota" in hub.runs.result(run).output["team"]
    assert paid == [True]


def test_a_worker_that_lacked_its_server_does_not_work_on_replay(make_hub, tmp_path):
    hub, working = make_hub(), server("s", journal=tmp_path / "journal")
    hub.add_server("s", **working)

    def cut(text):
        hub.add_server("s", command=str(tmp_path / "missing"))

    payer = Agent("payer", model=ScriptedModel(call("s_change", text="paid"), "{result}"), requires=["s"])
    tries = Workflow("tries").parallel().add(payer).add(str.upper)
    run = hub.add(Workflow("job", durable=True).add(cut).add(tries).add(Ask("Seen?"))).run("go").run_id
    hub.add_server("s", **working)
    hub.runs.approve(run, {"answer": "yes"})
    assert "[payer]\nFailed" in hub.runs.result(run).output["tries"]
    assert calls(tmp_path) == []


def test_a_denial_outweighs_an_approval_beside_it_for_the_rest_of_the_run(make_hub):
    hub, deleted = make_hub(), []

    @tool(permission=Permission.DANGEROUS)
    def delete(name: str) -> str:
        deleted.append(name)
        return name

    flow = Workflow("both", durable=True).parallel()
    for name in ("scratch", "precious"):
        flow.add(Agent(name, model=ScriptedModel(call("delete", name=name), "{result}"), tools=[delete]))
    run = hub.add(flow).run("go").run_id
    asked = {question["arguments"]["name"]: question["id"] for question in hub.runs.show(run)["waiting_for"]}
    command_line = RunsHandle(hub.engine.runner.runs, hub.workflows["both"].binding, resumes=False)
    command_line.deny(run, question=asked["precious"])
    command_line.approve(run, {"rest_of_run": True}, question=asked["scratch"])
    assert (hub.runs.result(run).status, deleted) == ("done", ["scratch"])


def test_a_replay_that_differs_fails_the_run_and_not_just_its_branch(make_hub):
    def flow(function):
        return Workflow("job", durable=True).parallel().add(function, name="a").add(Ask("Well?"))

    with make_hub() as first:
        run = first.add(flow(str.upper)).run("go").run_id
    second = make_hub()
    second.add(flow(tool(strategies.look)))
    second.runs.approve(run, {"answer": "yes"})
    assert second.runs.result(run).status == "waiting"
    second.runs.approve(run)
    with pytest.raises(HubError, match="cannot be replayed"):
        second.runs.result(run)


def test_a_run_outlasts_an_edit_to_a_workflow_that_two_of_its_members_share(make_hub, tmp_path):
    def config(text):
        shared = {"steps": [{"call": "s_change", "args": {"text": text}}]}
        made = config_of(tmp_path, [{"ask": "Go on?"}, "middle", "shared"])
        made["workflows"] |= {"middle": {"steps": ["shared"]}, "shared": shared}
        return made

    with make_hub(**config("old")) as first:
        run = first.workflows["job"].run("go").run_id
    second = make_hub(**config("new"))
    second.runs.approve(run, {"answer": "yes"})
    assert (second.runs.result(run).status, calls(tmp_path)) == ("done", ["old", "old"])


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("strategy", strategies.WRITES)
def test_killed_inside_each_write_a_strategy_ends_and_writes_once(tmp_path, strategy):
    """Each process answers what waits, and goes on until a write that none has died in."""
    for _ in range(12):
        command = [sys.executable, strategies.__file__, strategy]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90)
        if done.returncode != -9:
            break
    assert (done.returncode, done.stdout.strip()) == (0, f"done {len(strategies.WRITES[strategy])}"), done.stderr
    # A write beside the one that kills may be in doubt too, and is then skipped without having been made.
    written = collections.Counter((tmp_path / "written").read_text().split())
    assert written and written <= collections.Counter(strategies.WRITES[strategy])
