"""The dashboard in Chromium: servers, tools, calls and approvals. Runs are in test_browser_runs.py."""

import json
import re
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    MARKUP,
    PHONE,
    accessibility_faults,
    after_an_update,
    enter_secret,
    field,
    go,
    open_page,
    point_away,
    press,
    unlock,
)
from tests.support.hubs import free_port, http_hub, journal, listening, running, server, until, write_config
from tests.support.issuer import issuing
from tests.support.watching import TEAM, TOKENS, api, base, client, secret_of

pytestmark = pytest.mark.slow

ORDER = {
    "type": "object",
    "properties": {
        "item": {"type": "string", "description": MARKUP},
        "id": {"type": "integer"},
        "price": {"anyOf": [{"type": "number"}, {"type": "null"}], "title": "Price in kroner"},
        "gift": {"type": "boolean"},
        "size": {"enum": ["S", 2]},
        "tags": {"type": "array", "items": {"type": "string"}},
        "to": {"$ref": "#/$defs/place"},
        "extra": True,
        "constructor": {"type": "string"},
        "lane": {"enum": ["", 1, "1"]},
        "untouched": {"type": "string", "default": "x"},
    },
    "required": ["item"],
    "$defs": {
        "place": {"type": "object", "properties": {"city": {"type": "string"}, "near": {"$ref": "#/$defs/place"}}}
    },
}
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
SILENCE = "UklGRiwAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQgAAACAgICAgICAgA=="


@pytest.fixture
def shop(page, tmp_path):
    """The form of a tool that answers with its arguments. Gives a function that returns all that it was sent."""
    tool = {"inputSchema": ORDER, "description": MARKUP, "annotations": {"readOnlyHint": True}}
    servers = {"shop": server("shop", tools={"order": tool}, journal=tmp_path / "journal")}
    with http_hub(write_config(tmp_path, mcpServers=servers)) as hub:
        open_page(page, hub, "tools/shop_order")
        yield lambda: [json.loads(line.partition(" order ")[2]) for line in journal(tmp_path / "journal", "order")]


@pytest.fixture
def team(tmp_path):
    servers = {
        "a": server("a", journal=tmp_path / "journal", settings={"dangerous": ["count"]}),
        "hidden": server("hidden"),
    }
    with ThreadPoolExecutor() as pool, http_hub(write_config(tmp_path, mcpServers=servers, **TEAM)) as hub:
        hub.pool = pool
        yield hub
        hub.kill()  # A call may still be waiting.


def test_sources_health_logs_and_live_calls_all_as_text(page, tmp_path):
    servers = {"gone": {"command": "no-such-program"}, "b": server("b")}
    sources = [{"tool": "gone.echo", "priority": 10}, "b.echo"]
    config = write_config(tmp_path, mcpServers=servers, capabilities={"weather": {"sources": sources}})
    with http_hub(config) as hub:
        loaded = []
        page.on("request", lambda request: loaded.append(request.url))
        open_page(page, hub)
        expect(page.locator("#capabilities li code")).to_have_text(["gone.echo", "b.echo"])
        expect(page.locator("#capabilities li .state")).to_have_text(["unavailable", "serving"])
        expect(page.locator("#servers .state")).to_have_text(["down", "ready"])
        host = client(hub)
        host.call("b_shout", text=MARKUP, times=1)
        host.call("weather", text="rain", then="fail")
        host.request("tools/call", name=MARKUP)
        expect(page.locator("#calls td:nth-child(2) code")).to_have_text([MARKUP, "weather", "b_shout"])
        expect(page.locator("#calls .why").last).to_contain_text("b failed")
        expect(page.locator(".plot circle")).to_have_count(3)
        go(page, "servers")
        press(page, "Log of b")
        expect(page.locator("#log pre")).to_contain_text(MARKUP)
        assert page.locator("main img, dialog img").count() == page.locator("b", has_text="bold").count() == 0
        assert all(url.startswith(base(hub)) for url in loaded)
    expect(page.locator("#link")).to_have_text("reconnecting")


def test_a_hub_that_has_stopped_answering_shows_as_stale(page, tmp_path):
    with http_hub(write_config(tmp_path)) as hub:
        open_page(page, hub)
        hub.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#link")).to_have_text("stale", timeout=10_000)
            expect(page.locator("#stale")).to_contain_text("how things stood at")
        finally:
            hub.send_signal(signal.SIGCONT)
        expect(page.locator("#link")).to_have_text("live")


