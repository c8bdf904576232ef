import json
import os
import stat
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from requisite_hub import Agent, CapabilityError, ConfigError, Permission, tool
from requisite_hub.testing import ScriptedModel
from tests.support.hubs import http_hub, server, until, write_config
from tests.support.watching import TEAM, client, records


def test_a_line_says_who_what_which_source_outcome_and_when(make_hub, tmp_path):
    before = datetime.now(UTC)
    with make_hub(mcpServers={"a": server("a")}, audit={"path": "audit.jsonl"}) as hub:
        hub.as_caller("ada").requires().call("a_echo", text="private words")
        hub.requires().call("a_reply", result={"content": [], "isError": True})
        with pytest.raises(CapabilityError):
            hub.requires().call("nothing")
        hub.requires().call("a_change", then="die")
    path = tmp_path / "audit.jsonl"
    lines = records(path, "call")
    assert [(r["caller"], r["tool"], r["source"], r["outcome"]) for r in lines] == [
        ("ada", "a_echo", "a.echo", "ok"),
        ("local", "a_reply", "a.reply", "error"),
        ("local", "nothing", None, "refused"),
        ("local", "a_change", "a.change", "outcome_unknown"),
    ]
    assert before <= datetime.fromisoformat(lines[0]["time"]) <= datetime.now(UTC)
    assert "private words" not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_it_is_on_when_authentication_is(tmp_path, home, make_hub):
    with make_hub(mcpServers={"a": server("a")}) as hub:
        hub.requires().call("a_echo", text="x")
    assert not list(home.rglob("audit.jsonl"))
    with http_hub(write_config(tmp_path, mcpServers={"a": server("a")}, **TEAM)) as hub:
        client(hub, "bob").call("a_echo", text="x")
    [path] = home.rglob("audit.jsonl")
    assert [line["caller"] for line in records(path, "call")] == ["bob"]
    assert str(path) in hub.log.read_text()


def test_an_applications_own_sign_in_counts_as_authentication(make_hub, home):
    with make_hub() as hub:
        hub.asgi(identify=lambda request: "ada")
        hub.requires().call("hub_status")
    assert [len(records(path)) for path in home.rglob("audit.jsonl")] == [1]


def test_a_reload_moves_it_and_loses_nothing(tmp_path):
    with http_hub(write_config(tmp_path, audit={"path": "first.jsonl"})) as hub:
        host, calls = client(hub), []
        calls.append(host.call("hub_status"))
        write_config(tmp_path, audit={"path": "second.jsonl"})
        until(lambda: calls.append(host.call("hub_status")) or records(tmp_path / "second.jsonl"))
    assert len(records(tmp_path / "first.jsonl") + records(tmp_path / "second.jsonl")) == len(calls)


def test_it_can_be_turned_off_under_authentication(make_hub, home):
    with make_hub(audit=False, **TEAM) as hub:
        hub.requires().call("hub_status")
    assert not list(home.rglob("audit.jsonl"))


def test_arguments_on_request_and_never_a_secret(make_hub, tmp_path, monkeypatch):
    secret = 'quo"ted\\secret-value'
    monkeypatch.setenv("A_KEY", secret)
    entry = server("a", settings={"env": {"KEY": "${A_KEY}"}})
    with make_hub(mcpServers={"a": entry}, audit={"path": "audit.jsonl", "arguments": True}) as hub:

        @hub.add
        def spoil(items: list) -> str:
            items.clear()
            return ""

        hub.requires().call("a_echo", text=f"line\n{secret}")
        hub.requires().call("spoil", items=[1, 2])
        with pytest.raises(CapabilityError):
            hub.requires().call("x" * 490 + secret + "y" * 5000)
    lines = records(tmp_path / "audit.jsonl", "call")
    assert [line["arguments"] for line in lines] == [{"text": "line\n***"}, {"items": [1, 2]}, {}]
    assert lines[2]["tool"] == "x" * 490 + "***" + "y" * 7


def test_a_failover_does_not_quote_the_arguments(make_hub, tmp_path):
    capability = {"weather": {"sources": ["a.reply", "b.reply"], "on_error": "next"}}
    servers = {"a": server("a"), "b": server("b")}
    with make_hub(mcpServers=servers, capabilities=capability, audit={"path": "audit.jsonl"}) as hub:
        hub.requires().call("weather", result={"content": [{"type": "text", "text": "private words"}], "isError": True})
    assert [line["source"] for line in records(tmp_path / "audit.jsonl", "failover")] == ["a.reply", "b.reply"]
    assert "private words" not in (tmp_path / "audit.jsonl").read_text()


