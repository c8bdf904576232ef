"""`requisite-hub dashboard`, on hubs that hosts have started."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from playwright.sync_api import expect

from requisite_hub._runtime import portal
from requisite_hub.hub import status_file
from requisite_hub.serving.dashboard import private
from tests.support.browser import accessibility_faults, dashboard_command, go, open_page, point_away, press
from tests.support.hubs import cli, journal, server, until, write_config
from tests.support.raw import raw_host
from tests.support.watching import api, fetch, secret_of


def ports_of(host):
    return [one.laddr.port for one in psutil.Process(host.process.pid).net_connections() if one.status == "LISTEN"]


@pytest.mark.slow
def test_a_hub_opens_a_port_only_when_asked_and_for_the_command_alone(tmp_path):
    config = write_config(tmp_path, mcpServers={"a": server("a")})
    with raw_host(config) as host, dashboard_command(config) as page:
        host.call("a_echo", then="fail")
        assert ports_of(host) == []
        assert not any("httptools" in part.path for part in psutil.Process(host.process.pid).memory_maps())
        [hub] = until(lambda: [hub for hub in api(page, "hubs").json["hubs"] if not hub["error"]])
        assert (hub["host"], hub["pid"]) == ("raw", host.process.pid)
        [call] = api(page, f"state?hub={hub['id']}").json["calls"]
        assert (call["tool"], call["reason"]) == ("a_echo", "a failed"), "it was made before the page was opened"
        [port] = ports_of(host)
        assert fetch(f"http://127.0.0.1:{port}/api/state", headers={"X-Requisite-Hub": "test"}).status == 401
        assert api(page, "hubs", headers={"X-Forwarded-For": "192.0.2.1"}).status == 401
        assert api(page, "hubs", headers={"Host": "elsewhere.test"}).status == 421
        assert api(page, "hubs", headers={"Sec-Fetch-Site": "same-site"}).status == 403
        change = f"call?hub={hub['id']}", {"name": "a_change", "arguments": {}}
        assert [api(page, *change, secret=given).status for given in (None, "no", secret_of(page))] == [403, 403, 200]
        assert host.text("a_echo", text="still serving") == "still serving"


def test_a_port_that_is_not_used_is_closed(make_hub, monkeypatch):
    monkeypatch.setattr(private, "IDLE", 0.4)
    with make_hub() as hub:
        port = portal.run(hub.engine.dashboard.open_for_owner("a-token-0123456789"))
        own = psutil.Process()
        until(lambda: port not in [one.laddr.port for one in own.net_connections()])


def test_a_hub_that_was_taken_for_dead_is_found_again(make_hub, home, monkeypatch):
    monkeypatch.setattr(status_file, "_HEARTBEAT", 0.2)
    hub = make_hub()
    hub.asgi()
    with hub:
        [path] = until(lambda: list(home.glob("state/hubs/*.json")))
        path.unlink()  # As a command does with a report that has grown old while the machine slept.
        until(status_file.serving_hubs)


@pytest.mark.slow
def test_a_config_can_refuse_it(tmp_path):
    config = write_config(tmp_path, dashboard=False)
    assert "dashboard: false" in cli("dashboard", "--config", config, "--no-open").stderr
    with raw_host(config) as host, dashboard_command(config, every_hub=True) as page:
        [hub] = until(lambda: api(page, "hubs").json["hubs"])
        assert "dashboard: false" in hub["error"]
        assert ports_of(host) == []
        page.send_signal(signal.SIGINT)
        assert page.wait(20) == 0


@pytest.mark.slow
def test_the_page_follows_hubs_as_they_come_and_go_and_has_the_approvals_of_all(page, tmp_path):
    servers = {"a": server("a", journal=tmp_path / "journal")}
    config = write_config(tmp_path, mcpServers=servers, profiles={"careful": {"approve": ["a_change"]}})
    with ThreadPoolExecutor() as pool, dashboard_command(config) as command, contextlib.ExitStack() as hosts:
        page.goto(command.url)
        expect(page.locator("#view")).to_contain_text("No hub is running")
        first = hosts.enter_context(raw_host(config))
        first.call("a_shout", text="a line of the log", times=1)
        open_page(page, command, unlocked=True)
        point_away(page)
        expect(page.locator("#calls td:nth-child(2)")).to_have_text("a_shout", use_inner_text=True)
        second = hosts.enter_context(raw_host(config, "stdio", "--profile", "careful"))
        expect(page.locator("#hubs option")).to_have_count(2)
        calling = pool.submit(second.text, "a_change", text="from the other hub")
        expect(page.locator(".approval")).to_contain_text(f"process {second.process.pid}")
        assert accessibility_faults(page) == []
        assert journal(tmp_path / "journal", "change") == []
        press(page, "Approve")
        assert calling.result() == "changed by a"
        go(page, "servers")
        press(page, "Log of a")
        expect(page.locator("#log pre")).to_contain_text("a line of the log")
        press(page, "Close")
        press(page, "Restart a")
        expect(page.locator("#confirm")).to_be_visible()
        first.process.terminate()
        expect(page.locator("#who")).to_have_text("local · careful")
        expect(page.locator("#toast")).to_contain_text(f"process {second.process.pid}")
        expect(page.locator("#confirm"), "it would restart another hub's server").to_be_hidden()
        go(page, "usage")
        expect(page.locator("#unused pre")).to_contain_text("deny: [echo,")
        expect(page.locator("#unused pre")).not_to_contain_text("shout")
