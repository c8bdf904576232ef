import json

import pytest

from requisite_hub import Agent, CapabilityError, ConfigError, LimitError, ModelError, Permission, Workflow, tool
from requisite_hub.testing import ScriptedModel
from requisite_hub.workflows.errors import WorkflowError
from requisite_hub.workflows.steps import Call


def says(name, *turns, **options):
    return Agent(name, model=ScriptedModel(*turns, once=True), **options)


def wraps(name):
    return Agent(name, model=ScriptedModel(f"{name}({{result}})", cost_usd=0.25), description=f"Does {name}.")


def heard(agent):
    return [request.messages[-1].content for request in agent.model.requests]


def delegate(**tasks):
    return f"```json\n{json.dumps({'delegate': tasks})}\n```"


def test_every_kind_of_step_hands_its_answer_on(on, hub):
    @hub.provides("join")
    def join(first: str, second: str) -> dict:
        return {"both": f"{first}+{second}"}

    flow = Workflow("w").add(wraps("a")).add(str.upper).add(Workflow("inner").add(wraps("b")))
    flow.add(Call("join", first="{answer}", second="{a}")).add(wraps("a"), prompt="{join.both}")
    result = on(flow).run("x")
    assert result.content == "a(b(A(X))+a(x))"
    assert (result.cost_usd, result.usage.input_tokens, result.tool_calls_executed) == (0.75, 30, ["join"])


def test_a_failed_call_ends_the_workflow(on):
    @tool
    def broken(text: str) -> str:
        raise ValueError(f"no {text}")

    after = wraps("after")
    with pytest.raises(WorkflowError, match="'broken' failed: ValueError: no x"):
        on(Workflow("w").add(broken).add(after)).run("x")
    assert not heard(after)


def test_a_dangerous_call_needs_approval(on):
    done = []
    wipe = tool(lambda: done.append(1), name="wipe", permission=Permission.DANGEROUS)
    with pytest.raises(WorkflowError, match="needs a person's approval"):
        on(Workflow("w").add(wipe)).run("x")
    assert not done


def test_parallel_keeps_the_other_answers_when_one_fails(on):
    flow = Workflow("w").parallel().add(wraps("a")).add(says("bad", ModelError("down"))).add(wraps("a"))
    assert on(flow).run("x").content == "[a]\na(x)\n\n[bad]\nFailed: down\n\n[a_2]\na(x)"
    with pytest.raises(WorkflowError, match="Every step of 'v' failed"):
        on(Workflow("v").parallel().add(lambda text: 1 / 0)).run("x")


def test_a_supervisor_delegates_mends_its_mistakes_and_answers(on):
    lead = says("lead", delegate(scuot="?"), '{"delegate": {"scout', delegate(scout="look", bad="try"), "All done")
    flow = Workflow("report").supervisor().add(lead).add(wraps("scout")).add(says("bad", ModelError("down")))
    assert on(flow).run("task").content == "All done"
    first, second, third, last = heard(lead)
    assert "- scout: Does scout." in first and "Did you mean 'scout'?" in second and "Write JSON" in third
    assert "Result: scout(look)" in last and "Result: Failed: down" in last


def test_a_supervisors_rounds_are_bounded(on):
    lead, scout = Agent("lead", model=ScriptedModel(delegate(scout="more"))), wraps("scout")
    with pytest.raises(LimitError, match="after 2 rounds"):
        on(Workflow("w").supervisor(max_rounds=2).add(lead).add(scout)).run("task")
    assert len(heard(scout)) == 2 and "No more work" in heard(lead)[-1]


def test_a_planner_has_its_plan_carried_out(on):
    plan = json.dumps({"steps": [{"worker": "b", "task": "one"}, {"worker": "a", "task": "two"}]})
    lead, a = says("lead", plan, "final"), says("a", "A")
    assert on(Workflow("w").planner().add(lead).add(a).add(says("b", "B"))).run("task").content == "final"
    assert "Result: B" in heard(a)[0] and "Result: A" in heard(lead)[1]


