"""What is shared has a share: past it, only that caller is refused, by name."""

import contextlib
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest

from tests.support.hubs import http_hub, journal, server, until, write_config
from tests.support.raw import RawHttp, raw_host
from tests.support.remote import remote

pytestmark = pytest.mark.slow

AUTH = {"tokens": {name: {"token": f"{name}-token"} for name in ("ada", "bob")}}
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}}
ASKING = """
from requisite_hub import ToolContext

def setup(hub):
    @hub.add
    async def store(text: str, context: ToolContext):
        return await context.aask("Where?")
"""


def as_caller(hub, name, new=True, **options):
    return RawHttp(hub.url, new, headers={"authorization": f"Bearer {name}-token"}, **options)


def connect(hub):
    address = urlsplit(hub.url)
    return socket.create_connection((address.hostname, address.port))


def send_without_reading(hub, client, message):
    body = json.dumps(message)
    headers = {"host": urlsplit(hub.url).netloc, "content-length": len(body), **client.headers_for(message)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    connection = connect(hub)
    connection.sendall(f"POST /mcp HTTP/1.1\r\n{head}\r\n{body}".encode())
    return connection


def limited_files(soft, hard=None):
    resource = pytest.importorskip("resource")
    return lambda: resource.setrlimit(
        resource.RLIMIT_NOFILE, (soft, hard or resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )


def test_one_caller_gets_three_quarters_of_the_sessions_and_subscriptions(tmp_path):
    config = write_config(tmp_path, auth=AUTH, limits={"sessions": 4, "subscriptions": 4})
    with http_hub(config) as hub, contextlib.ExitStack() as streams:

        def open_session(name):
            return as_caller(hub, name, new=False).request("initialize", **HELLO)

        def listen(name):
            client = as_caller(hub, name)
            message = client.message("subscriptions/listen", notifications={"toolsListChanged": True})
            stream = streams.enter_context(send_without_reading(hub, client, message))
            heard = b""
            while b"jsonrpc" not in heard:
                heard += stream.recv(4096)
            return heard.decode()

        assert all("result" in open_session("ada") for _ in range(3))
        assert "Caller 'ada' has 3 sessions" in open_session("ada")["error"]["message"]
        assert "result" in open_session("bob")
        assert all("acknowledged" in listen("ada") for _ in range(3))
        assert "Caller 'ada' has 3 subscriptions" in listen("ada")
        assert "acknowledged" in listen("bob")


def test_the_local_user_gets_all_of_a_limit(tmp_path):
    with http_hub(write_config(tmp_path, limits={"sessions": 4})) as hub:
        replies = [RawHttp(hub.url).request("initialize", **HELLO) for _ in range(5)]
    assert ["result" in reply for reply in replies] == [True] * 4 + [False]


def test_silent_connections_make_way_when_descriptors_run_short(tmp_path):
    with http_hub(write_config(tmp_path), preexec_fn=limited_files(128, 128)) as hub, contextlib.ExitStack() as stack:
        for _ in range(140):
            stack.enter_context(connect(hub))

        def healthy():
            with contextlib.suppress(httpx2.TransportError):
                return httpx2.get(hub.url.replace("/mcp", "/healthz")).status_code == 200

        until(healthy)


def test_a_connection_that_never_finishes_its_head_is_closed(tmp_path):
    with http_hub(write_config(tmp_path)) as hub, connect(hub) as silent, connect(hub) as halting:
        halting.sendall(b"POST /mcp HTTP/1.1\r\nhost: loc")
        for connection in (silent, halting):
            connection.settimeout(60)
            with contextlib.suppress(ConnectionResetError):
                assert connection.recv(1) == b""


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux shows another process's limits")
def test_the_hub_raises_its_own_descriptor_limit(tmp_path):
    with http_hub(write_config(tmp_path), preexec_fn=limited_files(256)) as hub:
        soft, hard = psutil.Process(hub.pid).rlimit(psutil.RLIMIT_NOFILE)
    assert soft == min(hard, 65_536)


def test_unread_results_count_against_their_caller_alone(tmp_path):
    limits = {"message_mb": 16, "buffered_mb": 32}
    with http_hub(write_config(tmp_path, auth=AUTH, mcpServers={"a": server()}, limits=limits)) as hub:
        ada = as_caller(hub, "ada")
        with contextlib.ExitStack() as unread:
            for _ in range(3):  # More than the whole hub's limit.
                message = ada.message("tools/call", name="a_blob", arguments={"size": 15_000_000})
                unread.enter_context(send_without_reading(hub, ada, message))
            refusal = until(lambda: ada.request("tools/call", name="a_echo").get("error"))
            assert "Caller 'ada'" in refusal["message"] and "limits.buffered_mb" in refusal["message"]
            assert "a: " in ada.text("hub_status")
            assert as_caller(hub, "bob").text("a_echo", text="fine") == "fine"
        until(lambda: "result" in ada.request("tools/call", name="a_echo"))


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_large_arguments_are_not_parsed_on_the_way(tmp_path, transport):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()}), transport) as client:
        client.text("a_echo")
        usage = psutil.Process(client.process.pid)
        before = usage.memory_info().rss
        message = client.message("tools/call", name="a_sleep", arguments={"seconds": 0.3, "rows": [[]] * 1_500_000})
        with ThreadPoolExecutor(1) as thread:
            reply = thread.submit(client.exchange, message)
            peak = before
            while not reply.done():
                peak = max(peak, usage.memory_info().rss)
                time.sleep(0.01)
        assert reply.result()["result"]["content"][0]["text"] == "slept"
        assert peak - before < 45e6  # Parsed, these 6 MB would take 110.


