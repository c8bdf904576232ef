"""What a durable run has to get back when it is replayed."""

import pytest

from requisite_hub import Agent, Hooks, Permission, ToolContext, tool
from requisite_hub.testing import ScriptedModel, call
from tests.support.hubs import until


@pytest.mark.slow
def test_a_replay_restores_state_cost_and_artifacts_and_repeats_nothing(make_hub):
    made, ended = [], []

    @tool(permission=Permission.READ_ONLY)
    def look(key: str, context: ToolContext) -> str:
        made.append(key)
        context.state[key] = True
        return key * 500

    @tool(permission=Permission.DANGEROUS)
    def pay(context: ToolContext) -> str:
        return "".join(sorted(context.state))

    inner = Agent("inner", model=ScriptedModel("hi", cost_usd=10))
    turns = [call("look", key="x"), call("look", key="y"), call("inner", prompt="go")], call("pay"), "{result}"
    model = ScriptedModel(*turns, cost_usd=1)
    hooks = Hooks(after_run=lambda _, result: ended.append(result))
    agent = Agent("a", model=model, tools=[look, pay, inner], durable=True, max_result_chars=100, hooks=hooks)

    with make_hub() as hub:
        waiting = hub.add(agent).run("go", session_id="s")
        assert waiting.status == "waiting"
    with make_hub() as hub:
        hub.add(agent)
        hub.runs.approve(waiting.run_id)
        (result,) = until(lambda: ended, 60)
        assert (result.content, result.cost_usd, len(result.artifacts)) == ("xy", 13, 2)
        assert (sorted(made), len(model.requests), len(inner.model.requests)) == (["x", "y"], 3, 1)
        assert len(agent.conversation("s")) == 8
