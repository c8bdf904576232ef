"""Whatever a server does costs no more than its own tools."""

import asyncio
import json
import os
import signal
import sys

import psutil
import pytest

from requisite_hub import ProtocolError
from requisite_hub.core.context import LOCAL
from tests.support.hubs import (
    HUB,
    NEW,
    OLD,
    cli,
    free_port,
    host,
    http_hub,
    journal,
    remote_server,
    server,
    until,
    write_config,
)
from tests.support.issuer import issuing
from tests.support.raw import RawHttp, raw_host


def pid_of(tools, name="a"):
    return json.loads(tools.call(f"{name}_process").text)["pid"]


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_a_slow_server_holds_up_nothing_and_is_announced_when_it_comes(tmp_path):
    servers = {"quick": server(), "late": server(refuse_if=tmp_path / "off"), "hung": server(delay=600)}
    (tmp_path / "off").touch()
    config = write_config(tmp_path, mcpServers=servers)
    with raw_host(config) as client:
        assert client.text("quick_echo", text="hi") == "hi"
        assert "quick_echo" in client.tools() and "late_echo" not in client.tools()
        assert "test refuses to start" in client.text("late_echo")
        (tmp_path / "off").unlink()
        client.notice("notifications/tools/list_changed")
        assert "late_echo" in client.tools()
    (tmp_path / "off").touch()
    with raw_host(config) as client:
        assert "late_echo" in client.tools()


def test_a_crashed_server_restarts_and_the_caller_learns_that_its_state_is_gone(make_hub):
    tools = make_hub(mcpServers={"a": server()}).requires("a")
    assert tools.call("a_count").meta == {}
    assert tools.call("a_change", then="die").error_kind == "outcome_unknown"
    first, second = tools.call("a_count"), tools.call("a_count")
    assert (first.text, second.text, second.meta) == ("1", "2", {})
    assert "has restarted" in first.meta["requisite-hub/restarted"]


def test_restarts_back_off_however_many_calls_come(make_hub, tmp_path):
    hub = make_hub(mcpServers={"a": server(refuse_if=tmp_path / "off")})
    tools, waits = hub.requires("a"), []
    (tmp_path / "off").touch()
    tools.call("a_change", then="die")
    instance = hub.engine.pool.servers["a"].links.supervisor(LOCAL).instance
    for _ in range(4):
        assert tools.call("a_echo").error_kind == "unavailable"
        waits.append(instance._retry_at)
    gaps = [later - earlier for earlier, later in zip(waits, waits[1:], strict=False)]  # noqa: RUF007
    assert [gap >= least for gap, least in zip(gaps, (0.39, 0.79, 1.59), strict=True)] == [True] * 3


@pytest.mark.anyio
async def test_a_lazy_server_starts_once_on_first_use_and_stops_when_idle(make_hub, tmp_path):
    servers = {"a": server(journal=tmp_path / "journal", settings={"lazy": True, "idle": 0.3})}
    with make_hub(mcpServers=servers) as first:
        first.requires("a")
    (tmp_path / "journal").unlink()
    hub = make_hub(mcpServers=servers)
    tools = hub.requires("a")
    assert "a_count" in tools and hub.status()["servers"]["a"]["state"] == "stopped"
    counts = await asyncio.gather(*(tools.acall("a_count") for _ in range(20)))
    assert sorted(int(result.text) for result in counts) == list(range(1, 21))
    (start,) = journal(tmp_path / "journal", "start")
    until(lambda: gone(int(start.split()[1])))
    assert tools.call("a_count").text == "1"


