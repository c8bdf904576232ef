"""Where a write may go, where a session stays, and what the model is told."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.hubs import journal, server, until, write_config
from tests.support.raw import raw_host

STANDBY = "went to the standby b.change"


@pytest.fixture
def twins(tmp_path):
    """Servers a and b. Each is down while a file of its name exists."""

    def make(**a):
        return {
            "a": server("a", journal=tmp_path / "journal", refuse_if=tmp_path / "a", **a),
            "b": server("b", journal=tmp_path / "journal", refuse_if=tmp_path / "b"),
        }

    return make


def calls(tmp_path):
    return [line.split()[0] for line in journal(tmp_path / "journal", "call")]


def state(hub, name):
    return hub.status()["servers"][name]["state"]


def take_down(hub, tmp_path, name):
    (tmp_path / name).touch()
    os.kill(int(journal(tmp_path / "journal", name, "start")[-1].split()[1]), signal.SIGKILL)
    until(lambda: state(hub, name) == "down")


def bring_back(hub, tmp_path, name):
    (tmp_path / name).unlink()
    until(lambda: state(hub, name) == "ready")


def test_a_write_waits_for_a_preferred_source_that_is_starting(make_hub, twins, tmp_path, monkeypatch):
    monkeypatch.setattr("requisite_hub.namespace.namespace.GRACE", 0.01)
    hub = make_hub(mcpServers=twins(delay=0.7), capabilities={"it": {"sources": ["a.*", "b.*"]}})
    result = hub.requires().call("it_change")
    assert (result.text, result.notice, calls(tmp_path)) == ("changed by a", None, ["a"])


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["change", "echo"])
def test_a_source_that_is_asleep_is_not_down(make_hub, twins, monkeypatch, tool):
    config = {
        "mcpServers": twins(delay=0.3, settings={"lazy": True}),
        "capabilities": {"it": {"sources": ["a.*", "b.*"]}},
    }
    with make_hub(**config) as first:
        first.status(10)
    monkeypatch.setattr("requisite_hub.upstream.instance.GRACE", 0.01)
    assert make_hub(**config).requires("it").call(f"it_{tool}").source == f"a.{tool}"


@pytest.mark.parametrize("sources", [["a.*", "b.*"], ["a.change", "b.change"]])
@pytest.mark.parametrize("rule", ["server", "profile"])
def test_a_deny_never_sends_a_write_to_the_standby(make_hub, twins, tmp_path, sources, rule):
    hub = make_hub(
        mcpServers=twins(settings={"deny": ["change"] * (rule == "server")}),
        capabilities={"it": {"sources": sources}},
        profiles={"p": {"deny": ["a.change"] * (rule == "profile")}},
        profile="p",
    )
    hub.status(10)
    result = hub.requires().call("it_change" if "a.*" in sources else "it")
    assert (result.error_kind, calls(tmp_path)) == ("denied", [])


def test_a_write_that_the_preferred_source_cannot_take_goes_nowhere(make_hub, twins, tmp_path):
    sources = [
        {"tool": "a.change", "args": {"text": "{first} {last}"}},
        {"tool": "b.change", "args": {"text": "{first}"}},
    ]
    capability = {"input": {"first": "string", "last": "string?"}, "sources": sources}
    result = make_hub(mcpServers=twins(), capabilities={"it": capability}).requires("it").call("it", first="x")
    assert result.error_kind == "invalid_arguments" and "cannot take first without last" in result.text
    assert calls(tmp_path) == []


@pytest.mark.parametrize(
    ("capabilities", "write", "read"),
    [
        ({"it": {"sources": ["a.*", "b.*"]}}, "it_change", "it_echo"),
        (
            {name: {"sources": [f"a.{name}", f"b.{name}"], "sticky": "both"} for name in ("change", "echo")},
            "change",
            "echo",
        ),
    ],
)
def test_a_session_stays_where_it_wrote_and_is_told_when_it_must_move(
    make_hub, twins, tmp_path, capabilities, write, read
):
    (tmp_path / "a").touch()
    hub = make_hub(mcpServers=twins(), capabilities=capabilities)
    tools = hub.requires()
    written = tools.call(write)
    assert written.text == "changed by b" and STANDBY in written.notice
    bring_back(hub, tmp_path, "a")
    stayed = tools.call(read)
    assert (stayed.source, stayed.notice) == ("b.echo", None)
    assert hub.as_caller("someone else").requires().call(read).source == "a.echo"
    take_down(hub, tmp_path, "b")
    moved = tools.call(read, text="hi")
    assert (moved.source, moved.text) == ("a.echo", "hi") and "earlier calls went to b" in moved.notice
    assert tools.call(read).notice is None


def test_a_family_that_is_not_sticky_goes_back_at_once(make_hub, twins, tmp_path):
    (tmp_path / "a").touch()
    hub = make_hub(mcpServers=twins(), capabilities={"it": {"sources": ["a.*", "b.*"], "sticky": False}})
    assert hub.requires().call("it_change").source == "b.change"
    bring_back(hub, tmp_path, "a")
    assert hub.requires().call("it_echo").source == "a.echo"


@pytest.mark.slow
@pytest.mark.parametrize("closed", [False, True])
def test_a_host_is_told_in_the_content_without_breaking_the_output_schema(tmp_path, closed):
    fields = {"server": {}, "tool": {}, "arguments": {}}
    tools = {"put": {"outputSchema": {"type": "object", "properties": fields, "additionalProperties": not closed}}}
    servers = {"a": {"command": "no-such-command"}, "b": server("b", tools=tools)}
    capability = {"sources": ["a.put", "b.put"], "output": tools["put"]["outputSchema"]}
    with raw_host(write_config(tmp_path, mcpServers=servers, capabilities={"it": capability})) as host:
        result = host.call("it")
    answer, notice = (block["text"] for block in result["content"])
    assert json.loads(answer)["server"] == "b" and "standby b.put" in notice
    assert result["structuredContent"].get("hub_notice") == (None if closed else notice)


def test_a_rule_about_a_name_holds_for_its_sources_under_any_other(make_hub, twins, tmp_path):
    capabilities = {"drop": {"sources": [{"tool": "a.change", "keep": True}]}, "remove": {"sources": ["a.change"]}}
    config = {"mcpServers": twins(), "capabilities": capabilities}
    denied = make_hub(**config, profiles={"p": {"deny": ["drop"]}}, profile="p")
    denied.status(10)
    assert {"drop", "remove", "a_change"}.isdisjoint(denied.requires().names)
    allowed = make_hub(**config, profiles={"p": {"allow": ["drop"]}}, profile="p")
    allowed.status(10)
    assert [name for name in allowed.requires().names if name != "hub_status"] == ["drop"]


def test_a_tool_that_the_sessions_server_lacks_says_that_the_state_is_elsewhere(make_hub, twins, tmp_path):
    def only(name):
        return {f"only_{name}": {}}

    servers = twins(tools=only("a")) | {"b": server("b", tools=only("b")), "c": server("c", only=True, tools=only("c"))}
    (tmp_path / "a").touch()
    hub = make_hub(mcpServers=servers, capabilities={"it": {"sources": ["a.*", "b.*", "c.*"]}})
    assert hub.requires().call("it_change").source == "b.change"
    bring_back(hub, tmp_path, "a")
    tools = hub.requires()
    assert "earlier calls went to b" in tools.call("it_only_a").notice
    assert tools.call("it_echo").source == "b.echo"
    other = hub.as_caller("someone else").requires()
    assert other.call("it_only_b").notice is None and other.call("it_change").source == "a.change"
    assert "earlier calls went to a" in other.call("it_only_b").notice
    assert other.call("it_only_c").notice is None and other.call("it_echo").source == "a.echo"


@pytest.mark.slow
def test_a_standbys_write_is_told_through_a_workflow_and_on_the_command_line(tmp_path):
    config = write_config(
        tmp_path,
        mcpServers={"a": {"command": "no-such-command"}, "b": server("b")},
        capabilities={"it": {"sources": ["a.change", "b.change"]}},
        workflows={"flow": {"steps": [{"call": "it"}]}},
    )
    with raw_host(config) as host:
        answer, notice = (block["text"] for block in host.call("flow", prompt="go")["content"])
    assert answer == "changed by b" and STANDBY in notice
    command = [sys.executable, "-m", "requisite_hub", "call", "it", "--config", str(config)]
    called = subprocess.run(command, capture_output=True, text=True, check=True)
    assert called.stdout == "changed by b\n" and STANDBY in called.stderr


def test_a_write_whose_result_has_no_match_keeps_the_session_where_it_went(make_hub, twins, tmp_path):
    (tmp_path / "a").touch()
    capabilities = {
        "write": {"sources": ["a.change", {"tool": "b.change", "result": "id"}], "sticky": "state"},
        "read": {"sources": ["a.echo", "b.echo"], "sticky": "state"},
    }
    hub = make_hub(mcpServers=twins(), capabilities=capabilities)
    assert hub.requires().call("write").error_kind == "no_match"
    bring_back(hub, tmp_path, "a")
    assert hub.requires().call("read").source == "b.echo"
