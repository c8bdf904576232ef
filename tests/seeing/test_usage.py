"""What each tool costs, and which are never used."""

import json

import pytest
import yaml

from requisite_hub import Hub
from requisite_hub.telemetry import usage
from tests.support.hubs import cli, http_hub, server, until, write_config
from tests.support.raw import raw_host
from tests.support.watching import TEAM, api

READS = {"annotations": {"readOnlyHint": True}}


def report_of(config):
    report = json.loads(cli("usage", "--config", config, "--json").stdout)
    return report | {"tools": {tool["name"]: tool for tool in report["tools"]}}


def test_hubs_add_up_their_counts_and_keep_no_arguments_or_results(tmp_path, home):
    config = write_config(tmp_path, mcpServers={"a": server("a")})
    picture = {"content": [{"type": "image", "mimeType": "image/png", "data": "A" * 400_000}]}
    with raw_host(config) as one, raw_host(config) as other:
        one.call("a_echo", text="private words")
        one.call("a_echo", then="fail")
        one.request("tools/call", name="made_up")
        other.call("a_echo")
        other.call("a_blob", size=40_000)
        other.call("a_reply", result=picture)
        other.call("a_sleep", seconds=0.06)
    tools = report_of(config)["tools"]
    assert (tools["a_echo"]["calls"], tools["a_echo"]["failures"]) == (3, 1)
    assert 10_000 <= tools["a_blob"]["result_tokens"] < 10_020
    assert tools["a_reply"]["result_tokens"] == 1500, "a picture is not charged by the length of its base64"
    assert tools["a_sleep"]["seconds"] >= 0.06
    [kept] = (path.read_text() for path in home.rglob("usage*.jsonl"))
    assert not any(word in kept for word in ("private", "failed", "made_up", "xxx"))


@pytest.mark.slow
def test_the_deny_drops_what_was_never_used_and_nothing_that_stands_by(tmp_path):
    tools = dict.fromkeys(("used", "idle", "odd[1]", "spare", "declared", "old"), READS)
    servers = {"a": server("a", only=True, tools=tools, settings={"deny": ["old"]})}
    capabilities = {"find": {"sources": ["a.used", "a.spare"]}, "rare": {"sources": ["a.declared"]}}
    config = write_config(tmp_path, mcpServers=servers, capabilities=capabilities)
    with Hub(config) as hub:
        hub.requires().call("find")
    printed = cli("usage", "--config", config).stdout
    advice = yaml.safe_load(printed[printed.index("mcpServers:") :])
    assert advice == {"mcpServers": {"a": {"deny": ["old", "idle", "odd[[]1]"]}}}
    servers["a"] |= advice["mcpServers"]["a"]
    write_config(tmp_path, mcpServers=servers, capabilities=capabilities)
    after = report_of(config)
    assert (after["tools"].keys(), after["never_used"]) == ({"find", "rare", "hub_status"}, ["rare"])
    cli("usage", "--config", config, "--reset")
    assert "No call has been counted yet." in cli("usage", "--config", config).stdout


def test_the_file_stays_small_and_outlasts_a_line_that_was_cut_off(tmp_path, home, monkeypatch):
    monkeypatch.setattr(usage, "FILE_BYTES", 600)
    monkeypatch.setattr(usage, "SAVE_DELAY", 0)
    config = write_config(tmp_path)
    with Hub(config) as hub:
        hub.requires().call("hub_status")
        path = until(lambda: next((path for path in home.rglob("usage.jsonl") if path.stat().st_size), None))
    with path.open("a") as file:
        file.write('\n{"since": 1, "tools": {"hub_st')
    for _ in range(29):
        with Hub(config) as hub:
            hub.requires().call("hub_status")
    assert sum(path.stat().st_size for path in home.rglob("usage*")) <= 600
    assert report_of(config)["tools"]["hub_status"]["calls"] == 30


def test_a_result_that_is_only_structured_counts(tmp_path):
    config = write_config(tmp_path, mcpServers={"a": server("a")})
    with raw_host(config) as host:
        host.call("a_reply", result={"content": [], "structuredContent": {"rows": "x" * 40_000}})
    assert 10_000 <= report_of(config)["tools"]["a_reply"]["result_tokens"] < 10_020


def test_the_page_has_the_tools_of_a_server_that_each_caller_starts(tmp_path):
    servers = {"own": server("own", settings={"env": {"WHO": "${caller.id}"}})}
    with http_hub(write_config(tmp_path, mcpServers=servers, **TEAM)) as hub:
        assert "own_echo" in [tool["name"] for tool in api(hub, "usage", as_="root").json["tools"]]
