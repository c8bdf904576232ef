"""What holds around a Map holds for its items too, on whichever hub they run."""

import threading

import pytest

from requisite_hub import Agent, Ask, Call, Hooks, HubError, Map, Permission, ToolContext, ToolError, Workflow, tool
from requisite_hub.testing import ScriptedModel, call
from tests.support.durable import serving


def items_of(hub):
    return [item["status"] for item in hub.runs.show(hub.runs.list()[0]["id"])["items"]]


def paid_reader(model):
    return Map(Agent("reader", model=model), over="{prompt}", at_once=1, on_error="collect")


def test_maps_side_by_side_share_one_budget_with_what_came_before(hub_on_each_store):
    hub, model = hub_on_each_store(runs={"at_once": 1}), ScriptedModel("[1, 2, 3, 4, 5]", cost_usd=1)
    both = Workflow("both").parallel().add(paid_reader(model), name="a").add(paid_reader(model), name="b")
    flow = hub.add(Workflow("job", durable=True, budget_usd=4).add(Agent("lister", model=model)).add(both))
    with pytest.raises(HubError, match=r"has spent \$4 of its \$4"):
        flow.run("go")
    assert len(model.requests) == hub.runs.list()[0]["cost_usd"] == 4
    assert sorted(items_of(hub)) == ["cancelled"] * 5 + ["done"] * 3 + ["failed"] * 2
    flow.budget_usd = 20
    result = hub.runs.result(hub.runs.retry(hub.runs.list()[0]["id"])["id"])
    assert len(model.requests) == result.cost_usd == hub.runs.list()[0]["cost_usd"] == 11


def test_a_budget_holds_for_the_items_of_items(make_hub):
    hub, model = make_hub(), ScriptedModel("read", cost_usd=1)
    inner = Workflow("inner").add(paid_reader(model))
    with pytest.raises(HubError, match="'job' has spent"):
        hub.add(Workflow("job", durable=True, budget_usd=3).add(Map(inner, at_once=1))).run("[[1, 2], [3, 4], [5]]")
    assert (len(model.requests), items_of(hub)) == (3, ["done", "failed", "cancelled"])


def payroll(paid):
    @tool(permission=Permission.DANGEROUS)
    def pay(to: str) -> str:
        paid.append(to)
        return f"paid {to}"

    return Workflow("payroll").add(Map(pay, on_error="collect"))


def boss(flow, **options):
    model = ScriptedModel(call("payroll", prompt='["ada", "bob"]'), "{result}")
    return Agent("boss", model=model, tools=[flow.as_tool()], durable=True, **options)


@pytest.mark.parametrize(
    "rules",
    [
        {"hooks": Hooks(before_tool=lambda use: use.arguments.get("to") != "bob"), "approve": lambda _: True},
        {"policy": lambda use: use.arguments.get("to") != "bob", "approve": lambda _: True},
        {"approve": lambda approval: approval.arguments.get("to") != "bob"},
    ],
    ids=["hooks", "policy", "approve"],
)
def test_an_agents_rules_hold_for_the_queued_items_of_a_workflow_that_it_calls(make_hub, rules):
    hub, paid = make_hub(), []
    assert "paid ada" in hub.add(boss(payroll(paid), **rules)).run("go").content
    assert (paid, items_of(hub)) == (["ada"], ["done", "failed"])


def test_a_policy_from_the_config_holds_for_queued_items(make_hub):
    hub, paid = make_hub(profiles={"thrifty": {"deny": ["pay"]}}), []
    hub.add(boss(payroll(paid), policy="thrifty", approve=lambda _: True)).run("go")
    assert (paid, items_of(hub)) == ([], ["failed", "failed"])


def test_read_only_holds_for_queued_items(make_hub):
    hub, written = make_hub(), []
    flow = hub.add(Workflow("job", durable=True).add(Map(written.append, on_error="collect")))
    assert "only reads" in flow.run("[1]", read_only=True).content
    assert (written, items_of(hub)) == ([], ["failed"])


def test_the_items_of_a_called_workflow_are_counted_once_after_a_replay(make_hub):
    with make_hub() as hub:
        hub.add(Workflow("reading").add(paid_reader(ScriptedModel("read", cost_usd=1))))
        paused = hub.add(Workflow("job", durable=True).add(Call("reading")).add(Ask("Well?"))).run("[1, 2]")
        assert paused.resume("Yes.").cost_usd == hub.runs.list()[0]["cost_usd"] == 2
        assert items_of(hub) == ["done", "done"]


def test_an_item_keeps_its_own_map_when_the_called_workflow_has_been_edited(make_hub):
    def hub_with(*questions):
        hub, asking = make_hub(), Workflow("asking").parallel()
        for question in questions:
            asking.add(Map(Ask(question)) if question else str.upper, name=question or "idle")
        hub.add(asking)
        hub.add(Workflow("job", durable=True).add(Call("asking")))
        return hub

    with hub_with("Keep it?", "") as first:
        paused = first.workflows["job"].run("[1]")
    second = hub_with("Drop it?", "Keep it?", "Burn it?")
    second.runs.approve(paused.run_id, {"answer": "yes"})
    assert sorted(asked.message for asked in second.runs.result(paused.run_id).waiting_for) == ["Burn it?", "Drop it?"]