def test_a_form_is_made_from_the_schema(page, shop):
    typed = {"item": MARKUP, "id": str(2**63 - 1), "Price in kroner": "2.50", "city": "Oslo", "extra": "{"}
    for name, value in typed.items():
        field(page, name).first.fill(value)
    field(page, "gift").select_option("no")
    field(page, "size").select_option("2")
    press(page, "Add to tags")
    field(page, "tags item").fill("red")
    press(page, "Call")
    expect(page.locator("#trial .fault")).to_contain_text("extra must be JSON")
    field(page, "extra").fill("[null]")
    field(page, "item").press("Enter")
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
    assert page.locator("main img").count() == page.locator("b", has_text="bold").count() == 0


def test_what_was_typed_is_sent_or_there_is_a_message(page, shop):
    fault = page.locator("#trial .fault")
    press(page, "Call")
    expect(fault).to_have_text("item is required. Fill it in.")
    expect(field(page, "item")).to_be_focused()
    field(page, "item").fill("old")
    for name, text in (("id", "10-20"), ("id", "1.5"), ("Price in kroner", "2,5")):
        field(page, name).fill(text)
        field(page, name).press("Enter")
        expect(fault).to_contain_text(f"“{text}” is not")
        field(page, name).clear()
    as_json = field(page, "Edit as JSON")
    as_json.check()
    field(page, "Arguments as JSON").fill('{"tags": ["a", "b"], "item": "by hand", "to": {"city": "Bodø"}}')
    as_json.uncheck()
    expect(field(page, "item")).to_have_value("by hand")
    press(page, "Call")
    until(shop)
    as_json.check()
    field(page, "Arguments as JSON").fill('{"item": "", "unlisted": 1}')
    as_json.click()
    expect(fault).to_contain_text("stays as JSON")
    expect(as_json).to_be_checked()
    press(page, "Call")
    until(lambda: len(shop()) == 2)
    assert shop() == [{"item": "by hand", "tags": ["a", "b"], "to": {"city": "Bodø"}}, {"item": "", "unlisted": 1}]


def test_pictures_sound_and_documents_show_as_such(page, shop):
    content = [
        {"type": "image", "mimeType": "image/png", "data": PIXEL},
        {"type": "audio", "mimeType": "audio/wav", "data": SILENCE},
        {"type": "resource", "resource": {"uri": "notes://one", "text": "First line\nSecond line"}},
    ]
    go(page, "tools/shop_reply")
    field(page, "result").fill(json.dumps({"content": content}))
    press(page, "Call")
    expect(page.locator("#result img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#result audio")).to_have_js_property("duration", 0.001)
    assert page.locator("#result figure pre").inner_text() == "First line\nSecond line"
    assert accessibility_faults(page) == []


def test_among_forty_servers_the_failing_one_comes_first_and_one_box_finds_any_of_600_tools(page, tmp_path):
    def tools(number):
        return {f"tool{one}": {"description": f"Handles case{number}x{one}."} for one in range(15)}

    servers = {f"s{n}": server(f"s{n}", only=True, tools=tools(n), journal=tmp_path / "journal") for n in range(40)}
    servers["zed"] = server("zed", refuse_if=tmp_path)
    with http_hub(write_config(tmp_path, mcpServers=servers)) as hub:
        open_page(page, hub, unlocked=True)
        expect(page.locator("#problems h3")).to_have_text("zed")
        expect(page.locator("#problems h3")).to_be_in_viewport()
        expect(page.locator("#problems .why")).to_contain_text("refuses to start")
        go(page, "tools")
        expect(page.locator("#tools [role=status]")).to_have_text("601 tools")
        field(page, "Find by name or description").fill("CASE37x11")
        page.keyboard.press("Enter")
        expect(page.locator("#trial h2")).to_have_text("s37_tool11")
        client(hub).call("s20_tool0", then="die")
        go(page, "servers?q=s20")
        point_away(page)
        until(lambda: not client(hub).call("s20_tool0").get("isError"))
        expect(page.locator("#servers li")).to_contain_text("1 restart")
        starts = len(journal(tmp_path / "journal", "s20", "start"))
        press(page, "Restart s20")
        press(page, "Restart", "#confirm")
        until(lambda: len(journal(tmp_path / "journal", "s20", "start")) > starts)


def test_an_admin_sees_for_whom_a_server_is_down(page, tmp_path):
    broken = tmp_path / "broken-for-bob"
    broken.touch()
    own = server("own", refuse_if="${caller.attributes.flag}")
    flags = {"ada": tmp_path / "absent", "bob": broken, "root": tmp_path / "absent"}
    tokens = {name: {**TEAM["auth"]["tokens"][name], "attributes": {"flag": flag}} for name, flag in flags.items()}
    profiles = {"reader": {}, "boss": {"admin": True}}
    with http_hub(write_config(tmp_path, mcpServers={"own": own}, profiles=profiles, auth={"tokens": tokens})) as hub:
        assert client(hub, "root").text("own_echo", text="up") == "up"
        assert client(hub, "bob").call("own_echo")["isError"]
        open_page(page, hub, as_="root")
        point_away(page)
        expect(page.locator("#problems .why")).to_contain_text("Down for bob")
        expect(page.locator("#servers .state")).to_have_text("partly down")
        expect(page.locator(".figures dd").first).to_have_text("0of 1")
        assert "bob" not in api(hub, "state", as_="ada").text


