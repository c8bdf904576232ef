"""Whatever a host does costs only that host."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest

from tests.support.hubs import cli, http_hub, journal, server, until, write_config
from tests.support.raw import RawHttp, raw_host

pytestmark = pytest.mark.slow


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_requests_past_a_limit_are_refused_and_the_next_is_served(tmp_path, transport):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()}, limits={"message_mb": 1}), transport) as client:
        for arguments, words in (
            ({"text": "x" * 1_100_000}, "limits.message_mb"),
            ({"deep": nested(200)}, "limits.nesting"),
        ):
            message = client.message("tools/call", name="a_echo", arguments=arguments)
            reply = client.exchange(message)
            assert reply["id"] == message["id"] and words in reply["error"]["message"]
        assert client.text("a_echo", text="fine", deep=nested(100)) == "fine"


def test_calls_beyond_the_limit_in_flight_are_refused(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()}, limits={"calls_in_flight": 2})) as client:
        for _ in range(2):
            client.send(client.message("tools/call", name="a_sleep", arguments={"seconds": 60}))
        assert "limits.calls_in_flight" in client.text("a_echo")


def test_junk_on_stdin_gets_errors_and_nothing_but_protocol_reaches_stdout(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import os\nprint('loading')\n"
        "def setup(hub):\n    @hub.add\n    def chatter():\n"
        "        print('hello')\n        os.system('echo child')\n        return 'done'\n"
    )
    with raw_host(write_config(tmp_path, modules=["noisy.py"])) as client:
        junk = {
            b"not json": -32700,
            b"\xff": -32700,
            b"[]": -32600,
            b'{"id": 5}': -32600,
            b'{"id": true, "method": "ping"}': -32600,
        }
        for line, code in junk.items():
            assert client.exchange(line)["error"]["code"] == code
        assert (
            client.request("tools/call", name=7)["error"]["code"]
            == client.request("tools/call", name="nope")["error"]["code"]
            == -32602
        )
        assert client.request("no/such")["error"]["code"] == -32601
        assert client.text("chatter") == "done"


def test_requests_piped_in_are_answered_before_the_hub_leaves(tmp_path):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    lines = [{"id": 1, "method": "initialize", "params": hello}, {"id": 2, "method": "tools/list"}]
    (tmp_path / "in").write_text("".join(json.dumps({"jsonrpc": "2.0", **line}) + "\r\n" for line in lines))
    with (tmp_path / "in").open() as requests:
        done = cli("serve", "--config", write_config(tmp_path), input=None, stdin=requests)
    greeting, listing = (json.loads(line)["result"] for line in done.stdout.splitlines())
    assert (done.returncode, greeting["protocolVersion"], listing["tools"][0]["name"]) == (
        0,
        "2025-06-18",
        "hub_status",
    )


def test_stdio_never_picks_up_a_config_from_the_working_folder(tmp_path):
    (tmp_path / "hub.yaml").write_text("this: [is not even yaml")
    assert cli("serve", cwd=tmp_path).returncode == 0
    assert "hub.yaml:1" in cli("serve", "--http", cwd=tmp_path).stderr


@pytest.mark.parametrize("new", [False, True])
def test_two_requests_with_one_id_never_get_each_others_replies(tmp_path, new):
    with (
        raw_host(write_config(tmp_path, mcpServers={"a": server()}), "http", new=new) as client,
        ThreadPoolExecutor(8) as threads,
    ):

        def echo(word):
            message = client.message("tools/call", name="a_echo", arguments={"text": word, "seconds": 0})
            return client.exchange({**message, "id": 1})["result"]["content"][0]["text"]

        words = [str(number) for number in range(24)]
        assert list(threads.map(echo, words)) == words


def test_on_stdio_replies_to_one_id_keep_their_order(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()})) as client:
        for name, arguments in (("a_sleep", {"seconds": 0.2}), ("a_echo", {"text": "second"})):
            client.send({**client.message("tools/call", name=name, arguments=arguments), "id": "same"})
        assert [client.read()["result"]["content"][0]["text"] for _ in range(2)] == ["slept", "second"]


def test_an_abandoned_session_expires_and_its_own_process_stops(tmp_path):
    config = write_config(
        tmp_path, mcpServers={"a": server(settings={"isolation": "session"})}, limits={"session_idle": 1}
    )
    with raw_host(config, "http") as client:
        pid = json.loads(client.text("a_process"))["pid"]
        assert json.loads(RawHttp(client.url).greet().text("a_process"))["pid"] != pid
        until(lambda: not psutil.pid_exists(pid))
        assert client.send(client.message("ping")).status_code == 404


def test_a_stdio_host_that_stops_reading_is_not_read_from(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server(journal=tmp_path / "journal")})) as client:
        client.text("a_echo")
        for _ in range(100):
            client.send(client.message("tools/call", name="a_blob", arguments={"size": 1_000_000}))
            time.sleep(0.005)
        time.sleep(0.3)
        assert len(journal(tmp_path / "journal", "blob")) < 100
        assert all(len(client.read()["result"]["content"][0]["text"]) == 1_000_000 for _ in range(100))


def test_an_http_host_that_stops_reading_grows_nothing_and_slows_nobody(tmp_path):
    (tmp_path / "chatty.py").write_text(
        "import asyncio\nfrom requisite_hub import ToolContext\nstate = []\n"
        "def setup(hub):\n"
        "    @hub.add\n    async def chatty(context: ToolContext):\n"
        "        for step in range(2000):\n"
        "            context.progress(step, None, 'x' * 100_000)\n            await asyncio.sleep(0)\n"
        "        state.append(1)\n"
        "    @hub.add\n    def done():\n        return bool(state)\n"
    )
    with raw_host(write_config(tmp_path, modules=["chatty.py"]), "http") as client:
        client.text("done")
        before = psutil.Process(client.process.pid).memory_info().rss
        message = client.message("tools/call", name="chatty", _meta={"progressToken": 1})
        body, address = json.dumps(message), urlsplit(client.url)
        headers = {"host": address.netloc, "content-length": len(body), **client.headers_for(message)}
        with socket.create_connection((address.hostname, address.port)) as deaf:
            deaf.sendall(
                (
                    "POST /mcp HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items()) + "\r\n" + body
                ).encode()
            )
            until(lambda: client.text("done") == "true", 60)
            assert psutil.Process(client.process.pid).memory_info().rss - before < 30e6  # It was sent 200 MB.


def test_the_listener_checks_host_origin_and_content_type(tmp_path):
    config = write_config(tmp_path)
    with http_hub(config) as hub:

        def status(**headers):
            client = RawHttp(
                hub.url, new=True, headers={name.replace("_", "-"): value for name, value in headers.items()}
            )
            return client.send(client.message("tools/list")).status_code

        assert [status(), status(origin="http://localhost:6274"), status(host="localhost:1")] == [200] * 3
        assert [status(host="evil.example"), status(host="127.0.0.1.evil.example")] == [421] * 2
        assert [status(origin="https://evil.example"), status(origin="null")] == [403] * 2
        assert (status(content_type="text/plain"), httpx2.get(hub.url).status_code) == (415, 405)
    refused = cli("serve", "--http", "--host", "0.0.0.0", "--config", config)
    assert refused.returncode == 2 and "Add auth to the config" in refused.stderr


def test_slips_with_one_meaning_are_mended(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()})) as client:
        assert client.exchange(b'{"jsonrpc": "2.0", "id": 7.0, "method": "ping", "params": []}')["id"] == 7
        assert client.exchange(b'[{"jsonrpc": "2.0", "id": 8, "method": "ping"}]')["result"] == {}
        assert "content" in client.result("tools/call", name="a_echo", arguments=[])
        assert "error" in client.exchange(b'{"jsonrpc": "2.0", "id": 7.5, "method": "ping"}')
        answer = '[{"jsonrpc": "2.0", "id": ID.0, "result": {"content": [{"type": "text", "text": "mended"}]}}]'
        assert client.text("a_raw", line=answer) == "mended"
        assert client.text("a_echo", text="half \ud83d and \\u0041") == "half \ud83d and \\u0041"


def test_an_old_host_that_sends_no_session_header_is_served(tmp_path):
    with http_hub(write_config(tmp_path, mcpServers={"a": server()})) as hub:
        client = RawHttp(hub.url)
        assert client.send({"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
        assert client.text("a_echo", text="hello") == "hello"


def test_a_new_era_host_gets_the_error_codes_of_its_era(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()}), new=True) as client:
        missing = '{"jsonrpc": "2.0", "id": ID, "error": {"code": -32002, "message": "Gone"}}'
        replies = [
            client.request("tools/call", name="a_raw", arguments={"line": missing}),
            client.request("tools/list", _meta={"io.modelcontextprotocol/logLevel": "loud"}),
            *(client.request(f"{kind}/list", cursor="nonsense") for kind in ("tools", "prompts", "resources")),
        ]
        assert {reply["error"]["code"] for reply in replies} == {-32602}
        assert client.request("subscriptions/listen", notifications={"taskIds": ["a"]})["error"]["code"] == -32021


def test_a_change_is_announced_when_the_hosts_stream_comes_back(tmp_path):
    with raw_host(write_config(tmp_path, mcpServers={"a": server()}), "http") as client:
        client.tools()
        client.text("a_grow", name="fresh")
        time.sleep(0.3)  # The announcement finds no stream.
        with httpx2.stream("GET", client.url, headers=client.headers, timeout=20) as stream:
            assert any("tools/list_changed" in line for line in stream.iter_lines())