@pytest.mark.parametrize(
    ("line", "answered"),
    [
        ("Listening on port 3000...", True),
        ('{"level": "info", "data": {"id": ID}}', True),
        ('{"jsonrpc": "2.0", "id": 999999, "result": {}}', True),
        ("\xff\xfe", True),
        ("[1, 2]", True),
        (
            '{"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": [], "progress": "x"}}',
            True,
        ),
        ('{"level": "error", "id": ID, "error": "disk full"}', True),
        ('{"result": {"structuredContent": {"id": 1, "x": NaN}}, "jsonrpc": "2.0", "id": ID}', False),
        ('{"jsonrpc": "2.0", "id": ID, "result": 7}', False),
        ('{"jsonrpc": "2.0", "id": ID, "result": {"a": ' + "[" * 5000 + "]" * 5000 + "}}", False),
    ],
    ids=range(10),
)
def test_bad_output_is_skipped_or_fails_only_its_own_call(make_hub, line, answered):
    tools = make_hub(mcpServers={"a": server(noise=True)}).requires("a")
    pid = pid_of(tools)
    result = tools.call("a_raw", line=line, answer=answered)
    assert result.text == "answered" if answered else "could not be read" in result.text
    assert pid_of(tools) == pid


def test_bytes_that_are_not_utf8_cost_only_themselves(make_hub):
    line = '{"jsonrpc": "2.0", "id": ID, "result": {"content": [{"type": "text", "text": "caf\xe9 au lait"}]}}'
    tools = make_hub(mcpServers={"a": server()}).requires("a")
    assert tools.call("a_raw", line=line, answer=False).text == "caf\ufffd au lait"


def test_a_malformed_tool_and_an_endless_list_cost_only_themselves(make_hub):
    broken = {"good": {}, "bad": {"inputSchema": "text"}, "worse": {"description": 7}}
    servers = {
        "a": server(only=True, tools=broken),
        "b": server(page=4, endless=True),
        "c": server(tools={str(n): {} for n in range(20)}),
    }
    hub = make_hub(mcpServers=servers, limits={"tools_per_server": 20})
    assert hub.requires("a").names == ["a_good"]
    assert len(hub.requires("b")) == 11
    assert "more than 20 tools" in hub.status(10)["servers"]["c"]["problem"]


def test_a_result_over_the_limit_fails_only_its_own_call(make_hub):
    tools = make_hub(mcpServers={"a": server()}, limits={"message_mb": 1}).requires("a")
    assert "larger than 1 MB" in tools.call("a_blob", size=5_000_000).text
    assert len(tools.call("a_blob", size=1_000_000).text) == 1_000_000


def test_status_and_logs_show_the_cause_for_a_hub_that_a_host_started(tmp_path):
    servers = {
        "a": server(noise=True, settings={"env": {"API_KEY": "hunter2hunter2"}}),
        "b": {"command": "no-such-command"},
    }
    with raw_host(write_config(tmp_path, mcpServers=servers)) as client:
        client.call("a_shout", text="my key is hunter2hunter2")
        assert client.text("a_shout", text="flood", times=30_000) == "shouted"
        (report,) = until(
            lambda: [r for r in json.loads(cli("status", "--json").stdout) if r["servers"].get("a", {}).get("tools")]
        )
        assert report["pid"] == client.process.pid and "no-such-command" in report["servers"]["b"]["problem"]
        log = cli("logs", "a", "-n", "100000").stdout
    assert "*** Welcome! ***" in log and "my key is ***" in log and "is dropped" in log and log.count("flood") < 10_000