def test_a_token_then_the_secret_then_approval(page, team, tmp_path):
    page.goto(base(team))
    field(page, "Token").fill("wrong")
    press(page, "Sign in")
    expect(page.locator("#sign-in .fault")).not_to_be_empty()
    assert accessibility_faults(page) == []
    field(page, "Token").fill(TOKENS["ada"])
    press(page, "Sign in")
    expect(page.locator("#who")).to_have_text("ada · reader")
    expect(page.locator("#servers h3")).to_have_text(["a"])
    press(page, "Unlock", "header")
    enter_secret(page, "not the secret")
    expect(page.locator("#unlock .fault")).to_contain_text("not the secret")
    assert accessibility_faults(page) == []
    enter_secret(page, secret_of(team))
    expect(page.locator("#lock")).to_have_text("Lock")
    for label, said in (("Deny", "Not on a Sunday"), ("Approve", "changed by a")):
        point_away(page)
        calling = team.pool.submit(client(team, "ada").text, "a_change", text="pay \u202e001")
        expect(page.locator("#waiting pre")).to_contain_text("pay \\u202e001")
        expect(page.locator("#waiting")).to_contain_text("Goes to a.change")
        expect(page.locator("#calls .state").first).to_have_text("pending")
        field(page, "Reason for denying").fill("Not on a Sunday")
        press(page, label)
        assert said in calling.result()
        point_away(page)
        expect(page.locator("#waiting")).to_be_hidden()
    page.reload()
    go(page, "tools/a_change")
    press(page, "Call")
    expect(page.locator("#unlock")).to_be_visible()
    assert len(journal(tmp_path / "journal", "change")) == 1


def test_trying_a_dangerous_tool_leads_to_its_approval(page, team, tmp_path):
    open_page(page, team, "tools/a_count", as_="root")
    press(page, "Call")
    enter_secret(page, secret_of(team))
    expect(page.locator("#trial .approval")).to_be_in_viewport()
    assert journal(tmp_path / "journal", "count") == []
    press(page, "Approve", "#trial")
    expect(page.locator("#result pre")).to_have_text("1")


def test_updates_leave_alone_what_is_pointed_at_or_has_the_focus(page, team, tmp_path):
    def ask(text):
        calling = team.pool.submit(client(team, "ada").text, "a_change", text=text)
        expect(page.locator(".approval", has_text=text)).to_be_attached()
        return calling

    def answer_elsewhere(text):
        [one] = [one for one in api(team, "state", as_="root").json["approvals"] if one["arguments"]["text"] == text]
        api(team, "approval", {"id": one["id"], "verdict": "deny"}, as_="root", secret=secret_of(team))

    client(team, "ada").call("a_echo")
    open_page(page, team, as_="root", unlocked=True)
    row = page.locator("#calls a", has_text="a_echo")
    row.hover()
    place = row.bounding_box()
    ask("first")
    after_an_update(page)
    assert row.bounding_box() == pytest.approx(place, abs=1), "a card came above it, and a call into its list"
    expect(page.locator("#calls .held")).to_be_visible()
    point_away(page)
    second = ask("second")
    approve = page.locator(".approval", has_text="second").get_by_role("button", name="Approve")
    approve.hover()
    place = approve.bounding_box()
    answer_elsewhere("first")
    ask("third")
    typing = page.locator(".approval", has_text="third").get_by_role("textbox")
    typing.evaluate("box => box.focus({preventScroll: true})")
    page.keyboard.type("half a reas")
    ask("fourth")
    after_an_update(page)
    assert approve.bounding_box() == pytest.approx(place, abs=1)
    expect(typing).to_be_focused()
    expect(typing).to_have_value("half a reas")
    page.mouse.down()
    page.mouse.up()
    assert second.result() == "changed by a"
    after_an_update(page)
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#toast")).to_contain_text("no longer waiting")
    assert len(journal(tmp_path / "journal", "change")) == 1, "a second click must not reach the next card"


def test_a_tap_does_not_answer_a_card_that_has_just_slid_under_the_finger(browser, team, tmp_path):
    with browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.clock.install()
        open_page(page, team, as_="ada", unlocked=True)
        page.clock.pause_at(time.time() + 5)
        calling = team.pool.submit(client(team, "ada").text, "a_change")
        approve = page.get_by_role("button", name="Approve")
        approve.tap()
        expect(page.locator("#toast")).to_contain_text("only just moved")
        assert journal(tmp_path / "journal", "change") == []
        page.clock.run_for(1000)
        approve.tap()
        assert calling.result() == "changed by a"


