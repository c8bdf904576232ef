"""`runs retry` takes a failed run on from its checkpoints."""

import pytest

from requisite_hub import Agent, HubError, Permission, ToolError, Workflow, tool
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