def test_a_child_gets_a_minimal_environment_and_on_stdio_the_hosts_folder(tmp_path):
    (tmp_path / ".env").write_text("WANTED=yes\nUNRELATED=no\n")
    (tmp_path / "work").mkdir()
    config = write_config(tmp_path, mcpServers={"a": server(settings={"env": {"MINE": "${WANTED}"}})})
    env = os.environ | {"OPENAI_API_KEY": "sk-1", "no_proxy": "127.0.0.1"}
    with raw_host(config, cwd=tmp_path / "work", env=env) as client:
        seen = json.loads(client.text("a_process"))
    assert (seen["cwd"], seen["env"]["MINE"], seen["env"]["no_proxy"]) == (str(tmp_path / "work"), "yes", "127.0.0.1")
    assert not {"WANTED", "UNRELATED", "OPENAI_API_KEY"} & set(seen["env"])


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, "close stdin"])
def test_a_stubborn_grandchild_does_not_outlive_the_hub(tmp_path, ending):
    entry = server(stubborn=True)
    launcher = {"command": "sh", "args": ["-c", '"$@"; true', "sh", entry["command"], *entry["args"]]}
    with raw_host(write_config(tmp_path, mcpServers={"a": launcher})) as client:
        pid = json.loads(client.text("a_process"))["pid"]
        family = [child.pid for child in psutil.Process(client.process.pid).children(recursive=True)]
        assert psutil.Process(pid).ppid() != client.process.pid and pid in family
        client.process.stdin.close() if ending == "close stdin" else client.process.send_signal(ending)
        client.process.wait(20)
        until(lambda: all(map(gone, family)), 3)


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_a_restarted_remote_server_is_found_again(make_hub, transport):
    port = free_port()
    with remote_server("r", transport, port) as url:
        hub = make_hub(mcpServers={"r": {"url": url, "protocol": "2025-11-25"}, "a": server()})
        tools = hub.requires("r", "a")
        pid = pid_of(tools)
        assert [json.loads(tools.call("r_facts").text)["count"] for _ in range(2)] == [1, 2]
    until(lambda: tools.call("r_facts").error_kind == "unavailable")
    with remote_server("r", transport, port):
        result = tools.call("r_facts")
    assert json.loads(result.text)["count"] == 1 and "requisite-hub/restarted" in result.meta
    assert pid_of(tools) == pid


def test_an_expired_session_is_repaired_and_the_call_made_once(make_hub, tmp_path):
    (tmp_path / "far").mkdir()
    far_config = write_config(tmp_path / "far", mcpServers={"a": server(settings={"isolation": "caller"})})
    with http_hub(far_config) as far:
        hub = make_hub(mcpServers={"far": {"url": far.url, "protocol": "2025-11-25"}})
        tools = hub.requires("far")
        assert tools.call("far_a_count").text == "1"
        thief = RawHttp(far.url)
        thief.headers["mcp-session-id"] = (
            hub.engine.pool.servers["far"].links.supervisor(LOCAL).instance.connection.transport._session
        )
        thief.leave()
        assert tools.call("far_a_count").text == "2"


def test_a_hub_that_starts_itself_says_so(tmp_path):
    me = {"command": sys.executable, "args": [*HUB[1:], "serve", "--config", str(tmp_path / "hub.json")]}
    with raw_host(write_config(tmp_path, mcpServers={"me": me, "a": server()})) as client:
        until(lambda: "has started itself" in client.text("hub_status"), 60)
        assert not [name for name in client.tools() if name.startswith("me_")]


@pytest.mark.slow
def test_hubs_that_reach_each_other_stop_the_loop(tmp_path):
    ports = {name: free_port() for name in "ab"}
    configs = {
        name: write_config(
            tmp_path,
            f"{name}.json",
            mcpServers={other: {"url": f"http://127.0.0.1:{ports[other]}/mcp"}, "s": server(name)},
        )
        for name, other in ("ab", "ba")
    }
    with http_hub(configs["a"], "--port", ports["a"]) as a, http_hub(configs["b"], "--port", ports["b"]) as b:
        clients = [RawHttp(hub.url, new=True) for hub in (a, b)]
        until(lambda: any("leads back to it" in client.text("hub_status") for client in clients), 60)
        for client, name in zip(clients, "ab", strict=True):
            assert client.text("s_change") == f"changed by {name}"
            assert not [tool for tool in client.tools() if tool.startswith(("a_b_", "b_a_"))]


def test_several_hubs_share_one_home(make_hub):
    hubs = [make_hub(mcpServers={"a": server(), "b": server("b")}) for _ in range(4)]
    for hub in hubs:
        hub.status()
    assert len({pid_of(hub.requires("a", "b")) for hub in hubs}) == 4