def test_a_run_is_recorded_without_its_prompt_or_answer(make_hub, tmp_path):
    with make_hub(audit={"path": "audit.jsonl"}) as hub:
        hub.add(Agent("scout", model=ScriptedModel("private answer"))).run("private prompt")
    assert [line["event"] for line in records(tmp_path / "audit.jsonl")] == ["run_started", "run_ended"]
    assert "private" not in (tmp_path / "audit.jsonl").read_text()


def test_reads_are_recorded_too(tmp_path):
    with http_hub(write_config(tmp_path, audit={"path": "audit.jsonl"})) as hub:
        client(hub).request("resources/read", uri="test://nothing")
    [line] = records(tmp_path / "audit.jsonl")
    assert (line["event"], line["method"], line["name"]) == ("read", "resources/read", "test://nothing")


def test_lines_wait_while_the_file_cannot_be_written(make_hub, tmp_path):
    (path := tmp_path / "audit.jsonl").mkdir()
    hub = make_hub(audit={"path": "audit.jsonl"})
    until(lambda: "audit log cannot be written" in hub.requires().call("hub_status").text)
    hub.as_caller("ada").requires().call("hub_status")
    path.rmdir()
    until(lambda: not hub.status()["problems"])
    until(lambda: "ada" in [line["caller"] for line in records(path)])


def test_a_write_is_recorded_before_it_is_sent_or_else_refused(make_hub, tmp_path):
    path, seen = tmp_path / "audit.jsonl", []
    hub = make_hub(audit={"path": "audit.jsonl"})
    hub.add(tool(lambda: str(seen.append(records(path, "sending"))), name="pay"))
    hub.add(tool(lambda: "fine", name="look", permission=Permission.READ_ONLY))
    ada = hub.as_caller("ada").requires()
    ada.call("pay")
    assert [(line["caller"], line["tool"], line["source"]) for line in seen[0]] == [("ada", "pay", "pay")]
    until(lambda: records(path, "call"))
    path.unlink()
    path.mkdir()
    assert (ada.call("pay").error_kind, ada.call("look").text, len(seen)) == ("not_recorded", "fine", 1)
    path.rmdir()


def test_a_writes_line_is_forced_to_the_disk_first_and_a_reads_is_not(make_hub, tmp_path, monkeypatch):
    path, order, failure = tmp_path / "audit.jsonl", [], []

    def fsync(descriptor):
        if path.exists() and os.path.samestat(os.fstat(descriptor), path.stat()):
            order.append(records(path)[-1]["event"])
            if failure:
                raise failure[0]

    monkeypatch.setattr(os, "fsync", fsync)
    hub = make_hub(audit={"path": "audit.jsonl"})
    hub.add(tool(lambda: order.append("paid"), name="pay"))
    hub.add(tool(lambda: "fine", name="look", permission=Permission.READ_ONLY))
    hub.requires().call("look")
    until(lambda: records(path, "call"))
    hub.requires().call("pay")
    assert order == ["sending", "paid"]
    failure.append(OSError("the disk has failed"))
    assert hub.requires().call("pay").error_kind == "not_recorded" and order.count("paid") == 1


def test_why_a_call_failed_is_an_event_and_not_a_line(make_hub, tmp_path):
    hub = make_hub(mcpServers={"a": server("a")}, audit={"path": "audit.jsonl"})
    with hub, hub.events.stream("call") as events:
        hub.requires().call("a_echo", then="fail")
    assert [event.data["reason"] for event in events] == ["a failed"]
    assert "a failed" not in (tmp_path / "audit.jsonl").read_text()


def test_it_follows_a_rotation_and_mends_a_cut_line(make_hub, tmp_path):
    path = tmp_path / "audit.jsonl"
    with make_hub(audit={"path": "audit.jsonl"}) as hub:
        hub.requires().call("hub_status")
        until(lambda: records(path))
        path.rename(tmp_path / "audit.1")
        path.write_text('{"cut')
        hub.as_caller("ada").requires().call("hub_status")
    assert json.loads(path.read_text().splitlines()[1])["caller"] == "ada"


def test_a_script_that_just_ends_loses_no_line(tmp_path):
    config = write_config(tmp_path, audit={"path": "audit.jsonl"})
    script = f"""
import sys
from requisite_hub import Hub
hub = Hub.from_file({str(config)!r})
for _ in range(500): hub.requires().call("hub_status")
assert not {{"opentelemetry", "prometheus_client", "starlette"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(records(tmp_path / "audit.jsonl")) == 500


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"audit": "yes please"}, "write true, false"),
        ({"audit": {"argumnts": True}}, "Did you mean 'arguments'"),
        ({"events": ["ftp://127.0.0.1"]}, "redis://"),
        ({"dashboard": {"secret": "short"}}, "at least 16"),
    ],
)
def test_a_bad_setting_says_what_to_do(make_hub, config, words):
    with pytest.raises(ConfigError, match=words):
        make_hub(**config)
