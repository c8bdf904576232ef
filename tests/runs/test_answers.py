"""Who may answer a run, what counts as a yes, and what is recorded of it."""

import asyncio
import threading

import pytest

from requisite_hub import Agent, Ask, HubError, Map, Permission, Workflow, tool
from requisite_hub.testing import ScriptedModel, call
from tests.support.durable import calls, config_of, runs_cli, step, write_job
from tests.support.hubs import cli, server, until

PROFILES = {
    "customer": {"approve": ["refund", "s_change"], "approved_by": "staff"},
    "staff": {},
    "boss": {"admin": True},
}


def clerk(paid, **options):
    @tool(permission=Permission.DANGEROUS)
    def refund(amount: int) -> str:
        paid.append(amount)
        return "paid"

    model = ScriptedModel(call("refund", amount=500), "{result}", cost_usd=1)
    return Agent("clerk", model=model, tools=[refund], **{"durable": True, **options})


def test_anything_but_a_clear_yes_pays_nothing(make_hub):
    paid, hub = [], make_hub()
    run = hub.add(clerk(paid)).run("go").run_id
    for answer in (False, "no", 0, {"approved": False}, {"amount": 50}, {"rest_of_run": "no"}):
        with pytest.raises(HubError, match="deny"):
            hub.runs.approve(run, answer)
    assert (hub.runs.result(run).status, paid) == ("waiting", [])


def test_a_required_field_cannot_be_left_blank(make_hub):
    paused = make_hub().add(Workflow("job", durable=True).add(Ask("Name?"))).run("go")
    with pytest.raises(HubError, match="blank"):
        paused.resume("  ")


def test_only_another_caller_of_the_approving_profile_answers_and_is_recorded(hub_on_each_store):
    paid, hub, decisions = [], hub_on_each_store(profiles=PROFILES, approve=lambda _: True), []
    hub.events.subscribe(lambda event: decisions.append(event.data["by"]), "decision", "approval")
    hub.add(clerk(paid))
    ada, sam = hub.as_caller("ada", profile="customer"), hub.as_caller("sam", profile="staff")
    private = hub.as_caller("bob").workflows  # Not theirs to answer, so staff must not see it.
    hub.add(Workflow("other", durable=True).add(Ask("Private?")))
    private["other"].run("go")
    paused = ada.agents["clerk"].run("my secret")
    run = paused.run_id
    for runs in (
        ada.runs,
        hub.runs,
        hub.as_caller("ada", profile="staff").runs,
        hub.as_caller("b", profile="boss").runs,
    ):
        with pytest.raises(HubError, match="profile 'staff'"):
            runs.approve(run)
    with pytest.raises(HubError, match="profile 'staff'"):
        paused.resume(True)
    assert [listed["id"] for listed in sam.runs.list()] == [run]
    assert (sam.runs.show(run)["prompt"], sam.runs.show(run)["steps"], paid) == ("", [], [])
    with pytest.raises(HubError, match="no run"):
        sam.runs.cancel(run)
    sam.runs.approve(run)
    assert (ada.runs.result(run).content, paid, sam.runs.list()) == ("paid", [500], [])
    assert [(answer["by"], answer["approved"]) for answer in ada.runs.show(run)["answers"]] == [("sam", True)]
    assert decisions == ["sam", "sam"]


def test_a_plain_runs_approval_by_someone_else_waits_in_the_store_and_a_no_has_a_reason(make_hub):
    paid, hub = [], make_hub(profiles=PROFILES)
    hub.add(clerk(paid, durable=False))
    run = hub.as_caller("ada", profile="customer").agents["clerk"].start("go")
    sam = make_hub(profiles=PROFILES).as_caller("sam", profile="staff")
    (waiting,) = until(lambda: sam.runs.list(status="waiting"))
    sam.runs.deny(waiting["id"], reason="Over the limit.")
    assert "Over the limit." in run.result().content and paid == []


@pytest.mark.slow
def test_the_command_line_answers_as_staff_retries_and_deletes(make_hub, tmp_path):
    config = config_of(tmp_path, [step("change", "x")], profiles=PROFILES)
    with make_hub(**config) as hub:
        run = hub.as_caller("ada", profile="customer").workflows["job"].run("go").run_id
    path, sam = write_job(tmp_path, [step("change", "x")], profiles=PROFILES), ("--caller", "sam", "--profile", "staff")
    assert "--caller NAME --profile staff" in cli("runs", "approve", run, "--config", path).stderr
    assert "Not today" in cli("runs", "deny", run, "--reason", "Not today", *sam, "--wait", "--config", path).stderr
    shown = cli("runs", "show", run, "--config", path).stdout
    assert "denied" in shown and "sam said no" in shown
    assert runs_cli(path, "retry", run, "--wait")["status"] == "waiting"
    assert (runs_cli(path, "approve", run, *sam, "--wait")["status"], calls(tmp_path)) == ("done", ["x"])
    assert cli("runs", "delete", run, "--config", path).returncode == 0
    assert runs_cli(path, "list") == []


