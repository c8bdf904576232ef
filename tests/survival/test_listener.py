"""The hub's own listener keeps to HTTP, on the quick way and beside it."""

import http.client
import json
import time
from email.utils import parsedate_to_datetime

import pytest

from tests.support.hubs import http_hub, server, write_config
from tests.survival.test_neighbours import connect

pytestmark = pytest.mark.slow

HASTY = """
from requisite_hub.serving import connections

def setup(hub):
    connections.TIMEOUTS.update(kept=1.5)
    connections._INTERVAL = 0.05
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listener")
    (folder / "hasty.py").write_text(HASTY)
    with http_hub(write_config(folder, mcpServers={"a": server()}, modules=["hasty.py"])) as hub:
        yield hub


def echo(text, version="1.1", headers=""):
    call = {"name": "a_echo", "arguments": {"text": text}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    head = f"POST /mcp HTTP/{version}\r\nhost: localhost\r\ncontent-type: application/json\r\n{headers}"
    return f"{head}accept: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


def read(stream):
    assert stream.readline() == b"HTTP/1.1 200 OK\r\n"
    headers = http.client.parse_headers(stream)
    assert headers["content-type"] == "application/json"
    assert abs(parsedate_to_datetime(headers["date"]).timestamp() - time.time()) < 600
    return json.loads(stream.read(int(headers["content-length"])))["result"]["content"][0]["text"]


def test_small_and_large_replies_keep_their_order_on_one_connection(hub):
    texts = ["one", "é" * 100_000, "100%b", "four"]
    with connect(hub) as connection, connection.makefile("rb") as stream:
        connection.sendall(b"".join(map(echo, texts)))
        assert [read(stream) for _ in texts] == texts
        connection.sendall(echo("five"))
        assert read(stream) == "five"


@pytest.mark.parametrize("manner", [{"version": "1.0"}, {"headers": "connection: close\r\n"}])
def test_a_host_that_keeps_no_connection_is_told_that_it_ends(hub, manner):
    with connect(hub) as connection, connection.makefile("rb") as stream:
        connection.sendall(echo("last", **manner))
        reply = stream.read()
    assert b"\r\nconnection: close\r\n" in reply
    assert b'"last"' in reply


def in_chunks(request, size):
    head, _, body = request.partition(b"\r\n\r\n")
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*pieces, b""])
    return head.rpartition(b"content-length")[0] + b"transfer-encoding: chunked\r\n\r\n" + chunks


def test_a_body_may_come_in_chunks_but_not_in_thousands_of_tiny_ones(hub):
    with connect(hub) as connection, connection.makefile("rb") as stream:
        for text, size in [("small", 1)] * 5 + [("x" * 1_000_000, 128)]:
            connection.sendall(in_chunks(echo(text), size))
            assert read(stream) == text
        connection.sendall(in_chunks(echo("x" * 2000), 1))
        refusal = stream.read()
    assert refusal.startswith(b"HTTP/1.1 400") and b"Send it with a Content-Length" in refusal


def test_a_connection_stays_while_it_is_used_and_is_closed_when_idle(hub):
    with connect(hub) as connection, connection.makefile("rb") as stream:
        connection.settimeout(60)
        for number in range(100):
            connection.sendall(echo(str(number)))
            assert read(stream) == str(number)
            time.sleep(0.02)
        assert stream.read() == b""


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        (b"GET / HTTP/1.1\r\nx: ", b"y"),
        (b"GET / HTTP/1.1\r\n", b"x: y\r\n"),
        (b"POST /mcp HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n0\r\n", b"x: y\r\n"),
        (b"", echo("again")),
    ],
    ids=["a header", "headers", "trailers", "requests"],
)
def test_a_connection_that_sends_ahead_without_end_is_closed(hub, start, repeated):
    with connect(hub) as connection, pytest.raises(ConnectionError):
        connection.settimeout(15)
        connection.sendall(start + repeated * (40 * 2**20 // len(repeated)))