def test_retry_takes_on_the_items_of_a_called_workflow(make_hub):
    hub, tried = make_hub(), []

    def work(item):
        tried.append(item)
        if tried == [1, 2]:
            raise ToolError("503")
        return item

    hub.add(Workflow("part").add(Map(work, at_once=1)))
    with pytest.raises(HubError, match="503"):
        hub.add(Workflow("job", durable=True).add(Call("part"))).run("[1, 2, 3]")
    assert (hub.runs.result(hub.runs.retry(hub.runs.list()[0]["id"])["id"]).content, tried) == ("[1,2,3]", [1, 2, 2, 3])


@pytest.mark.parametrize("published", [True, False])
def test_a_function_that_waits_for_items_holds_no_slot_and_a_workflow_of_its_own_stays(make_hub, published):
    hub, inner = make_hub(runs={"at_once": 1}), Workflow("inner").add(Map(Ask("Take {item}?")))
    if published:
        hub.add(inner)
    paused = hub.add(Workflow("job", durable=True).add(lambda text: inner.run(text).content)).run("[1]")
    assert paused.resume("yes").content == '["yes"]'
    assert items_of(hub) == ["done"] * published


@pytest.mark.parametrize("durable", [False, True])
def test_an_item_has_its_runs_conversation_and_can_stop_it(make_hub, durable):
    seen = []

    def look(item, context: ToolContext):
        seen.append(context.session_id)
        context.stop()

    flow = make_hub().add(Workflow("job", durable=durable).add(Map(look)).add(seen.append))
    assert (flow.run("[1]", session_id="chat").status, seen) == ("stopped", ["chat"])


@pytest.mark.parametrize("permission", [Permission.READ_ONLY, Permission.MUTATING])
def test_a_step_with_queued_items_is_retried_only_if_they_just_read(make_hub, permission):
    tried = []

    def work(item):
        tried.append(item)
        raise ToolError("503")

    part = Workflow("part").add(Map(work, permission=permission))
    with pytest.raises(HubError, match="503"):
        make_hub().add(Workflow("job", durable=True).add(part, retries=1)).run("[1]")
    assert len(tried) == (2 if permission is Permission.READ_ONLY else 1)


@pytest.mark.slow
def test_items_of_a_published_workflow_spread_over_hubs_under_hooks_and_one_budget(hub_on_each_store):
    meeting, hooked, asked = threading.Barrier(2, timeout=30), [], []

    def make(name):
        @tool(permission=Permission.READ_ONLY)
        def meet() -> str:
            """Returns only when both hubs have an item."""
            meeting.wait()
            return "met"

        def read(request):
            asked.append(name)
            return "read"

        hub = hub_on_each_store(runs={"at_once": 1})
        reading = Workflow("reading").add(meet).add(Agent("reader", model=ScriptedModel(read, cost_usd=1))).add(meet)
        hub.add(Workflow("batch").add(Map(reading, at_once=2)))
        model = ScriptedModel(call("batch", prompt=str(list(range(8)))), "{result}", cost_usd=0)
        hooks = Hooks(before_tool=lambda use: hooked.append((name, use.name)))
        hub.add(Agent("boss", model=model, requires=["batch"], hooks=hooks, budget_usd=3.5, durable=True))
        return serving(hub)

    first, _ = make("first"), make("second")
    with pytest.raises(HubError, match=r"'boss' has spent \$4 "):
        first.agents["boss"].run("go")
    assert sorted(asked) == ["first", "first", "second", "second"]
    assert {("first", "meet"), ("second", "meet")} <= set(hooked)


@pytest.mark.parametrize("durable", [False, True])
def test_an_item_that_read_only_keeps_from_its_tools_fails_and_waits_for_nobody(make_hub, durable):
    hub = make_hub()
    hub.add(tool(lambda: "saved", name="save"))
    flow = hub.add(
        Workflow("job", durable=durable).add(Map(Agent("clerk", model=ScriptedModel("ok"), requires=["save"])))
    )
    with pytest.raises(HubError, match=r"read_only.* allows nothing of 'save'"):
        flow.run("[1]", read_only=True)


@pytest.mark.parametrize(("moment", "most_paid"), [("before_tool", 0), ("after_tool", 1)])
def test_a_rule_that_counts_in_the_state_stops_a_map_whose_items_would_each_count_alone(make_hub, moment, most_paid):
    hub, paid = make_hub(), []

    @tool
    def pay(to: str) -> None:
        paid.append(to)

    def count(use, *_):
        use.context.state["paid"] = use.context.state.get("paid", 0) + 1

    hub.add(Hooks(**{moment: count}))
    flow = hub.add(Workflow("payroll", durable=True).add(Map(pay, at_once=1, on_error="collect")))
    with pytest.raises(HubError, match=r"changed context.state\['paid'\] for an item"):
        flow.run('["ada", "bob", "cy"]')
    assert (len(paid), items_of(hub)) == (most_paid, ["failed", "cancelled", "cancelled"])


def test_a_hook_leaves_an_items_tool_free_to_add_to_the_state(make_hub):
    hub, seen = make_hub(), []

    @tool
    def note(name: str, context: ToolContext) -> None:
        context.state[name] = True

    def names(text: str, context: ToolContext) -> list:
        return sorted(context.state)

    hub.add(Hooks(before_tool=lambda use: seen.append(dict(use.context.state))))
    flow = hub.add(Workflow("notes", durable=True).add(Map(note)).add(names))
    assert (flow.run('["ada", "bob"]').content, seen) == ('["ada","bob"]', [{}, {}])