def test_reflection_revises_until_it_is_approved(on):
    writer, critic = (
        says("writer", "v1", "v2", "v3"),
        says("critic", "Not approved", "Approved, but cut it", "**APPROVED**"),
    )
    result = on(Workflow("w").reflection().add(writer).add(critic)).run("task")
    assert (result.content, result.output["approved"]) == ("v3", True)
    assert "cut it" in heard(writer)[2]


def test_reflection_ends_with_its_last_draft_when_rounds_run_out(on):
    result = on(Workflow("w").reflection(max_rounds=1).add(says("solo", "v1", "weak", "v2"))).run("task")
    assert (result.content, result.output["approved"]) == ("v2", False)


def test_a_budget_covers_all_the_steps(on):
    last = wraps("c")
    with pytest.raises(LimitError, match="'w' has spent"):
        on(Workflow("w", budget_usd=0.5).add(wraps("a")).add(wraps("b")).add(last)).run("x")
    assert not heard(last)


def test_each_agent_continues_its_own_conversation(on, hub):
    a = wraps("a")
    on(Workflow("w").add(a).add(wraps("b")))
    for prompt, conversation in [("1", "c"), ("2", "c"), ("3", ""), ("4", "")]:
        hub.requires("w").call("w", prompt=prompt, conversation=conversation)
    assert [[m.content for m in r.messages] for r in a.model.requests] == [["1"], ["1", "a(1)", "2"], ["3"], ["4"]]


def test_a_function_counts_as_a_write_unless_it_says_otherwise(hub):
    hub.add(Workflow("writes").add(str.upper))
    hub.add(Workflow("reads").add(str.upper, permission=Permission.READ_ONLY))
    hints = {tool.name: tool.definition["annotations"]["readOnlyHint"] for tool in hub.requires("writes", "reads")}
    assert hints == {"writes": False, "reads": True}


def test_a_profile_holds_inside_a_workflow(make_hub, engine):
    hub = make_hub(profiles={"reader": {"read_only": True}, "no_a": {"deny": ["a"]}})
    hub.add(Workflow("w").add(wraps("a")).add(str.upper).use_engine(engine))
    with pytest.raises(CapabilityError, match="only reads"):
        hub.as_caller("ada", profile="reader").workflows["w"].run("x")
    with pytest.raises(CapabilityError, match="denies 'a'"):
        hub.as_caller("ada", profile="no_a").workflows["w"].run("x")


def test_an_agents_policy_holds_for_the_calls_of_a_workflow_that_it_starts(hub):
    from requisite_hub.testing import call

    done = []
    hub.add(Workflow("w").add(tool(lambda: done.append(1), name="wipe")))
    model = ScriptedModel(call("w", prompt="go"), "{result}")
    agent = hub.add(Agent("a", model=model, requires=["w"], policy=lambda use: use.name != "wipe"))
    assert "'wipe' failed" in agent.run("x").content
    assert not done


@pytest.mark.parametrize("strategy", ["sequential", "parallel", "supervisor", "planner", "reflection"])
def test_any_workflow_draws_and_describes_itself(strategy):
    def build(second):
        return getattr(Workflow("w"), strategy)().add(wraps("a")).add(wraps(second))

    assert '["a"]' in build("b").to_mermaid() and '["b"]' in build("b").to_mermaid()
    same, again, other = (json.dumps(build(name).describe_definition()) for name in "bbc")
    assert same == again != other


def test_mistakes_in_building_say_what_to_do():
    for build, words in [
        (lambda: Workflow("w").run("x"), "has no steps"),
        (lambda: Workflow("w").supervisor().add(wraps("a")).compile(), "at least one worker"),
        (lambda: Workflow("w").add("packer"), "is no step"),
        (lambda: Workflow("w").add(lambda a, b: a), "must take one argument"),
        (lambda: Workflow("w").reflection(0), "at least 1"),
        (lambda: Workflow("w").use_engine("langraph"), "Did you mean 'langgraph'"),
    ]:
        with pytest.raises(ConfigError, match=words):
            build()


def test_an_agent_that_spends_its_own_budget_discards_no_other_answer(on):
    answer = on(Workflow("w").parallel().add(wraps("a")).add(wraps("b").clone(budget_usd=0))).run("x").content
    assert answer.startswith("[a]\na(x)\n\n[b]\nFailed: 'b' has spent")
