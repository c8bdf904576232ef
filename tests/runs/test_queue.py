"""Runs and Map items wait their turn, in a script and on the queue of serving hubs."""

import asyncio
import collections
import threading

import pytest

from requisite_hub import Agent, Ask, HubError, Map, Permission, ToolError, Workflow, tool
from requisite_hub._runtime import portal
from requisite_hub.runs.slots import Slots
from requisite_hub.testing import ScriptedModel, call
from tests.support.durable import serving
from tests.support.hubs import until


class Gauge:
    """A step that notes how many are in it at once, and whose they were."""

    def __init__(self):
        self.open, self.entered, self.most = threading.Event(), [], 0
        self._inside, self._lock = 0, threading.Lock()

    def work(self, item):
        with self._lock:
            self.entered.append(item)
            self._inside += 1
            self.most = max(self.most, self._inside)
        assert self.open.wait(60)
        with self._lock:
            self._inside -= 1
        return f"did {item}"


def batch(step, **options):
    return Workflow("batch", durable=True).add(Map(step, over="{items}", **options))


@pytest.fixture(params=["script", pytest.param("serving", marks=pytest.mark.slow)])
def kind_of_hub(request, make_hub):
    return lambda **config: serving(make_hub(**config)) if request.param == "serving" else make_hub(**config)


def test_items_answer_in_order_and_never_more_than_at_once_are_going(kind_of_hub):
    gauge, hub = Gauge(), kind_of_hub()
    run = hub.add(batch(gauge.work, at_once=3)).start({"items": list(range(10))})
    until(lambda: len(gauge.entered) == 3)
    states = collections.Counter(item["status"] for item in hub.runs.show(run.id)["items"])
    assert states == {"running": 3, "queued": 7}
    gauge.open.set()
    assert run.result().output["answer"] == run.result().content
    assert run.result().output["work"] == [f"did {number}" for number in range(10)]
    assert (gauge.most, sorted(gauge.entered)) == (3, list(range(10)))
    assert [listed["id"] for listed in hub.runs.list()] == [run.id]


def test_a_parent_holds_no_slot_while_its_items_and_theirs_run(make_hub):
    inner = Workflow("inner").add(lambda text: text.split(), name="words").add(Map(str.upper, over="{words}"))
    flow = make_hub(runs={"at_once": 1}).add(batch(inner))
    assert flow.run({"items": ["a b", "c"]}).output["inner"] == ['["A","B"]', '["C"]']


def test_runs_past_at_once_wait_and_a_newcomer_is_not_behind_anothers_backlog(kind_of_hub):
    gauge, hub = Gauge(), kind_of_hub(runs={"at_once": 1})
    hub.add(Workflow("job", durable=True).add(gauge.work))
    runs = [hub.as_caller("ada").workflows["job"].start(f"ada{number}") for number in range(8)]
    runs.append(hub.as_caller("bob").workflows["job"].start("bob"))
    assert [run["queued"] for run in hub.runs.list()] == [True] * 8 + [False]
    slots = portal.run(portal.run(hub.engine.runner.runs.supervisor()).queue())._slots
    until(lambda: len(slots._waiting) == 2)
    gauge.open.set()
    assert {run.result().status for run in runs} == {"done"}
    assert gauge.most == 1 and gauge.entered.index("bob") <= 2


@pytest.mark.anyio
async def test_a_free_slot_goes_to_the_caller_who_has_fewest():
    slots, granted = Slots(lambda: 2), []

    async def take(caller):
        await slots.take(caller)
        granted.append(caller)

    tasks = [asyncio.create_task(take(caller)) for caller in ("ada", "ada", "ada", "gone", "bob")]
    await asyncio.sleep(0)
    tasks[3].cancel()
    slots.give_back("ada")
    await tasks[4]
    assert granted == ["ada", "ada", "bob"]
    slots.give_back("bob")
    await tasks[2]


@pytest.mark.slow
def test_items_spread_over_the_serving_hubs_and_a_script_takes_none_of_them(make_hub):
    gauges = [Gauge() for _ in range(3)]
    hubs = [make_hub(runs={"at_once": 2}) for _ in gauges]
    flows = [hub.add(batch(gauge.work, at_once=6)) for hub, gauge in zip(hubs, gauges, strict=True)]
    for hub in hubs[:2]:
        serving(hub)
    gauges[2].open.set()
    assert flows[2].run({"items": []}).status == "done"
    run = flows[0].start({"items": list(range(8))})
    until(lambda: [len(gauge.entered) for gauge in gauges] == [2, 2, 0])
    for gauge in gauges:
        gauge.open.set()
    assert run.result().status == "done"
    assert (sorted(gauges[0].entered + gauges[1].entered), gauges[2].entered) == (list(range(8)), [])


@pytest.mark.slow
def test_hubs_of_two_projects_in_one_process_each_serve_their_own_queue(make_hub):
    def flow(word):
        return batch(lambda item: f"{word} {item}")

    first = serving(make_hub(name="first")).add(flow("first"))
    assert "first 1" in first.run({"items": [1]}).content
    second = serving(make_hub(name="second")).add(flow("second"))
    assert "second 2" in second.run({"items": [2]}).content
    assert "first 3" in first.run({"items": [3]}).content


