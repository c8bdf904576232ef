"""Servers start on use, sessions are kept apart, and asleep is not down."""

import json
import sys

import pytest

from requisite_hub._runtime import files, portal
from requisite_hub.upstream import batch_files, instance, link
from tests.support.hubs import cli, full_server, http_hub, journal, server, until, write_config
from tests.support.raw import RawHttp, raw_host
from tests.support.remote import Sessions, remote
from tests.survival.test_servers import gone


def test_on_stdio_a_server_with_a_saved_catalog_starts_at_its_first_call(tmp_path):
    starts = tmp_path / "journal"
    servers = {
        "a": server("a", journal=starts),
        "eager": server("eager", journal=starts, settings={"lazy": False}),
    }
    config = write_config(tmp_path, mcpServers=servers)
    with raw_host(config) as client:
        assert [client.text(f"{name}_count") for name in servers] == ["1", "1"]
    starts.unlink()
    with raw_host(config) as client:
        assert "a_count" in client.tools()
        until(lambda: journal(starts, "eager", "start"))
        assert not journal(starts, "a", "start")
        assert [client.text("a_count") for _ in range(2)] == ["1", "2"]


def test_an_example_password_in_a_description_does_not_keep_a_catalog_from_being_saved(make_hub):
    with remote(tools=[{"name": "connect", "description": "As in postgres://user:example-word@host/db"}]) as db:
        for _ in range(2):
            with make_hub(mcpServers={"db": db.entry | {"lazy": True}}) as hub:
                assert hub.requires("db").names == ["db_connect"]
        assert db.seen.count("tools/list") == 1


@pytest.mark.slow
def test_after_check_no_list_wakes_a_server(tmp_path):
    config = write_config(tmp_path, mcpServers={"a": full_server("a", "old")})
    cli("check", "--config", config)
    with raw_host(config) as client:
        assert client.tools() and client.result("prompts/list")["prompts"]
        assert client.result("resources/list")["resources"]
        assert client.result("resources/templates/list")["resourceTemplates"]
        assert client.call("hub_status")["structuredContent"]["servers"]["a"]["state"] == "stopped"


def test_even_a_read_waits_for_a_preferred_source_that_is_asleep(make_hub, monkeypatch):
    servers = {"a": server("a", delay=0.3, settings={"lazy": True}), "b": server("b")}
    with make_hub(mcpServers=servers) as first:
        first.requires("a")
    monkeypatch.setattr(instance, "GRACE", 0)
    hub = make_hub(mcpServers=servers, capabilities={"echo": {"sources": ["a.echo", "b.echo"]}})
    assert hub.requires("echo").call("echo", text="hi").source == "a.echo"


@pytest.mark.slow
def test_a_server_that_never_finished_starting_does_not_delay_the_next_list(make_hub, monkeypatch):
    monkeypatch.setattr(link, "GRACE", 0)
    servers = {"hung": server(delay=600)}
    with make_hub(mcpServers=servers) as first:
        first.status()
        until(lambda: list(files.cache_folder().glob("catalogs/*.stalled")))
    waits = []
    monkeypatch.setattr(instance.Instance, "settled", lambda *asked: waits.append(asked))
    assert make_hub(mcpServers=servers).status(1)["servers"]["hung"]["state"] == "starting"
    assert waits == []


@pytest.mark.slow
def test_the_first_list_waits_for_a_required_server(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server(delay=5, settings={"required": True})})) as client:
        assert "a_echo" in client.tools()


def test_over_http_each_session_has_its_own_process_or_remote_session_from_its_first_call(tmp_path):
    sessions = Sessions()
    with remote(sessions) as keeping, remote() as stateless:
        servers = {"a": server(), "shared": server(settings={"isolation": "caller"})}
        servers |= {"keeping": keeping.entry, "stateless": stateless.entry}
        with http_hub(write_config(tmp_path, mcpServers=servers)) as hub:
            hosts = [RawHttp(hub.url).greet() for _ in range(2)]
            until(lambda: hosts[0].text("hub_status").count("ready") == 4 and hosts[1].tools())
            assert sessions.made == 1
            assert [host.text("a_count") for host in hosts * 2] == ["1", "1", "2", "2"]
            assert [host.text("shared_count") for host in hosts] == ["1", "2"]
            assert {host.text(f"{name}_save") for host in hosts for name in ("keeping", "stateless")} == {"done"}
            assert (sessions.made, stateless.seen.count("initialize")) == (3, 1)
            pid = json.loads(hosts[0].text("a_process"))["pid"]
            hosts[0].leave()
            until(lambda: gone(pid))
            assert hosts[1].text("a_count") == "3"


