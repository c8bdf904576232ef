"""Callers and servers that misbehave, each within what the hub's limits allow a single message."""

import asyncio
import contextlib
import sys

from benchmarks.load import ENVELOPE, HttpHost, encode

FLOOD = "import sys\nwhile True: sys.stdout.write({line!r} * 200)"
PING = '{"jsonrpc":"2.0","id":1,"method":"ping"}\n'


def flooding_server(line):
    return {"command": sys.executable, "args": ["-S", "-c", FLOOD.format(line=line)], "lazy": False}


def request(host, tool, arguments):
    """The bytes of a new-era call. `arguments` is JSON already."""
    params = b'{"name":"%b","_meta":%b,"arguments":%b}' % (tool.encode(), encode(ENVELOPE), arguments)
    return _post(host, "tools/call", tool, params)


def _post(host, method, name, params):
    body = b'{"jsonrpc":"2.0","id":1,"method":"%b","params":%b}' % (method.encode(), params)
    routing = f"mcp-protocol-version: 2026-07-28\r\nmcp-method: {method}\r\n"
    routing += f"mcp-name: {name}\r\n" if name else ""
    return f"POST /mcp HTTP/1.1\r\n{host.headers}{routing}content-length: {len(body)}\r\n\r\n".encode() + body


def empty_lists(megabytes):
    """The JSON that takes the most memory to parse."""
    return b'{"text":"x","rows":[%b0]}' % (b"[]," * (megabytes * 2**20 // 3))


@contextlib.asynccontextmanager
async def misbehaving(act, port, token):
    """Runs one of the functions below as the caller with this token, until the block ends."""
    host = HttpHost(port, new=True, token=token)
    acting = asyncio.create_task(act(host))
    try:
        yield
        if acting.done():
            acting.result()
    finally:
        acting.cancel()
        host.vanish()


async def send_huge_requests(host, megabytes=60, tool="nothing"):
    data = request(host, tool, empty_lists(megabytes))
    while True:
        with contextlib.suppress(ConnectionError):
            await (await host.connect()).send(data)


async def read_nothing(host, megabytes=30):
    data = request(host, "b_blob", encode({"size": megabytes * 2**20}))
    for _ in range(30):
        link = await host.connect()
        link.transport.pause_reading()
        link.send(data).cancel()
        await asyncio.sleep(0.1)


async def _keep_asking(host, connections, method, **params):
    """Each connection asks again as soon as it has read its answer, which must be no refusal."""
    params["_meta"] = ENVELOPE | {"progressToken": 1} if params.get("name") == "b_steps" else ENVELOPE
    data = _post(host, method, params.get("name") or params.get("uri"), encode(params))

    async def ask():
        link = await host.connect()
        while True:
            answer = await link.send(data)
            assert b'"result"' in answer[:200] + answer[-400:] and b'"isError":true' not in answer[-400:], answer[:400]

    await asyncio.gather(*(ask() for _ in range(connections)))


async def read_huge_results(host):
    await _keep_asking(host, 4, "tools/call", name="b_blob", arguments={"size": 30 * 2**20})


async def read_many_large_results(host):
    await _keep_asking(host, 32, "tools/call", name="b_blob", arguments={"size": 2**20})


async def read_many_rows(host):
    await _keep_asking(host, 4, "tools/call", name="b_rows", arguments={"size": 100_000})


async def read_huge_lists(host):
    await _keep_asking(host, 8, "tools/list")


async def read_huge_resources(host):
    uri = (await host.request("resources/list"))["resources"][-1]["uri"]
    await _keep_asking(host, 4, "resources/read", uri=uri)


async def hear_floods_of_progress(host):
    await _keep_asking(host, 8, "tools/call", name="b_steps", arguments={"text": "x", "count": 1000})


async def flood_with_small_calls(host, connections=500):
    await _keep_asking(host, connections, "tools/call", name="b_echo", arguments={"text": "x"})


async def flood_with_status_calls(host):
    await _keep_asking(host, 100, "tools/call", name="hub_status")


async def open_sessions_without_end(host):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "load", "version": "1"}}
    body = encode({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})
    await _keep_sending(host, 100, body)


async def send_junk(host):
    await _keep_sending(host, 200, b"{")


async def show_an_expired_token(host):
    host.headers = host.headers.replace("Bearer ", "Bearer expired-")
    await send_junk(host)


async def _keep_sending(host, connections, body):
    data = f"POST /mcp HTTP/1.1\r\n{host.headers}content-length: {len(body)}\r\n\r\n".encode() + body

    async def send():
        link = await host.connect()
        while True:
            await link.send(data)

    await asyncio.gather(*(send() for _ in range(connections)))


async def send_byte_by_byte(host):
    head = f"POST /mcp HTTP/1.1\r\n{host.headers}transfer-encoding: chunked\r\n\r\n".encode()
    await _keep_reconnecting(host, head + b"1\r\n \r\n" * 200_000 + b"0\r\n\r\n")


async def send_many_params(host):
    params = {f"k{number}": 0 for number in range(500_000)}
    await _keep_reconnecting(host, _post(host, "tools/list", None, encode(params)))


async def _keep_reconnecting(host, data):
    while True:
        link = await host.connect()
        with contextlib.suppress(ConnectionError):
            await link.send(data)
        link.transport.abort()


async def keep_a_tool_computing(host, tool="compute", seconds=0.02, connections=8):
    await _keep_asking(host, connections, "tools/call", name=tool, arguments={"seconds": seconds})


async def flood_the_calculator(host):
    await _keep_asking(host, 32, "tools/call", name="calculator", arguments={"expression": "sqrt(2) * sin(1) + ln(3)"})


async def start_a_process_for_each_call(host):
    async def visit():
        while True:
            session = await HttpHost(host.port, token=host.token).greet()
            try:
                await session.echo()
            finally:
                session.vanish()

    await asyncio.gather(*(visit() for _ in range(4)))


async def say_nothing(host, connections=2000):
    for _ in range(connections):
        await host.connect()


async def leave_questions_unanswered(host):
    meta = ENVELOPE | {"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}}
    params = {"name": "b_ask", "arguments": {"text": "x"}, "_meta": meta}
    for _ in range(4200):
        await host.exchange({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


async def mistype_names(host, name="b_recrod_1234"):
    async def mistype():
        while True:
            params = {"name": name, "_meta": ENVELOPE}
            await host.exchange({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})

    await asyncio.gather(*(mistype() for _ in range(30)))


async def call_a_tool_that_hangs(host):
    while True:
        await asyncio.gather(*(host.call("stuck") for _ in range(4)))
        await asyncio.sleep(0.01)