def test_calls_are_filtered_and_paged_and_one_that_is_going_stays(page, team):
    team.pool.submit(client(team, "root").call, "a_echo", then="hang")
    until(lambda: api(team, "state", as_="root").json["calls"])
    host = client(team, "ada")
    host.call("a_echo", then="fail")
    for _ in range(60):
        host.call("a_echo")
    open_page(page, team, "calls", as_="root")
    point_away(page)
    outcomes = page.locator("#calls tbody .state")
    expect(outcomes).to_have_text([*["ok"] * 50, "running"])
    page.get_by_role("link", name="Older").click()
    expect(outcomes).to_have_text([*["ok"] * 10, "error"])
    field(page, "Outcome").select_option("failed")
    expect(page.locator("#calls .why")).to_have_text(["a failed"])
    field(page, "Outcome").select_option("")
    page.get_by_role("searchbox").fill("root")
    expect(outcomes).to_have_text(["running"])


def test_a_demoted_admin_loses_sight_of_others_calls_even_while_pointing_at_them(page, team, tmp_path):
    client(team, "ada").call("a_echo")
    client(team, "root").call("a_echo")
    open_page(page, team, "calls", as_="root")
    callers = page.locator("#calls td:nth-child(3)")
    expect(callers).to_have_text(["root", "ada"])
    callers.last.hover()
    config = json.loads((tmp_path / "hub.json").read_text())
    config["auth"]["tokens"]["root"]["profile"] = "reader"
    write_config(tmp_path, **config)
    expect(callers).to_have_text(["root"])
    expect(page.get_by_role("link", name="Usage")).to_be_hidden()


def test_a_caller_signs_in_to_a_server_from_the_page(page, tmp_path):
    with issuing() as issuer:
        servers = {"api": {"url": f"{issuer.url}/mcp", "oauth": "per_caller"}}
        auth = {"tokens": {"ada": {"token": TOKENS["ada"]}}}
        with http_hub(write_config(tmp_path, mcpServers=servers, auth=auth)) as hub:
            page.context.set_extra_http_headers({"x-user": "ada-at-api"})
            open_page(page, hub, as_="ada")
            press(page, "Sign in to api")
            with page.context.expect_page() as opened:
                page.get_by_role("link", name="Go to the sign-in").click()
            tab = opened.value
            expect(tab.locator("header")).to_have_css("background-color", "rgb(255, 255, 255)")
            assert accessibility_faults(tab) == []
            tab.get_by_label("Your token").fill(TOKENS["ada"])
            press(tab, "Go on")
            expect(tab.locator("main")).to_contain_text("You are signed in")
            point_away(page)
            expect(page.locator("#servers .state")).to_have_text("ready")
            assert client(hub, "ada").text("api_whoami") == "ada-at-api"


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
        page.set_viewport_size(PHONE)
        page.goto(f"http://127.0.0.1:{port}/team/hub")
        page.get_by_role("link", name="Tools").click()
        page.get_by_role("link", name=re.compile("hub_status")).click()
        press(page, "Call")
        expect(page.locator("#result")).to_contain_text("The hub has no servers.")
        page.get_by_role("link", name="Calls").click()
        expect(page.locator("#calls tbody tr")).to_have_count(1)
        expect(page.locator("header")).to_have_css("background-color", "rgb(255, 255, 255)")
        page.emulate_media(color_scheme="dark")
        expect(page.locator("header")).to_have_css("background-color", "rgb(23, 26, 35)")


def test_an_approval_shows_its_last_argument_without_scrolling(page, team):
    open_page(page, team, as_="ada")
    unlock(page, secret_of(team))
    padding = {f"padding{number}": number for number in range(40)}
    team.pool.submit(client(team, "ada").call, "a_change", **padding, last="drop")
    expect(page.locator("#waiting pre")).to_contain_text("drop")
    assert page.locator("#waiting pre").evaluate("box => box.scrollHeight - box.clientHeight") == 0


def test_an_argument_may_have_the_name_of_something_in_javascript(page, shop):
    field(page, "item").fill("car")
    field(page, "constructor").fill("Lotus")
    page.get_by_label("Edit as JSON").check()
    press(page, "Call")
    assert until(shop) == [{"item": "car", "constructor": "Lotus"}]


def test_choices_can_be_told_apart_and_a_refused_form_shows_no_earlier_answer(page, shop):
    expect(field(page, "lane").locator("option")).to_have_text(["", '""', "1", '"1"'])
    field(page, "item").fill("car")
    press(page, "Call")
    expect(page.locator("#result .state")).to_have_text("ok")
    field(page, "Price in kroner").fill("1e999")
    press(page, "Call")
    expect(page.locator("#trial form .fault")).to_contain_text("must be a number")
    expect(page.locator("#result")).to_be_empty()
