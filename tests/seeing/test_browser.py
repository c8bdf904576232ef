"""The dashboard in Chromium."""

import json
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.hubs import free_port, http_hub, journal, listening, running, server, until, write_config
from tests.support.services import needs
from tests.support.watching import TEAM, TOKENS, api, base, client, secret_of

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=document.title='ran'><b>bold</b>"
ORDER = {
    "type": "object",
    "properties": {
        "item": {"type": "string", "description": MARKUP},
        "id": {"type": "integer"},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "gift": {"type": "boolean"},
        "size": {"enum": ["S", 2]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "to": {"$ref": "#/$defs/place"},
        "extra": True,
        "untouched": {"type": "string", "default": "x"},
    },
    "required": ["item"],
    "$defs": {
        "place": {"type": "object", "properties": {"city": {"type": "string"}, "near": {"$ref": "#/$defs/place"}}}
    },
}
AGENTS = """
from requisite_hub import Agent, Workflow
from requisite_hub.testing import ScriptedModel, call
from requisite_hub.workflows.steps import Ask

def setup(hub):
    script = call("a_echo", text="hello"), call("a_count"), "Counted {result}"
    hub.add(Agent("plain", model=ScriptedModel(*script)).requires("a"))
    hub.add(Agent("lasting", model=ScriptedModel(*script), durable=True, wait=1).requires("a"))
    hub.add(Workflow("survey", durable=True, wait=1).sequential().add(Ask("Which city?", {"city": "string"})))
"""


@pytest.fixture(scope="module")
def browser():
    program = needs(shutil.which("chromium") or shutil.which("chromium-browser"), "needs chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        yield page
    assert faults == []


def press(page, label, within="body"):
    page.locator(within).get_by_role("button", name=label, exact=True).click()


def enter_secret(page, secret):
    page.get_by_label("Secret").fill(secret)
    press(page, "Unlock", "#unlock")


def test_sources_health_logs_and_live_calls_all_as_text(page, tmp_path):
    servers = {"gone": {"command": "no-such-program"}, "b": server("b")}
    sources = [{"tool": "gone.echo", "priority": 10}, "b.echo"]
    config = write_config(tmp_path, mcpServers=servers, capabilities={"weather": {"sources": sources}})
    with http_hub(config) as hub:
        loaded = []
        page.on("request", lambda request: loaded.append(request.url))
        page.goto(base(hub))
        expect(page.locator("#capabilities li code")).to_have_text(["gone.echo", "b.echo"])
        expect(page.locator("#capabilities li .state")).to_have_text(["unavailable", "serving"])
        expect(page.locator("#servers .state")).to_have_text(["down", "ready"])
        host = client(hub)
        host.call("b_shout", text=MARKUP, times=1)
        host.call("weather", text="rain")
        host.request("tools/call", name=MARKUP)
        expect(page.locator("#calls td:nth-child(2)")).to_have_text([MARKUP, "weather", "b_shout"])
        expect(page.locator("#plot circle")).to_have_count(3)
        press(page, "Log of b")
        expect(page.locator("#log pre")).to_contain_text(MARKUP)
        assert page.locator("main img, main b, dialog img").count() == 0
        assert all(url.startswith(base(hub)) for url in loaded)
    expect(page.locator("#link")).to_have_text("reconnecting")


def test_a_form_is_made_from_the_schema(page, tmp_path):
    tool = {"inputSchema": ORDER, "description": MARKUP, "annotations": {"readOnlyHint": True}}
    with http_hub(write_config(tmp_path, mcpServers={"shop": server("shop", tools={"order": tool})})) as hub:
        page.goto(base(hub))
        page.get_by_label("Tool").select_option("shop_order")
        for name, value in {"item": MARKUP, "id": str(2**63 - 1), "price": "2.5", "city": "Oslo", "extra": "{"}.items():
            page.get_by_label(name, exact=True).first.fill(value)
        page.get_by_label("gift").select_option("false")
        page.get_by_label("size").select_option("2")
        press(page, "Add to tags")
        page.get_by_label("tags item").fill("red")
        press(page, "Call")
        expect(page.locator("#result")).to_contain_text("extra must be JSON")
        page.get_by_label("extra").fill("[null]")
        press(page, "Call")
        assert json.loads(page.locator("#result > pre").inner_text())["arguments"] == {
            "item": MARKUP,
            "id": 2**63 - 1,
            "price": 2.5,
            "gift": False,
            "size": 2,
            "tags": ["red"],
            "to": {"city": "Oslo"},
            "extra": [None],
        }
        page.get_by_label("Edit as JSON").check()
        page.get_by_label("Arguments as JSON").fill('{"item": "by hand"}')
        press(page, "Call")
        expect(page.locator("#result > pre")).to_contain_text("by hand")
        assert page.locator("main img, main b").count() == 0


def test_a_token_then_the_secret_then_approval(page, tmp_path):
    servers = {"a": server("a", journal=tmp_path / "journal"), "hidden": server("hidden")}
    with http_hub(write_config(tmp_path, mcpServers=servers, **TEAM)) as hub, ThreadPoolExecutor() as pool:
        page.goto(base(hub))
        page.get_by_label("Token").fill("wrong")
        press(page, "Sign in")
        expect(page.locator("#sign-in .fault")).not_to_be_empty()
        page.get_by_label("Token").fill(TOKENS["ada"])
        press(page, "Sign in")
        expect(page.locator("#who")).to_have_text("ada · reader")
        expect(page.locator("#servers h3")).to_have_text(["a"])
        press(page, "Unlock", "header")
        enter_secret(page, "not the secret")
        expect(page.locator("#unlock .fault")).to_contain_text("not the secret")
        enter_secret(page, secret_of(hub))
        expect(page.locator("#lock")).to_have_text("Lock")
        for label, approved in (("Deny", False), ("Approve", True)):
            calling = pool.submit(client(hub, "ada").call, "a_change", text="pay \u202e001")
            expect(page.locator("#approvals pre")).to_contain_text("pay \\u202e001")
            press(page, label)
            assert calling.result().get("isError", False) is not approved
            expect(page.locator("#approvals")).to_be_hidden()
        page.reload()
        page.get_by_label("Tool").select_option("a_change")
        press(page, "Call")
        expect(page.locator("#unlock")).to_be_visible()
        assert len(journal(tmp_path / "journal", "change")) == 1


@pytest.mark.parametrize("agent", ["plain", "lasting"])
def test_a_run_is_approved_and_shows_as_a_timeline(page, tmp_path, agent):
    (tmp_path / "agents.py").write_text(AGENTS)
    servers = {"a": server("a", settings={"dangerous": ["count"]})}
    with http_hub(write_config(tmp_path, mcpServers=servers, modules="agents.py")) as hub:
        page.goto(base(hub))
        page.get_by_label("Tool").select_option(agent)
        page.get_by_label("prompt").fill("Count.")
        press(page, "Call")
        enter_secret(page, secret_of(hub))
        expect(page.locator("#approvals h3")).to_have_text("a_count")
        press(page, "Approve")
        expect(page.locator("#runs .state")).to_have_text("done")
        expect(page.locator(".timeline .line:has(i.tool) code")).to_have_text(["a_echo", "a_count"])
        expect(page.locator(".timeline i.model")).to_have_count(3)


def test_a_durable_runs_question_is_a_form_for_its_caller_alone(page, tmp_path):
    (tmp_path / "agents.py").write_text(AGENTS)
    auth = {"tokens": {name: {"token": token} for name, token in TOKENS.items()}}
    with http_hub(write_config(tmp_path, mcpServers={"a": server("a")}, modules="agents.py", auth=auth)) as hub:
        host, secret = client(hub, "ada"), secret_of(hub)
        run = host.call("survey", prompt="Go.")["structuredContent"]["run_id"]
        others = api(hub, "state", as_="bob").json
        assert others["runs"] == others["waiting"] == []
        assert api(hub, f"run?id={run}", as_="bob").status == 400
        assert api(hub, "run", {"id": run, "verdict": "cancel"}, as_="bob", secret=secret).status == 400
        assert api(hub, "run", {"id": run, "verdict": "cancel"}, as_="ada").status == 403
        page.goto(base(hub))
        page.get_by_label("Token").fill(TOKENS["ada"])
        press(page, "Sign in")
        page.locator("#approvals").get_by_label("city").fill("Oslo")
        press(page, "Answer")
        enter_secret(page, secret)
        expect(page.locator("#runs .state")).to_have_text("done")
        assert "Oslo" in host.text("hub_run", run_id=run)
        host.call("survey", prompt="Again.")
        press(page, "Cancel the run")
        expect(page.locator("#runs .state")).to_have_text(["cancelled", "done"])


def test_mounted_in_an_application_in_light_and_dark_on_a_phone(page, tmp_path):
    port = free_port()
    script = f"""
import fastapi, uvicorn, requisite_hub
hub = requisite_hub.Hub()
app = fastapi.FastAPI(lifespan=hub.lifespan)
app.mount("/team/hub", hub.asgi())
uvicorn.run(app, host="127.0.0.1", port={port}, log_level="error")
"""
    with running([sys.executable, "-c", script], cwd=tmp_path):
        until(lambda: listening(port), 60)
        page.set_viewport_size({"width": 380, "height": 700})
        page.goto(f"http://127.0.0.1:{port}/team/hub")
        expect(page.locator("#tool")).to_have_value("hub_status")
        press(page, "Call")
        expect(page.locator("#result")).to_contain_text("The hub has no servers.")
        expect(page.locator("#calls tbody tr")).to_have_count(1)
        assert page.evaluate("document.documentElement.scrollWidth") == 380
        expect(page.locator("header")).to_have_css("background-color", "rgb(255, 255, 255)")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("header")).to_have_css("background-color", "rgb(23, 26, 35)")


def test_an_approval_shows_its_last_argument_without_scrolling(page, tmp_path):
    config = write_config(tmp_path, mcpServers={"a": server("a")}, profiles={"careful": {"approve": ["a_change"]}})
    with ThreadPoolExecutor() as pool, http_hub(config, "--profile", "careful") as hub:
        api(hub, "unlock", {}, secret=secret_of(hub))
        pool.submit(client(hub).call, "a_change", **{f"padding{number}": number for number in range(40)}, last="drop")
        [waiting] = until(lambda: api(hub, "state").json["approvals"])
        page.goto(base(hub))
        expect(page.locator("#approvals pre")).to_contain_text("drop")
        assert page.locator("#approvals pre").evaluate("box => box.scrollHeight - box.clientHeight") == 0
        api(hub, "approval", {"id": waiting["id"], "verdict": "deny"}, secret=secret_of(hub))
