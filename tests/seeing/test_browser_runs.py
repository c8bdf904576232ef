"""Runs on the dashboard, in Chromium."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    PHONE,
    accessibility_faults,
    after_an_update,
    enter_secret,
    field,
    go,
    open_page,
    point_away,
    press,
)
from tests.support.dashboard_demo import demo_hub, make_calls
from tests.support.hubs import cli, http_hub, journal, server, until, write_config
from tests.support.watching import TOKENS, api, client, secret_of

pytestmark = pytest.mark.slow

MODULE = """
from pathlib import Path
from requisite_hub import Agent, Map, Workflow
from requisite_hub.core.usage import Usage
from requisite_hub.testing import ScriptedModel, call
from requisite_hub.workflows.steps import Ask, Call

def model(*turns):
    return ScriptedModel(*turns, usage=Usage(1000, 20), cost_usd=0.01)

def read(page: str) -> str:
    if page == "b" and not Path(__file__).with_name("mended").exists():
        raise ValueError("Page b is torn.")
    return page

def setup(hub):
    script = call("a_echo", then="fail"), call("a_count"), "Counted {result}"
    plain = hub.add(Agent("plain", model=model(*script)).requires("a"))
    hub.add(Workflow("outer").add(plain))
    hub.add(Workflow("batch", durable=True, wait=1).add(str.split).add(Map(plain)))
    hub.add(Agent("lasting", model=model(*script), durable=True, wait=1).requires("a"))
    hub.add(Agent("stuck", model=model(call("a_echo", then="hang"), "Done.")).requires("a"))
    hub.add(Agent("quick", model=model("Done.")))
    fields = {"city": {"type": "string", "title": "Where to"}}
    hub.add(Workflow("survey", durable=True, wait=1).add(Ask("Which city?\\nOne only.", fields)))
    hub.add(Workflow("pay", durable=True, wait=1).add(Call("a_change", then="die")))
    pages = {"pages": {"type": "array", "items": {"type": "string"}}}
    hub.add(Workflow("digest", durable=True, input=pages).add(Map(read, over="{pages}", at_once=1)))
    hub.add(Workflow("nightly", durable=True, schedule={"cron": "0 2 * * *", "caller": "ada"}).add(Call("a_echo")))
