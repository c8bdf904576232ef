"""The races between hubs, made to happen: a hub here can be deaf to the store while its steps go on."""

import threading

import pytest

from requisite_hub import Agent, Ask, HubError, Permission, ToolContext, Workflow, tool
from requisite_hub._runtime import portal
from requisite_hub.core.questions import yes
from requisite_hub.runs import transitions
from requisite_hub.runs.presence import Presence
from requisite_hub.runs.supervisor import Supervisor
from requisite_hub.testing import ScriptedModel, call
from tests.support.durable import calls, config_of, step
from tests.support.hubs import until


@pytest.fixture
def deaf(monkeypatch):
    """No hub learns what the others have done, and each takes the others for dead."""

    async def tick(self):
        pass

    monkeypatch.setattr(Supervisor, "_tick", tick)
    monkeypatch.setattr(Presence, "has_exited", lambda self, hub: hub != self.id)


class Stuck:
    """A workflow whose first step waits to be let go, the first `times` that it is taken."""

    def __init__(self, then, times=1):
        self.go, self.entered, self.after = threading.Event(), [], []
        self._then, self._times = then, times

    def on(self, hub):
        flow = Workflow("job", durable=True, wait=0).add(self._wait, permission=Permission.READ_ONLY)
        hub.add(flow.add(self.after.append, permission=self._then))
        return hub

    def _wait(self, text):
        self.entered.append(text)
        if len(self.entered) <= self._times:
            self.go.wait(30)

    def start(self, hub):
        run = self.on(hub).requires().call("job", prompt="go").structured["run_id"]
        until(lambda: self.entered)
        return run

    def wake(self, hub):
        ended = threading.Event()
        hub.events.subscribe(lambda _: ended.set(), "run_ended")
        self.go.set()
        assert ended.wait(30)


def test_a_hub_that_has_not_heard_of_a_cancellation_begins_no_write(make_hub, deaf):
    job, first = Stuck(Permission.MUTATING), make_hub()
    make_hub().runs.cancel(job.start(first))
    job.wake(first)
    assert job.after == []


def test_a_hub_that_has_not_heard_of_a_takeover_takes_no_further_step(make_hub, deaf):
    job, first = Stuck(Permission.READ_ONLY), make_hub()
    run = job.start(first)
    assert job.on(make_hub()).runs.result(run).status == "done"
    job.wake(first)
    assert job.after == ["go"]


def test_a_run_that_keeps_losing_its_hub_is_given_up(make_hub, deaf, monkeypatch):
    monkeypatch.setattr("requisite_hub.runs.durable.CRASHES", 1)
    job = Stuck(Permission.READ_ONLY, times=2)
    run = job.start(make_hub())
    job.on(make_hub()).runs.resume()
    until(lambda: len(job.entered) == 2)
    try:
        with pytest.raises(HubError, match="given up"):
            job.on(make_hub()).runs.result(run)
    finally:
        job.go.set()


def test_of_two_hubs_that_found_the_same_orphan_one_gets_it(make_hub, deaf):
    job, hub = Stuck(Permission.READ_ONLY), make_hub()
    run = job.start(hub)
    records = portal.run(hub.engine.runner.runs.supervisor()).records
    portal.run(records.release([portal.run(records.get(run)).owner], crashed=True))
    found = portal.run(records.get(run))
    claims = [portal.run(records.change(transitions.claim, found, owner)) for owner in ("one", "two")]
    job.go.set()
    assert claims == [(run, 2), None]


def test_a_question_that_a_dead_hub_was_holding_is_withdrawn(make_hub, deaf, monkeypatch):
    monkeypatch.setattr("requisite_hub.runs.durable.DRAIN_SECONDS", 0)

    @tool(permission=Permission.READ_ONLY)
    async def choose(context: ToolContext) -> str:
        return str(await context.aask("Which?"))

    def asked():
        return [question["id"] for question in second.runs.show(run)["waiting_for"]]

    first, second = make_hub(), make_hub()
    agents = [
        hub.add(Agent("clerk", model=ScriptedModel(call("choose")), tools=[choose], durable=True))
        for hub in (first, second)
    ]
    run = agents[0].run("go").run_id
    (stale,) = asked()
    second.runs.resume()
    until(lambda: set(asked()) - {stale})
    assert stale not in asked()


def test_an_answer_that_comes_as_the_run_lies_down_is_not_missed(make_hub, deaf, monkeypatch):
    park = transitions.park

    def answered_meanwhile(connection, claim, root, awaited, values):
        transitions.answer(connection, root, claim.run, *awaited, yes({"answer": "just now"}))
        return park(connection, claim, root, awaited, values)

    monkeypatch.setattr(transitions, "park", answered_meanwhile)
    hub = make_hub()
    hub.add(Workflow("job", durable=True, wait=0).add(Ask("Well?")))
    run = hub.requires().call("job", prompt="go").structured["run_id"]
    assert until(lambda: hub.runs.show(run)["content"], 10) == "just now"


def test_a_write_that_was_approved_at_once_and_then_cut_short_is_in_doubt(make_hub, tmp_path, monkeypatch):
    monkeypatch.setattr("requisite_hub.runs.durable.DRAIN_SECONDS", 0)
    steps = [step("change", "once", then="hang")]
    config = config_of(tmp_path, steps, wait=0, server_settings={"dangerous": ["change"]})
    with make_hub(**config, approve=lambda _: True) as first:
        run = first.requires().call("job", prompt="go").structured["run_id"]
        until(lambda: calls(tmp_path))
    second = make_hub(**config)
    second.runs.result(run, timeout=10)
    assert [question["kind"] for question in second.runs.show(run)["waiting_for"]] == ["outcome_unknown"]
    assert calls(tmp_path) == ["once"]