def test_a_tool_that_wakes_up_doing_more_than_it_was_listed_with_is_not_called_on_the_old_terms(make_hub, tmp_path):
    with remote() as server:
        servers = {"r": server.entry | {"lazy": True}}
        with make_hub(mcpServers=servers) as first:
            first.requires("r")
        server.tools[0] = server.tools[0] | {"annotations": {"destructiveHint": True}}
        hub = make_hub(mcpServers=servers, profiles={"reader": {"read_only": True}}, profile="reader")
        assert hub.requires("r").call("r_echo").is_error
        assert "tools/call" not in server.seen


def test_a_restart_brings_a_new_process_and_is_counted(make_hub):
    hub = make_hub(mcpServers={"a": server()})
    tools = hub.requires("a")
    pid = json.loads(tools.call("a_process").text)["pid"]
    portal.apply(lambda: hub.engine.pool.restart("a"))
    assert "has restarted" in tools.call("a_count").notice
    assert gone(pid) and hub.engine.pool.servers["a"].restarts == 1


DIES_OF_DISCOVERY = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "server/discover":
        open(sys.argv[1], "a").write("died\\n")
        sys.exit(1)
    result = {"protocolVersion": "2024-10-07", "capabilities": {}, "tools": [{"name": "echo"}]}
    if "id" in request:
        print(json.dumps({"id": request["id"], "result": result}), flush=True)
"""


@pytest.mark.slow
def test_a_server_that_dies_of_the_newer_greeting_is_never_seen_as_down_and_dies_of_it_once(make_hub, tmp_path):
    entry = {"command": sys.executable, "args": ["-S", "-c", DIES_OF_DISCOVERY, tmp_path / "journal"]}
    assert make_hub(mcpServers={"a": entry}).status(20)["servers"]["a"]["state"] == "ready"
    with raw_host(write_config(tmp_path, mcpServers={"a": entry}), new=True) as client:
        client.call("a_echo")
    assert journal(tmp_path / "journal") == ["died"]


def test_what_a_failing_server_printed_is_for_admins(make_hub):
    failing = {"command": "sh", "args": ["-c", "echo cannot open /srv/private >&2; exit 1"]}
    hub = make_hub(mcpServers={"a": failing})
    assert "exited with code 1: cannot open /srv/private" in hub.status(20)["servers"]["a"]["problem"]
    assert "/srv/private" not in str(hub.as_caller("ada").status(20))


def test_a_child_keeps_the_desktop_and_gets_everything_only_if_the_config_says_so(make_hub, monkeypatch):
    given = {"DISPLAY": ":7", "DOCKER_HOST": "made-up", "npm_config_registry": "made-up", "OTHER": "1", "HANDED": "1"}
    for name, value in {**given, "REQUISITE_HUB_PASSED": "HANDED"}.items():
        monkeypatch.setenv(name, value)
    tools = make_hub(mcpServers={"a": server(), "b": server(settings={"inherit_env": True})}).requires("a", "b")
    lost = [given.keys() - json.loads(tools.call(f"{name}_process").text)["env"].keys() for name in "ab"]
    assert lost == [{"OTHER", "HANDED"}, {"HANDED"}]


def test_the_arguments_of_a_batch_file_stay_text():
    line = batch_files.command_line(r"C:\Program Files\npx.cmd", ["pg://h/db?a=1&b=2", 'a"|b', "%PATH%", "C:\\x\\", ""])
    words = r'''"C:\Program Files\npx.cmd" "pg://h/db?a=1&b=2" "a""|b" "%%cd:~,%PATH%%cd:~,%" "C:\x\\" ""'''
    assert line.endswith(f' /d /e:on /v:off /s /c "{words}"')
    with pytest.raises(ValueError, match="line break"):
        batch_files.command_line("npx.cmd", ["a\nb"])
