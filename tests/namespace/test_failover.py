"""Who answers a capability, and what happens when they do not."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from requisite_hub import Permission, ProtocolError
from tests.support.hubs import journal, server, until, write_config
from tests.support.raw import raw_host


@pytest.fixture
def pair(make_hub, tmp_path):
    """A hub whose capability `it` is one tool of servers a and b, with a preferred."""

    def make(tool, a=None, **capability):
        common = {"journal": tmp_path / "journal", "settings": {"timeout": 0.5}}
        servers = {"a": server("a", **common, **(a or {})), "b": server("b", **common)}
        sources = [f"b.{tool}", {"tool": f"a.{tool}", "priority": 1}]
        hub = make_hub(mcpServers=servers, capabilities={"it": {"sources": sources, **capability}})
        hub.status(wait=10)
        return hub.requires()

    return make


def calls(tmp_path):
    return [line.split()[0] for line in journal(tmp_path / "journal", "call")]


def test_priority_beats_list_order_and_the_result_says_who_answered(pair):
    tools = pair("echo")
    result = tools.call("it", text="hi")
    assert (result.text, result.source, result.meta) == ("hi", "a.echo", {"requisite-hub/source": "a.echo"})
    assert "a_echo" not in tools and "a_change" in tools


@pytest.mark.parametrize("then", ["die", "hang", "fail", "refuse"])
def test_a_read_goes_to_the_next_source(pair, then):
    result = pair("echo", on_error="next").call("it", text="hi", then=then, at="a")
    assert (result.text, result.source) == ("hi", "b.echo")


@pytest.mark.parametrize("then", ["die", "hang"])
def test_a_write_that_was_sent_is_never_sent_again(pair, tmp_path, then):
    result = pair("change").call("it", then=then, at="a")
    assert result.is_error and result.error_kind == "outcome_unknown" and "a.change" in result.text
    assert calls(tmp_path) == ["a"]


def test_a_write_declared_safe_to_repeat_goes_on(pair):
    assert pair("change", safe_to_repeat=True).call("it", then="die", at="a").text == "changed by b"


@pytest.mark.parametrize(("tool", "capability"), [("change", {}), ("echo", {}), ("echo", {"on_error": "return"})])
def test_an_error_answer_is_returned(pair, tmp_path, tool, capability):
    tools = pair(tool, **capability)
    result = tools.call("it", then="fail", at="a")
    assert (result.is_error, result.text, result.source) == (True, "a failed", f"a.{tool}")
    with pytest.raises(ProtocolError, match="a refuses"):
        tools.call("it", then="refuse", at="a")
    assert calls(tmp_path) == ["a", "a"]


def failing(text):
    return {"result": {"content": [{"type": "text", "text": text}], "isError": True}}


@pytest.mark.parametrize(
    ("error", "capability", "asked"),
    [
        ("503 Service Unavailable", {}, ["a", "b"]),
        ("503 Service Unavailable", {"on_error": "return"}, ["a"]),
        ("503 Service Unavailable", {"safe_to_repeat": False}, ["a"]),
        ("404 not found", {}, ["a"]),
    ],
)
def test_only_an_error_that_reads_as_an_outage_moves_on(make_hub, tmp_path, error, capability, asked):
    servers = {name: server(name, journal=tmp_path / "journal") for name in "ab"}
    sources = [{"tool": "a.reply", "args": failing(error)}, "b.echo"]
    hub = make_hub(mcpServers=servers, capabilities={"it": {"input": {}, "sources": sources, **capability}})
    result = hub.requires("it").call("it")
    assert (calls(tmp_path), result.text) == (asked, "" if "b" in asked else error)


@pytest.mark.parametrize(
    ("error", "safe", "times"),
    [("429 Too Many Requests", True, 3), ("429 Too Many Requests", False, 1), ("no", True, 1)],
)
def test_retries_are_only_for_outages_of_what_is_safe_to_repeat(make_hub, tmp_path, error, safe, times):
    source = {"tool": "a.reply", "args": failing(error), "retries": 2}
    capability = {"input": {}, "sources": [source], "safe_to_repeat": safe}
    hub = make_hub(mcpServers={"a": server("a", journal=tmp_path / "journal")}, capabilities={"it": capability})
    assert (hub.requires("it").call("it").text, len(calls(tmp_path))) == (error, times)


def test_a_503_is_never_sent_again_and_retry_after_is_obeyed_and_passed_on(make_hub, tmp_path):
    made = []

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "a"}}
            results = {
                "initialize": hello,
                "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
            }
            body = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": results.get(message["method"], {})})
            calling = message["method"] == "tools/call"
            made.extend([message] * calling)
            self.send_response(503 if calling else 200)
            self.send_header("content-type", "text/plain" if calling else "application/json")
            self.send_header("retry-after", "60")
            self.end_headers()
            self.wfile.write(b"busy" if calling else body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Busy) as remote:
        threading.Thread(target=remote.serve_forever, args=[0.01], daemon=True).start()
        servers = {
            "a": {"url": f"http://127.0.0.1:{remote.server_port}/mcp", "protocol": "2025-11-25"},
            "b": server("b", journal=tmp_path / "journal"),
        }
        tools = make_hub(mcpServers=servers, capabilities={"it": {"sources": ["a.pay", "b.change"]}}).requires("it")
        first, second = tools.call("it"), tools.call("it")
        remote.shutdown()
    assert (first.error_kind, second.error_kind, len(made), calls(tmp_path)) == (
        "outcome_unknown",
        "unavailable",
        1,
        [],
    )
    assert all(30 < result.meta["requisite-hub/error"]["retry_after"] <= 60 for result in (first, second))


def test_a_family_returns_errors_but_moves_on_after_a_crash(pair):
    tools = pair("*")
    assert tools.call("it_echo", then="fail", at="a").text == "a failed"
    assert tools.call("it_echo", text="hi", then="die", at="a").source == "b.echo"
    assert not [name for name in tools.names if name.startswith(("a_", "b_"))]


def test_a_write_that_was_never_sent_goes_on_and_the_preferred_source_takes_over_again(pair, tmp_path):
    (tmp_path / "off").touch()
    tools = pair("change", a={"refuse_if": tmp_path / "off"})
    assert tools.call("it").text == "changed by b"
    (tmp_path / "off").unlink()
    until(lambda: tools.call("it").text == "changed by a")


def test_when_every_source_fails_each_is_listed_with_its_reason(pair):
    result = pair("echo", on_error="next").call("it", then="fail")
    assert result.error_kind == "no_source"
    assert "a.echo: it answered with an error: a failed\n- b.echo: it answered with an error: b failed" in result.text


def test_error_answers_never_count_against_a_source(pair):
    tools = pair("echo")
    for _ in range(10):
        tools.call("it", then="fail", at="a")
    assert tools.call("it").source == "a.echo"


@pytest.mark.slow
def test_a_source_that_keeps_timing_out_is_passed_over_and_probed_without_calling_a_tool(pair, tmp_path):
    tools = pair("echo")
    for _ in range(3):
        tools.call("it", then="hang", at="a")
    assert tools.call("it").source == "b.echo"
    assert calls(tmp_path).count("a") == 3
    until(lambda: tools.call("it").source == "a.echo")


@pytest.mark.slow
def test_a_frozen_server_is_replaced(pair, tmp_path):
    tools = pair("echo")
    assert tools.call("it", then="freeze", at="a").source == "b.echo"
    until(lambda: tools.call("it").source == "a.echo")
    assert len(journal(tmp_path / "journal", "a", "start")) == 2


@pytest.mark.slow
def test_a_preferred_source_on_its_first_start_is_waited_for_but_not_for_long(make_hub):
    servers = {"soon": server("soon", delay=0.5), "never": server("never", delay=60), "b": server("b")}
    capabilities = {name: {"sources": [f"{name}.echo", "b.echo"]} for name in ("soon", "never")}
    hub = make_hub(mcpServers=servers, capabilities=capabilities)
    assert hub.requires("soon").call("soon").source == "soon.echo"
    assert hub.requires("never").call("never").source == "b.echo"


def test_a_python_source_serves_while_it_is_available(make_hub):
    hub = make_hub(mcpServers={"b": server("b")}, capabilities={"it": {"sources": ["b.echo"]}})
    online = [True]

    @hub.provides("it", priority=20, available=lambda: online[0], permission=Permission.READ_ONLY)
    def station(text: str) -> str:
        return f"station {text}"

    tools = hub.requires("it")
    until(lambda: hub.status()["servers"]["b"]["state"] == "ready")
    assert (tools.call("it", text="x").text, tools.call("it", text="x").source) == ("station x", "station")
    online[0] = False
    assert tools.call("it", text="x").source == "b.echo"


def test_progress_keeps_rising_across_failover(make_hub):
    from requisite_hub._runtime import portal

    servers = {"a": server("a", settings={"timeout": 0.5}), "b": server("b")}
    sources = [{"tool": "a.sleep", "args": {"seconds": 30}}, {"tool": "b.sleep", "args": {"seconds": 0}}]
    tools = make_hub(mcpServers=servers, capabilities={"it": {"sources": sources}}).requires("it")
    seen = []
    context = tools.context().but(progress=lambda done, total, message: seen.append(done))
    portal.run(tools.binding.runner.client.call("it", {}, context))
    assert len(seen) == 4 and seen == sorted(set(seen))


@pytest.mark.parametrize(("then", "answer"), [(None, "changed by b"), ("die", "gave no answer")])
def test_the_answer_to_a_question_stays_pinned_to_the_source_that_asked(tmp_path, then, answer):
    servers = {name: server(name, era="new", refuse_if=tmp_path / name, asks=True) for name in "ab"}
    (tmp_path / "a").touch()
    capabilities = {"it": {"sources": ["a.change", "b.change"], "safe_to_repeat": True}}
    with raw_host(write_config(tmp_path, mcpServers=servers, capabilities=capabilities), new=True) as client:
        call = {"name": "it", "arguments": {"then": then} if then else {}}
        state = client.result("tools/call", **call)["requestState"]
        (tmp_path / "a").unlink()
        until(lambda: "a: ready" in client.text("hub_status"))
        assert answer in client.result("tools/call", **call, requestState=state)["content"][0]["text"]