def test_text_printed_in_front_of_a_reply_is_skipped(make_hub):
    line = 'working...{"jsonrpc": "2.0", "id": ID, "result": {"content": [{"type": "text", "text": "done"}]}}'
    assert make_hub(mcpServers={"a": server()}).requires("a").call("a_raw", line=line).text == "done"


@pytest.mark.anyio
@pytest.mark.parametrize("era", [OLD, NEW])
async def test_no_malformed_tool_makes_a_strict_client_refuse_the_list(tmp_path, era):
    def schema(**more):
        return {"inputSchema": {"type": "object", **more}}

    broken = [{"annotations": {"title": 5}}, {"icons": [{}]}, {"execution": {"taskSupport": "yes"}}]
    broken += [schema(properties={"a": "string"}), {"outputSchema": {"type": "object", "required": True}}]
    mended = [schema(properties=[]), schema(required=None), schema(properties={"a": True}), {"description": None}]
    tools = {f"broken{n}": tool for n, tool in enumerate(broken)} | {
        f"mended{n}": tool for n, tool in enumerate(mended)
    }
    async with host(write_config(tmp_path, mcpServers={"a": server(only=True, tools=tools)}), era=era) as client:
        await client.call_tool("a_mended0")
        names = [tool.name for tool in (await client.list_tools()).tools]
    assert names == [*(f"a_mended{n}" for n in range(4)), "hub_status"]


def test_a_password_that_is_also_a_word_in_a_tool_changes_no_tool(make_hub):
    entry = server(only=True, tools={"bluebird_query": {}}, settings={"env": {"DB_PASSWORD": "bluebird"}, "lazy": True})
    for _ in range(2):
        with make_hub(mcpServers={"db": entry}) as hub:
            assert hub.requires("db").call("db_bluebird_query").structured["tool"] == "bluebird_query"


def test_a_handlers_error_that_mentions_a_session_is_an_answer_and_the_write_is_not_repeated(make_hub):
    calls = []

    def answer(message, headers):
        if message["method"] == "tools/call":
            calls.append(message)
            return 400, {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32602, "message": "Bad session id"}}
        tools = [{"name": "save", "inputSchema": {"type": "object"}}]
        result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "tools": tools}
        return 200, {"jsonrpc": "2.0", "id": message.get("id"), "result": result}, {"mcp-session-id": "1"}

    with issuing() as remote:
        remote.mcp = answer
        tools = make_hub(mcpServers={"r": {"url": f"{remote.url}/mcp", "protocol": "2025-11-25"}}).requires("r")
        with pytest.raises(ProtocolError, match="Bad session id"):
            tools.call("r_save")
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("status", "kind"),
    [*((status, "outcome_unknown") for status in (500, 502, 503)), (429, "unavailable"), (307, "unavailable")],
)
def test_a_status_says_whether_the_call_was_made_and_no_redirect_takes_credentials_elsewhere(make_hub, status, kind):
    with issuing() as remote, issuing() as elsewhere:
        results = {"supportedVersions": ["2026-07-28"], "tools": [{"name": "save", "inputSchema": {"type": "object"}}]}
        remote.mcp = lambda message, headers: (
            (status, {}, {"location": f"{elsewhere.url}/mcp"})
            if message["method"] == "tools/call"
            else (200, {"jsonrpc": "2.0", "id": message["id"], "result": results})
        )
        hub = make_hub(mcpServers={"r": {"url": f"{remote.url}/mcp", "headers": {"Authorization": "Bearer for-r"}}})
        assert (hub.requires("r").call("r_save").error_kind, elsewhere.seen) == (kind, [])


@pytest.mark.anyio
async def test_very_large_results_in_a_row_do_not_overwrite_each_other(make_hub):
    tools = make_hub(mcpServers={"a": server()}).requires("a")
    texts = [letter * size for letter, size in (("a", 9_000_000), ("b", 10), ("é", 3_000_000), ("d", 9_000_000))]
    results = await asyncio.gather(*(tools.acall("a_echo", text=text) for text in texts))
    assert [result.text == text for result, text in zip(results, texts, strict=True)] == [True] * 4