@pytest.mark.slow
def test_an_items_question_is_its_runs_and_holds_up_no_other_item(hub_on_each_store):
    paid = []

    @tool(permission=Permission.DANGEROUS)
    def pay(to: str) -> str:
        paid.append(to)
        return f"paid {to}"

    def turn(request):
        last = request.messages[-1]
        return last.content if last.role == "tool" else call("pay", to=last.content)

    def flow():
        model = ScriptedModel(turn, turn, cost_usd=1)
        return batch(Agent("clerk", model=model, tools=[pay]), at_once=1)

    with hub_on_each_store() as first:
        paused = first.add(flow()).run({"items": ["ada", "bob", "cy"]})
        assert sorted(question.arguments["to"] for question in paused.waiting_for) == ["ada", "bob", "cy"]
        assert paused.cost_usd == first.runs.list()[0]["cost_usd"] == 3
    second = hub_on_each_store()
    second.add(flow())
    for question in paused.waiting_for:
        (second.runs.deny if question.arguments["to"] == "bob" else second.runs.approve)(
            paused.run_id, question=question.id
        )
    assert (second.runs.result(paused.run_id).cost_usd, sorted(paid)) == (6, ["ada", "cy"])
    assert (second.runs.list()[0]["cost_usd"], second.runs.list()[0]["tokens"]) == (6, 6 * 15)


def test_cancelling_a_run_cancels_its_items(hub_on_each_store):
    gauge, hub = Gauge(), hub_on_each_store()
    run = hub.add(batch(gauge.work, at_once=2)).start({"items": list(range(5))})
    until(lambda: len(gauge.entered) == 2)
    run.stop()
    gauge.open.set()
    assert run.result().status == "stopped"
    assert {item["status"] for item in hub.runs.show(run.id)["items"]} == {"cancelled"}
    assert len(gauge.entered) == 2


def test_retry_takes_only_the_failed_and_unstarted_items_again(hub_on_each_store):
    tried, broken = [], {2}

    def work(item):
        tried.append(item)
        if item in broken:
            raise ToolError(f"{item} is away")
        return item

    hub = hub_on_each_store()
    with pytest.raises(HubError, match="item 3 of 5: 2 is away"):
        hub.add(batch(work, at_once=1)).run({"items": list(range(5))})
    (run,) = hub.runs.list()
    items = hub.runs.show(run["id"])["items"]
    assert [item["status"] for item in items] == ["done", "done", "failed", "cancelled", "cancelled"]
    assert [step["status"] for step in hub.runs.show(items[2]["id"])["steps"]] == ["failed"]
    broken.clear()
    hub.runs.retry(run["id"])
    assert (hub.runs.result(run["id"]).content, tried) == ("[0,1,2,3,4]", [0, 1, 2, 2, 3, 4])


def test_a_collected_failure_stays_when_a_later_step_is_retried(make_hub):
    tried, reports = [], []

    def work(item):
        tried.append(item)
        raise ToolError("no")

    def report(text):
        reports.append(text)
        if len(reports) == 1:
            raise ToolError("not yet")

    hub = make_hub()
    with pytest.raises(HubError, match="not yet"):
        hub.add(batch(work, on_error="collect").add(report)).run({"items": [1]})
    hub.runs.result(hub.runs.retry(hub.runs.list()[0]["id"])["id"])
    assert (tried, reports) == ([1], ['[{"error":"no"}]'] * 2)


def test_a_budget_holds_over_all_items_and_lifting_it_repeats_none(make_hub):
    hub, model = make_hub(), ScriptedModel("read", cost_usd=1)
    flow = hub.add(batch(Agent("reader", model=model), at_once=1))
    flow.budget_usd = 1.5
    with pytest.raises(HubError, match="has spent"):
        flow.run({"items": [1, 2, 3]})
    flow.budget_usd = None
    result = hub.runs.result(hub.runs.retry(hub.runs.list()[0]["id"])["id"])
    assert (result.cost_usd, len(model.requests)) == (3, 3)


def test_answering_one_of_many_items_reads_only_a_few_of_the_others(make_hub, monkeypatch):
    for module in ("handle", "waiter"):
        monkeypatch.setattr(f"requisite_hub.runs.{module}.FEW", 2)
    hub = make_hub()
    paused = hub.add(batch(Ask("Take {item}?"))).run({"items": list(range(5))})
    assert len(paused.waiting_for) == 5
    left = [
        len(hub.runs.approve(paused.run_id, {"answer": asked.message}, question=asked.id)["waiting_for"])
        for asked in reversed(paused.waiting_for)
    ]
    assert left == [2, 2, 2, 1, 0]
    assert hub.runs.result(paused.run_id).output["ask"] == [f"Take {number}?" for number in range(5)]


def test_a_key_starts_one_run_for_each_caller_and_refuses_other_input(hub_on_each_store):
    written, hub = [], hub_on_each_store()
    hub.add(Workflow("order", durable=True).add(written.append).add(Ask("Send?")))
    ada, bob = (hub.as_caller(name).workflows["order"] for name in ("ada", "bob"))

    async def at_once():
        return await asyncio.gather(*(ada.arun("tea", key="7") for _ in range(5)))

    results = asyncio.run(at_once())
    assert len({result.run_id for result in results}) == 1 and written == ["tea"]
    assert results[-1].resume("sent").content == ada.run("tea", key="7").content == "sent"
    with pytest.raises(HubError, match="other input"):
        ada.run("coffee", key="7")
    assert bob.run("coffee", key="7").status == "waiting"
    assert written == ["tea", "coffee"]
