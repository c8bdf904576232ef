"""`runs retry` takes a failed run on from its checkpoints."""

import time
import types

import pytest

from requisite_hub import Agent, Ask, HubError, Map, Permission, ToolError, Workflow, tool
from requisite_hub.models.errors import ModelError
from requisite_hub.testing import ScriptedModel, call
from tests.support.durable import calls, config_of, step


def fails_once(tried, name):
    def work(text):
        tried.append(name)
        if tried.count(name) == 1:
            raise ToolError(f"{name} is away")
        return name

    return work


def test_the_failed_step_runs_again_and_the_finished_ones_do_not(make_hub):
    hub, tried = make_hub(), []
    flow = Workflow("job", durable=True).add(lambda _: tried.append("first"), name="first")
    hub.add(flow.add(fails_once(tried, "second"), name="second").add(fails_once(tried, "third"), name="third"))
    with pytest.raises(HubError, match="second is away"):
        flow.run("go")
    run = hub.runs.list()[0]["id"]
    hub.runs.retry(run)
    with pytest.raises(HubError, match="third is away"):
        hub.runs.result(run)
    hub.runs.retry(run)
    assert (hub.runs.result(run).content, tried) == ("third", ["first", "second", "second", "third", "third"])
    shown = hub.runs.show(run)
    assert [(step["status"], step["retried"]) for step in shown["steps"]][1:3] == [("failed", True), ("done", False)]
    assert shown["error"] is None
    with pytest.raises(HubError, match="Only a run that has failed"):
        hub.runs.retry(run)


def test_a_tool_error_that_the_model_got_past_is_not_repeated_and_the_turn_is_saved_once(make_hub):
    charged = []

    def charge() -> str:
        charged.append(1)
        raise ToolError("declined")

    def away_at_first(_):
        if len(agent.model.requests) == 2:
            raise ModelError("overloaded")
        return "Sorry."

    hub = make_hub()
    agent = hub.add(Agent("clerk", model=ScriptedModel(call("charge"), away_at_first), tools=[charge], durable=True))
    with pytest.raises(HubError, match="overloaded"):
        agent.run("go", session_id="one")
    run = hub.runs.retry(hub.runs.list()[0]["id"])["id"]
    assert (hub.runs.result(run).content, charged) == ("Sorry.", [1])
    assert [message.role for message in agent.conversation("one")] == ["user", "assistant", "tool", "assistant"]


@pytest.mark.parametrize("first_answer", ["approve", "deny"])
def test_a_call_that_is_retried_needs_a_new_yes(hub_on_each_store, tmp_path, first_answer):
    hub = hub_on_each_store(
        **config_of(tmp_path, [step("change", "x", then="fail")], server_settings={"dangerous": ["change"]})
    )
    run = hub.workflows["job"].run("go").run_id
    getattr(hub.runs, first_answer)(run)
    with pytest.raises(HubError, match="failed"):
        hub.runs.result(run)
    assert hub.runs.show(run)["steps"][0]["status"] == {"approve": "failed", "deny": "denied"}[first_answer]
    hub.runs.retry(run)
    assert [question.kind for question in hub.runs.result(run).waiting_for] == ["approval"]
    assert len(calls(tmp_path)) == (first_answer == "approve")


def test_a_run_started_inside_a_tool_keeps_its_checkpoints(make_hub):
    inner_model, tried = ScriptedModel(lambda request: request.messages[-1].content.upper(), cost_usd=1), []
    inner = Agent("inner", model=inner_model)

    @tool(permission=Permission.READ_ONLY)
    def delegate() -> str:
        answers = [inner.run(prompt).content for prompt in (["a", "b"], ["b", "a"])[len(tried)]]
        tried.append(answers)
        if len(tried) == 1:
            raise ToolError("fell over")
        return " ".join(answers)

    hub = make_hub()
    with pytest.raises(HubError, match="fell over"):
        hub.add(Workflow("job", durable=True).add(delegate)).run("go")
    result = hub.runs.result(hub.runs.retry(hub.runs.list()[0]["id"])["id"])
    assert (result.content, len(inner_model.requests), result.cost_usd) == ("B A", 2, 2)


class Desk:
    """Steps that all fail in the same words, at the calls that are named."""

    def __init__(self, *failing):
        self.failing, self.calls = failing, []

    def work(self, text):
        self.calls.append(text)
        if (text, self.calls.count(text)) in self.failing:
            raise ToolError("503")
        return text

    def steps(self, name, *texts, **options):
        flow = Workflow(name, **options)
        for text in texts:
            permission = Permission.READ_ONLY if text.startswith("read") else Permission.MUTATING
            flow.add(self.work, name=text, prompt=text, permission=permission)
        return flow


