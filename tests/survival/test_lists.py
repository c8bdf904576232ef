"""Whatever a server offers is listed or named as missing, and lists do not go stale."""

import json
import threading

import pytest

from requisite_hub._runtime import files
from requisite_hub.upstream import external, lists, pool
from tests.support.hubs import server as command_server
from tests.support.hubs import until, write_config
from tests.support.raw import raw_host
from tests.support.remote import ECHO, remote

ADDED = ECHO | {"name": "added"}
OBJECT = {"type": "object", "properties": {"a": {"type": "string"}}}


def mirroring(name, header, kind="string"):
    return {
        "name": name,
        "inputSchema": {"type": "object", "properties": {"a": {"type": kind, "x-mcp-header": header}}},
    }


def test_slips_with_one_meaning_are_mended_and_what_is_left_out_is_named(make_hub):
    mended = [
        {},
        {"inputSchema": None},
        {"inputSchema": []},
        {"inputSchema": {"properties": {"a": []}, "required": {}}},
    ]
    mended += [{"input_schema": OBJECT}, {"inputSchema": json.dumps(OBJECT)}]
    tools = [{"name": f"t{number}", **fields} for number, fields in enumerate(mended)]
    with remote(tools=[*tools, {"name": "odd", "inputSchema": 7}, {"name": "t0", "description": "Another."}]) as server:
        hub = make_hub(mcpServers={"r": server.entry})
        assert hub.requires("r").names == [f"r_t{number}" for number in range(6)]
        problems = " ".join(hub.status()["problems"])
    assert "'odd' among its tools" in problems and "the same name" in problems


@pytest.mark.parametrize("capabilities", [{"tools": True}, {"tools": []}, {"tools": None}, {"logging": {}}, []])
def test_tools_are_listed_however_they_are_declared(make_hub, capabilities):
    with remote(capabilities=capabilities) as server:
        assert make_hub(mcpServers={"r": server.entry}).requires("r").names == ["r_echo", "r_save"]


@pytest.mark.parametrize("is_the_end", [False, True])
def test_an_empty_cursor_is_followed_in_the_new_era(make_hub, is_the_end):
    def bend(request):
        if request.method == "tools/list":
            first = is_the_end or "cursor" not in request.params
            request.send(200, request.result({"tools": [ECHO], "nextCursor": ""} if first else {"tools": [ADDED]}))

    with remote(bend, new=True) as server:
        hub = make_hub(mcpServers={"r": server.entry})
        assert hub.requires("r").names == (["r_echo"] if is_the_end else ["r_added", "r_echo"])
        assert hub.status()["problems"] == []


def test_an_unknown_name_brings_a_fresh_list(make_hub, monkeypatch):
    monkeypatch.setattr(lists, "RECENT", 0)
    with remote() as server:
        hub = make_hub(mcpServers={"r": server.entry})
        tools = hub.requires("r")
        server.tools.append(ADDED)
        assert tools.call("r_added").text == "done"


@pytest.mark.parametrize("ttl", [None, 1, 3_600_000])
def test_a_list_holds_for_its_ttl_or_else_for_an_age(make_hub, monkeypatch, ttl):
    monkeypatch.setattr(lists, "UNANNOUNCED_AGE", 0)
    monkeypatch.setattr(pool, "_LIST_CHECK", 0)

    def bend(request):
        if request.method == "tools/list":
            request.send(200, request.result({"tools": server.tools, "ttlMs": ttl}))

    with remote(bend, new=True) as server:
        hub = make_hub(mcpServers={"r": server.entry})
        tools = hub.requires("r")
        server.tools.append(ADDED)
        if ttl == 3_600_000:
            assert [len(hub.requires("r")) for _ in range(5)] == [2] * 5
            assert server.seen.count("tools/list") == 1
        else:
            until(lambda: "r_added" in hub.requires("r").names)
            assert "r_added" in tools


@pytest.mark.slow
def test_a_new_session_brings_a_fresh_list(tmp_path):
    with remote() as server, raw_host(write_config(tmp_path, mcpServers={"r": server.entry}), "http") as client:
        client.call("r_echo")
        server.tools.append(ADDED)

        def seen_by_a_new_session():
            del client.headers["mcp-session-id"]
            return "r_added" in client.greet().tools()

        until(seen_by_a_new_session, lists.UNANNOUNCED_AGE / 2)


def test_headers_follow_the_list_and_a_tool_with_invalid_ones_is_left_out(make_hub):
    def bend(request):
        if request.method == "tools/call" and server.tools[0] != ECHO and request.headers["mcp-param-region"] != "eu":
            request.send(400, request.error(-32020, "Mcp-Param-Region is missing"))

    with remote(bend, new=True, tools=[ECHO, mirroring("spaced", "A B"), mirroring("whole", "A", "object")]) as server:
        tools = make_hub(mcpServers={"r": server.entry}).requires("r")
        assert tools.names == ["r_echo"]
        server.tools[0] = ECHO | mirroring("echo", "Region")
        assert tools.call("r_echo", a="eu").text == "done"


@pytest.mark.slow
def test_a_slow_list_is_named_while_it_is_missing_and_announced_when_it_comes(tmp_path):
    released = threading.Event()

    def bend(request):
        if request.method == "resources/list":
            released.wait(6 * external.FIRST_LIST)
            request.send(200, request.result({"resources": [{"uri": "doc://1"}]}))

    with (
        remote(bend, capabilities={"tools": {}, "resources": {"listChanged": True}}) as server,
        raw_host(write_config(tmp_path, mcpServers={"r": server.entry})) as client,
    ):
        client.call("r_echo")
        assert client.result("resources/list")["resources"] == []
        assert "still listing its resources" in client.text("hub_status")
        client.notices.clear()
        released.set()
        client.notice("notifications/resources/list_changed")
        assert [resource["uri"] for resource in client.result("resources/list")["resources"]] == ["doc://1"]


@pytest.mark.slow
def test_a_subscription_that_is_not_acknowledged_fails_and_an_ended_stream_is_opened_again(tmp_path):
    def bend(request):
        if request.method == "resources/list":
            request.send(200, request.result({"resources": [{"uri": "doc://1"}]}))
        elif request.method == "subscriptions/listen":
            meta = {"io.modelcontextprotocol/subscriptionId": request.message["id"]}
            granted = {"_meta": meta, "notifications": {"toolsListChanged": True}}
            request.stream({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": granted})
            ended.wait(30)

    ended = threading.Event()
    with (
        remote(bend, new=True, capabilities={"tools": {"listChanged": True}, "resources": {}}) as server,
        raw_host(write_config(tmp_path, mcpServers={"r": server.entry})) as client,
    ):
        client.call("r_echo")
        client.tools()
        assert "no updates" in client.request("resources/subscribe", uri="doc://1")["error"]["message"]
        server.tools.append(ADDED)
        client.notices.clear()
        ended.set()
        client.notice("notifications/tools/list_changed")
        assert "r_added" in client.tools()


@pytest.mark.parametrize(
    "damage", ['{"lists": null}', "[1]", '{"lists": {"tools": [7]}}', '{"lists": {"x": [{}]}}', ""]
)
def test_a_damaged_saved_catalog_counts_as_none(make_hub, damage):
    servers = {"a": command_server(settings={"lazy": True})}
    with make_hub(mcpServers=servers) as first:
        first.requires("a")
    (saved,) = (files.cache_folder() / "catalogs").glob("*.json")
    saved.write_text(damage)
    assert make_hub(mcpServers=servers).requires("a").call("a_echo", text="hi").text == "hi"