def test_arguments_too_large_to_read_are_refused_before_anything_is_sent(tmp_path):
    log = tmp_path / "journal"
    capabilities = {"save": {"sources": [{"tool": "a.change", "result": "text"}]}}
    with raw_host(write_config(tmp_path, mcpServers={"a": server(journal=log)}, capabilities=capabilities)) as client:
        for name in ("save", "hub_status"):
            reply = client.request("tools/call", name=name, arguments={"text": "x", "rows": [0] * 1_000_001})
            assert "1,000,000 values" in str(reply)
        assert not journal(log, "change")
        client.text("save", text='"[],' * 1_000_000)
        assert journal(log, "change")


def test_a_large_request_reaches_a_remote_server_whole(tmp_path):
    text = "".join(map(str, range(200_000)))
    calls = []
    with (
        remote(lambda request: calls.append(request.params.get("arguments"))) as one,
        raw_host(write_config(tmp_path, mcpServers={"r": one.entry})) as client,
    ):
        assert client.text("r_echo", text=text) == "done"
    assert {"text": text} in calls


def test_large_calls_that_are_parked_have_a_share(tmp_path):
    (tmp_path / "tools.py").write_text(ASKING)
    config = write_config(tmp_path, auth=AUTH, modules=["tools.py"], limits={"message_mb": 1, "buffered_mb": 2})
    with http_hub(config) as hub:
        ada, bob = (as_caller(hub, name, capabilities={"elicitation": {}}) for name in ("ada", "bob"))
        call = {"name": "store", "arguments": {"text": "x" * 800_000}}
        first, _ = (ada.result("tools/call", **call) for _ in range(2))
        assert "Caller 'ada'" in ada.request("tools/call", **call)["error"]["message"]
        answers = {key: {"action": "decline"} for key in first["inputRequests"]}
        ada.result("tools/call", **call, inputResponses=answers, requestState=first["requestState"])
        assert all("inputRequests" in host.result("tools/call", **call) for host in (ada, bob))


def test_a_request_too_large_to_parse_on_the_loop_arrives_whole_or_is_refused(tmp_path):
    with http_hub(write_config(tmp_path, auth=AUTH, mcpServers={"a": server()})) as hub:
        ada = as_caller(hub, "ada")
        text = "é\ud83d" * 800_000
        assert ada.text("a_echo", text=text) == text
        message = ada.message("tools/call", name="a_echo", arguments={"text": text})
        reply = ada.post(hub.url, content=json.dumps(message)[:-1], headers=ada.headers_for(message)).json()
        assert (reply["id"], reply["error"]["code"]) == (message["id"], -32700)


def test_a_body_with_line_breaks_reaches_a_stdio_server_whole(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()}), "http") as client:
        for text in ("two\nlines", "long\n" * 100_000):
            message = client.message("tools/call", name="a_echo", arguments={"text": text})
            body = json.dumps(message, indent=2).replace("\n", "\r\n")
            reply = client.post(client.url, content=body, headers=client.headers_for(message)).json()
            assert reply["result"]["content"][0]["text"] == text


def test_a_request_that_would_take_gigabytes_to_parse_is_refused(tmp_path):
    with raw_host(write_config(tmp_path)) as client:
        for params in (
            {"_meta": {"rows": [[]] * 300_000}},
            {"_meta": {"rows": ["ab"] * 300_000}},
            dict.fromkeys(map(str, range(300_000)), 1),
            dict.fromkeys(map(str, range(30)), [[]] * 10_000),
        ):
            assert "200,000 values" in client.request("ping", **params)["error"]["message"]
        assert client.result("ping", _meta={"text": json.dumps([{"a": "b"}] * 300_000)}) == {}


def test_a_tool_that_hangs_is_refused_before_it_takes_every_thread(tmp_path):
    (tmp_path / "tools.py").write_text(
        "import threading, time\nfrom requisite_hub import tool\n"
        "def setup(hub):\n"
        "    @hub.add\n    @tool(timeout=0.02)\n    def stuck():\n        time.sleep(3600)\n"
        "    @hub.add\n    async def where():\n        return threading.current_thread().name\n"
        "    @hub.add\n    def fine():\n        return 'fine'\n"
    )
    with raw_host(write_config(tmp_path, modules=["tools.py"])) as client:
        until(lambda: "32 earlier calls of 'stuck' are still running" in client.text("stuck"), 60)
        assert psutil.Process(client.process.pid).num_threads() < 50
        assert client.text("fine") == "fine"
        assert client.text("where") == "requisite-hub-tools"


@pytest.mark.skipif(psutil.WINDOWS, reason="needs SIGSTOP")
def test_an_answer_that_came_while_the_hub_stood_still_is_kept(tmp_path):
    log = tmp_path / "journal"
    config = write_config(tmp_path, mcpServers={"a": server(journal=log, settings={"timeout": 1.5})})
    with raw_host(config) as client:
        client.text("a_echo")
        client.send(client.message("tools/call", name="a_sleep", arguments={"seconds": 0.6}))
        until(lambda: journal(log, "sleep"))
        client.process.send_signal(signal.SIGSTOP)
        time.sleep(2)
        client.process.send_signal(signal.SIGCONT)
        assert client.read()["result"]["content"][0]["text"] == "slept"