@pytest.fixture(params=["queued", "in place"])
def placed(request, monkeypatch):
    if request.param == "in place":
        monkeypatch.setattr("requisite_hub.runs.enclosure.to_json", lambda *_: None)


def retried(hub, flow, prompt="go"):
    with pytest.raises(HubError):
        hub.add(flow).run(prompt)
    return hub.runs.result(hub.runs.retry(hub.runs.list()[0]["id"])["id"])


def test_a_try_that_retries_made_good_is_not_taken_again(make_hub):
    desk = Desk(("read", 1), ("end", 1))
    flow = Workflow("job", durable=True).add(desk.steps("part", "read", "write"), retries=1)
    assert retried(make_hub(), flow.add(desk.steps("last", "end"))).content == "end"
    assert desk.calls == ["read", "read", "write", "end", "end"]


def test_a_step_goes_on_from_its_last_try_if_that_has_written(make_hub):
    desk = Desk(("read", 1), ("end", 1))
    retried(make_hub(), Workflow("job", durable=True).add(desk.steps("part", "read", "write", "end"), retries=1))
    assert desk.calls == ["read", "read", "write", "end", "end"]


def test_a_step_whose_tries_all_failed_gets_them_all_again(make_hub):
    desk = Desk(("read", 1), ("read", 2), ("read", 3))
    assert (
        retried(make_hub(), Workflow("job", durable=True).add(desk.steps("part", "read"), retries=1)).content == "read"
    )


def test_a_map_whose_failure_the_run_got_past_stays_failed(make_hub, placed):
    desk = Desk(("a", 1), ("end", 1))
    mapping = Workflow("mapping").add(Map(desk.work, at_once=1)).add(desk.steps("after", "write"))
    both = Workflow("both").parallel().add(mapping).add(str.upper)
    flow = Workflow("job", durable=True).add(both).add(desk.steps("last", "end"))
    retried(make_hub(), flow, '["a", "b"]')
    assert desk.calls == ["a", "end", "end"]


def test_a_collected_failure_stays_when_the_very_next_step_fails(make_hub, placed):
    desk = Desk(("b", 1), ("end", 1))
    flow = Workflow("job", durable=True).add(Map(desk.work, at_once=1, on_error="collect"))
    retried(make_hub(), flow.add(desk.steps("last", "end")), '["a", "b"]')
    assert desk.calls == ["a", "b", "end", "end"]


def test_all_branches_that_failed_side_by_side_go_on(make_hub):
    desk = Desk(("a", 1), ("b", 1))
    flow = Workflow("job", durable=True).parallel().add(desk.steps("one", "a")).add(desk.steps("two", "write", "b"))
    assert "[two]\nb" in retried(make_hub(), flow).content
    assert desk.calls.count("write") == 1


def test_a_model_whose_answer_did_not_fit_is_asked_again_and_no_other(make_hub, placed):
    hub, asked = make_hub(), []

    def answer(request):
        asked.append(item := request.messages[0].content[:1])
        return "No." if item == "b" and not mended else "[1]"

    mended = False
    reader = Agent("reader", model=ScriptedModel(answer, cost_usd=0), output=list[int])
    with pytest.raises(HubError, match="item 2 of 3"):
        hub.add(Workflow("job", durable=True).add(Map(reader))).run('["a", "b", "c"]')
    mended = True
    asked.clear()
    assert hub.runs.result(hub.runs.retry(hub.runs.list()[0]["id"])["id"]).content == "[[1],[1],[1]]"
    assert asked == ["b"]


def clock_off_by(seconds):
    return types.SimpleNamespace(time=lambda: time.time() + seconds)


def test_a_hub_whose_clock_is_behind_repeats_no_failure_that_the_run_got_past(make_hub, monkeypatch):
    hub, desk = make_hub(), Desk(("a", 1), ("end", 1))
    both = Workflow("both").parallel().add(desk.steps("one", "a")).add(str.upper)
    paused = hub.add(Workflow("job", durable=True).add(both).add(Ask("Go on?")).add(desk.steps("last", "end"))).run()
    monkeypatch.setattr("requisite_hub.runs.steps.time", clock_off_by(-3600))
    with pytest.raises(HubError, match="503"):
        paused.resume("yes")
    hub.runs.result(hub.runs.retry(paused.run_id)["id"])
    assert desk.calls == ["a", "end", "end"]


def test_items_on_a_hub_whose_clock_is_ahead_stay_failed_if_the_run_got_past_them(make_hub, monkeypatch):
    monkeypatch.setattr("requisite_hub.runs.transitions.time", clock_off_by(3600))
    test_a_map_whose_failure_the_run_got_past_stays_failed(make_hub, "queued")