def test_a_yes_does_not_cover_a_call_that_the_config_has_since_sent_elsewhere(make_hub, tmp_path):
    def config(source):
        servers = {name: server(name, journal=tmp_path / "journal") for name in ("staging", "prod")}
        return {
            "mcpServers": servers,
            "capabilities": {"drop": {"sources": [{"tool": f"{source}.change"}]}},
            "workflows": {"job": {"steps": [{"call": "drop", "args": {"text": "orders"}}], "durable": True}},
            "profiles": {"careful": {"approve": ["drop"]}},
            "profile": "careful",
        }

    with make_hub(**config("staging")) as first:
        paused = first.workflows["job"].run("go")
        assert "staging.change" in paused.question
    second = make_hub(**config("prod"))
    second.runs.approve(paused.run_id)
    assert ("prod.change" in second.runs.result(paused.run_id).question, calls(tmp_path)) == (True, [])


def test_a_members_approval_rests_and_is_asked_once(make_hub):
    hub, model = make_hub(profiles={"careful": {"approve": ["writer"]}}, profile="careful"), ScriptedModel("draft")
    flow = hub.add(Workflow("job", durable=True).add(Agent("writer", model=model)).add(Ask("Good?")))
    paused = flow.run("go")
    assert (paused.waiting_for[0].name, model.requests) == ("writer", [])
    paused = paused.resume(True)
    assert (paused.question, paused.resume("yes").status, len(model.requests)) == ("Good?", "done", 1)


def test_a_running_or_cancelled_run_shows_what_it_has_cost(make_hub):
    hub, go = make_hub(), threading.Event()
    model = ScriptedModel(call("linger"), cost_usd=2)

    @tool(permission=Permission.READ_ONLY)
    def linger() -> bool:
        return go.wait(60)

    run = hub.add(Agent("slow", model=model, tools=[linger], durable=True)).start("go")
    until(lambda: hub.runs.list()[0]["cost_usd"] == 2)
    cancelled = hub.runs.cancel(run.id)
    go.set()
    assert (cancelled["cost_usd"], cancelled["tokens"]) == (2, 15)


def test_runs_are_filtered_and_paged(hub_on_each_store):
    hub = hub_on_each_store()
    for name in ("a", "b"):
        hub.add(Workflow(name, durable=True).add(str.upper))
    ids = [hub.as_caller(who).workflows[name].run("x").run_id for who in ("ada", "bob") for name in ("a", "b")]

    def listed(*limit, **which):
        return [ids.index(run["id"]) for run in hub.runs.list(*limit, **which)]

    assert (listed(caller="ada"), listed(name="b"), listed(2, before=ids[3])) == ([1, 0], [3, 1], [2, 1])
    assert listed(before=hub.runs.show(ids[1])["started"]) == [0]
    assert hub.as_caller("bob").runs.list(caller="ada") == []


@pytest.mark.slow
def test_a_resumed_runs_async_tool_runs_on_the_applications_loop_and_lifespan_takes_it_up(make_hub):
    loops = []

    async def note(text):
        loops.append(asyncio.get_running_loop())

    def flow():
        return Workflow("job", durable=True).add(Ask("Go on?")).add(note)

    with make_hub() as first:
        run = first.add(flow()).run("go").run_id
    with make_hub() as lacking:
        lacking.runs.approve(run, {"answer": "yes"})

    async def application(hub):
        hub.add(flow())
        async with hub.lifespan(), asyncio.timeout(30):
            while (await hub.runs.ashow(run))["status"] != "done":
                await asyncio.sleep(0.05)
        return asyncio.get_running_loop()

    assert [asyncio.run(application(make_hub()))] == loops


def test_an_answer_among_many_brings_back_only_the_next_hundred(make_hub):
    flow = make_hub().add(Workflow("job", durable=True).add(Map(Ask("{item}?"), at_once=200)))
    paused = flow.run(str(list(range(105))))
    assert len(paused.waiting_for) == 105
    later = paused.resume("yes")
    assert len(later.waiting_for) == 100
    assert paused.waiting_for[0] not in later.waiting_for