"""


@pytest.fixture
def hub(tmp_path):
    (tmp_path / "agents.py").write_text(MODULE)
    servers = {"a": server("a", journal=tmp_path / "journal", settings={"dangerous": ["count"]})}
    profiles = {"customer": {"approve": ["a_change"], "approved_by": "staff"}, "staff": {}}
    profile_of = {"ada": None, "bob": "customer", "root": "staff"}
    tokens = {name: {"token": token, "profile": profile_of[name]} for name, token in TOKENS.items()}
    config = write_config(tmp_path, mcpServers=servers, modules="agents.py", profiles=profiles, auth={"tokens": tokens})
    with ThreadPoolExecutor() as pool, http_hub(config) as hub:
        hub.pool = pool
        yield hub
        hub.kill()  # A run may still be going.


def latest_run(hub, name):
    return until(lambda: api(hub, f"runs?name={name}", as_="ada").json["runs"])[0]["id"]


@pytest.mark.parametrize("agent", ["plain", "lasting"])
def test_a_run_shows_what_it_was_asked_and_how_each_step_went(page, hub, agent):
    open_page(page, hub, f"tools/{agent}", as_="ada")
    field(page, "prompt").fill("Count the sheep.")
    press(page, "Call")
    enter_secret(page, secret_of(hub))
    expect(page.locator("#trial .approval h3")).to_have_text("a_count")
    field(page, "Reason for denying").fill("They are asleep.")
    press(page, "Deny")
    run = latest_run(hub, agent)
    go(page, f"runs/{run}")
    page.reload()
    expect(page.locator("#run .state")).to_have_text("done")
    for text in (run, "3,060", "$0.0300"):
        expect(page.locator("#run")).to_contain_text(text)
    expect(page.locator("#prompt")).to_contain_text("Count the sheep.")
    expect(page.locator("#answer")).to_contain_text("They are asleep.")
    expect(page.locator("#steps .state")).to_have_text(["done", "failed", "done", "denied", "done"])
    expect(page.locator("#steps tbody tr").nth(0)).to_contain_text("1,000 / 20")
    expect(page.locator("#steps tbody tr").nth(1)).to_contain_text("a_echo from a.echo")
    expect(page.locator("#steps .why").first).to_have_text("a failed")


def test_a_write_with_an_unknown_outcome_is_run_again_or_skipped_in_those_words(page, hub, tmp_path):
    client(hub, "ada").call("pay", prompt="Go.")
    run = latest_run(hub, "pay")
    open_page(page, hub, f"runs/{run}", as_="ada", unlocked=True)
    expect(page.locator(".approval button")).to_have_text(["Skip", "Run it again"])
    [question] = api(hub, f"run?id={run}", as_="ada").json["waiting_for"]
    bare_yes = {"id": run, "question": question["id"], "verdict": "approve"}
    assert api(hub, "run", bare_yes, as_="ada", secret=secret_of(hub)).status == 400
    press(page, "Run it again")
    until(lambda: len(journal(tmp_path / "journal", "change")) == 2)
    point_away(page)
    until(lambda: api(hub, f"run?id={run}", as_="ada").json["waiting_for"])
    after_an_update(page)
    press(page, "Skip")
    expect(page.locator("#run .state")).to_have_text("done")
    expect(page.locator("#steps .state").last).to_have_text("skipped")
    expect(page.locator("#answers .state")).to_have_text(["run again", "skipped"])
    shown = cli("runs", "show", run, "--config", tmp_path / "hub.json").stdout
    assert "ada chose to run a_change again\nada chose to skip a_change" in shown
    assert len(journal(tmp_path / "journal", "change")) == 2


def test_cancel_means_the_run_pointed_at_and_its_cost_so_far_counts(page, hub):
    hub.pool.submit(client(hub, "ada").call, "stuck", prompt="First.")
    first = latest_run(hub, "stuck")
    open_page(page, hub, f"runs/{first}", as_="ada", unlocked=True)
    expect(page.locator("#run")).to_contain_text("Cost so far$0.0100")
    page.get_by_role("button", name="Cancel the run").hover()
    hub.pool.submit(client(hub, "ada").call, "stuck", prompt="Second.")
    until(lambda: latest_run(hub, "stuck") != first)
    after_an_update(page)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#confirm")).to_contain_text(first)
    assert accessibility_faults(page) == []
    assert api(hub, f"run?id={first}", as_="ada").json["status"] == "running"
    press(page, "Cancel the run", "#confirm")
    go(page, "overview")
    point_away(page)
    expect(page.locator("#runs .state")).to_have_text(["running", "cancelled"])
    expect(page.locator("#runs td:last-child")).to_have_text(["$0.0100", "$0.0100"])
    expect(page.locator(".figures dd").last).to_have_text("$0.0200")


def test_a_durable_runs_question_is_a_form_for_its_caller_alone(page, hub):
    host, secret = client(hub, "ada"), secret_of(hub)
    run = host.call("survey", prompt="Go.")["structuredContent"]["run_id"]
    assert api(hub, "runs", as_="bob").json["runs"] == []
    assert api(hub, f"run?id={run}", as_="bob").status == 400
    assert api(hub, "run", {"id": run, "verdict": "cancel"}, as_="bob", secret=secret).status == 400
    assert api(hub, "run", {"id": run, "verdict": "cancel"}, as_="ada").status == 403
    open_page(page, hub, as_="ada")
    assert page.locator(".approval .message").inner_text() == "Which city?\nOne only."
    press(page, "Answer")
    expect(page.locator(".approval .fault")).to_have_text("Where to is required. Fill it in.")
    field(page, "Where to").fill("Oslo")
    page.keyboard.press("Enter")
    enter_secret(page, secret)
    point_away(page)
    expect(page.locator("#runs .state")).to_have_text("done")
    assert "Oslo" in host.text("hub_run", run_id=run)


def test_an_approval_by_someone_else_shows_to_them_alone(page, hub):
    calling = hub.pool.submit(client(hub, "bob").text, "a_change", text="a refund")
    [held] = until(lambda: [run for run in api(hub, "runs", as_="bob").json["runs"] if run["waiting_for"]])
    open_page(page, hub, f"runs/{held['id']}", as_="bob", unlocked=True)
    expect(page.locator(".notice")).to_contain_text("waits for a caller of the profile staff")
    expect(page.locator(".approval")).to_have_count(0)
    yes = {"id": held["id"], "question": held["waiting_for"][0]["id"], "verdict": "approve"}
    assert [api(hub, "run", yes, as_=name, secret=secret_of(hub)).status for name in ("bob", "ada")] == [400, 400]
    with page.expect_navigation():
        press(page, "Sign out")
    open_page(page, hub, as_="root", unlocked=True)
    expect(page.locator(".approval pre")).to_contain_text("a refund")
    field(page, "Reason for denying").fill("It was worn.")
    press(page, "Deny")
    assert "It was worn." in calling.result()


def test_a_maps_items_show_and_a_failed_run_is_retried(page, hub, tmp_path):
    assert client(hub, "ada").call("digest", pages=["a", "b"])["isError"]
    open_page(page, hub, f"runs/{latest_run(hub, 'digest')}", as_="ada", unlocked=True)
    point_away(page)
    expect(page.locator("#items .state")).to_have_text(["done", "failed"])
    expect(page.locator("#items .why")).to_contain_text("Page b is torn.")
    (tmp_path / "mended").touch()
    press(page, "Retry")
    expect(page.locator("#items .state")).to_have_text(["done", "done"])
    page.get_by_role("link", name="read #2").click()
    expect(page.locator("#steps .tag")).to_have_text("retried")


def test_runs_are_filtered_and_paged_and_one_that_waits_stays(page, hub):
    host = client(hub, "ada")
    host.call("survey", prompt="Go.")
    for _ in range(30):
        host.call("quick", prompt="Go.")
    open_page(page, hub, "runs", as_="ada")
    point_away(page)
    statuses = page.locator("#runs tbody .state")
    expect(statuses).to_have_text([*["done"] * 25, "waiting"])
    expect(page.locator("#schedules")).to_contain_text("0 2 * * *")
    page.get_by_role("link", name="Older").click()
    expect(statuses).to_have_text([*["done"] * 5, "waiting"])
    field(page, "Agent or workflow").fill("survey")
    expect(statuses).to_have_text(["waiting"])
    field(page, "Status").select_option("failed")
    expect(page.locator("#runs .empty")).to_contain_text("No run matches")


def test_every_view_passes_axe_and_fits_a_desk_and_a_phone(page, tmp_path):
    with demo_hub(tmp_path) as hub:
        make_calls(hub, "ada", 30)
        runs = {run["name"]: run["id"] for run in api(hub, "runs", as_="root").json["runs"]}
        shown_by = {
            "overview": ".approval",
            "servers": "#capabilities li",
            "tools": "#tools li",
            "tools/github_merge_pull": "#trial",
            "calls": "#calls .why",
            "runs": "#schedules",
            "usage": "#unused pre",
            f"runs/{runs['packer']}": "#steps .why",
            f"runs/{runs['digest']}": "#items",
            f"runs/{runs['release']}": ".approval",
        }
        open_page(page, hub, as_="root")
        for size, scheme in ((page.viewport_size, "light"), (PHONE, "dark")):
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            for view, selector in shown_by.items():
                go(page, view)
                expect(page.locator(selector).first).to_be_visible()
                assert accessibility_faults(page) == [], view
                assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], view


def test_the_calls_and_approvals_of_a_member_belong_to_the_run_that_is_listed(page, hub):
    open_page(page, hub, "tools/outer", as_="ada", unlocked=True)
    field(page, "prompt").fill("Count the sheep.")
    press(page, "Call")
    run = latest_run(hub, "outer")
    page.locator("#trial .approval").get_by_role("link", name=run).click()
    expect(page.locator("#run h2")).to_have_text("outer")
    expect(page.locator("#waiting .approval h3")).to_have_text("a_count")
    field(page, "Reason for denying").fill("They are asleep.")
    page.keyboard.press("Enter")
    point_away(page)
    expect(page.locator("#answer")).to_contain_text("They are asleep.")
    page.get_by_role("link", name="Its calls").click()
    point_away(page)
    expect(page.locator("#calls .state")).to_have_text(["denied", "error"])


@pytest.mark.parametrize(("name", "verdict"), [("lasting", "approve"), ("lasting", "cancel"), ("batch", "cancel")])
def test_a_call_is_pending_only_while_it_waits(hub, name, verdict):
    def outcomes():
        return [call["outcome"] for call in api(hub, "calls?q=a_count", as_="ada").json["calls"]]

    client(hub, "ada").call(name, prompt="Go.")
    run = latest_run(hub, name)
    [question] = until(lambda: api(hub, f"run?id={run}", as_="ada").json["waiting_for"])
    until(lambda: api(hub, "state", as_="ada").json["activity"]["calls"] >= 3)  # It has been put to rest.
    assert outcomes() == ["pending"]
    api(hub, "run", {"id": run, "question": question["id"], "verdict": verdict}, as_="ada", secret=secret_of(hub))
    until(lambda: outcomes() == (["ok", "asked"] if verdict == "approve" else ["asked"]))


def test_under_a_tools_form_is_no_approval_of_something_else(page, hub):
    open_page(page, hub, "tools/a_sleep", as_="ada", unlocked=True)
    page.get_by_label("Edit as JSON").check()
    field(page, "Arguments as JSON").fill('{"seconds": 60}')
    press(page, "Call")
    expect(page.locator("#result")).to_have_text("Calling…")
    client(hub, "ada").call("lasting", prompt="Go.")
    expect(page.locator("#news")).to_have_text("1 waiting")
    expect(page.locator("#trial .approval")).to_have_count(0)
    expect(page.locator("#result")).to_have_text("Calling…")
