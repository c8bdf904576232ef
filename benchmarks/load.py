"""Starts a hub or a peer, and calls it as cheaply as Python can."""

import asyncio
import contextlib
import itertools
import json
import os
import socket
import sys
import tempfile
import time
from pathlib import Path

import httptools
import msgspec
import psutil

HERE = Path(__file__).parent
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
encode, decode = msgspec.json.encode, msgspec.json.decode
_ids = itertools.count(1)


def upstream(tools=50, era="old"):
    return {"command": sys.executable, "args": ["-S", str(HERE / "upstream.py"), era, str(tools)]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def until_listening(port):
    async with asyncio.timeout(120):
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            await asyncio.sleep(0.01)


class Host:
    new = False

    async def greet(self):
        if not self.new:
            hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "load", "version": "1"}}
            await self.request("initialize", capabilities={"elicitation": {}}, **hello)
            await self.exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    async def request(self, method, /, **params):
        if self.new:
            params["_meta"] = ENVELOPE
        reply = await self.exchange({"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params})
        assert "result" in reply, reply
        return reply["result"]

    async def call(self, tool, /, **arguments):
        return await self.request("tools/call", name=tool, arguments=arguments)

    async def echo(self, tool="a_echo"):
        word = str(next(_ids))
        assert (result := await self.call(tool, text=word))["content"][0]["text"] == word, result


class PipeHost(Host):
    def __init__(self, process):
        self.process, self.waiting, self.notices = process, {}, 0
        self.reading = asyncio.create_task(self.read())

    async def read(self):
        while line := await self.process.stdout.readline():
            message = decode(line)
            if "method" not in message:
                self.waiting.pop(message["id"]).set_result(message)
            elif "id" in message:
                self.process.stdin.write(
                    encode({"jsonrpc": "2.0", "id": message["id"], "result": {"action": "decline"}}) + b"\n"
                )
            else:
                self.notices += 1

    async def exchange(self, message):
        self.process.stdin.write(encode(message) + b"\n")
        if "id" in message:
            return await self.waiting.setdefault(message["id"], asyncio.get_running_loop().create_future())
        return None


class _Socket(asyncio.Protocol):
    """One kept-alive connection. httptools calls the `on_` methods."""

    def connection_made(self, transport):
        self.transport, self.parser, self.done = transport, httptools.HttpResponseParser(self), None

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id":
            self.session = value.decode()

    def on_body(self, body):
        self.body.append(body)

    def on_message_complete(self):
        if not self.done.done():
            self.done.set_result(b"".join(self.body))

    def connection_lost(self, error):
        if self.done and not self.done.done():
            self.done.set_exception(ConnectionError("the connection closed"))

    def send(self, data):
        self.body, self.session, self.done = [], None, asyncio.get_running_loop().create_future()
        self.transport.write(data)
        return self.done


class HttpHost(Host):
    def __init__(self, port, new=False, token=None):
        self.port, self.new, self.sockets, self.idle = port, new, [], []
        self.token = token
        self.headers = f"host: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n"
        self.headers += "accept: application/json, text/event-stream\r\n"
        self.headers += f"authorization: Bearer {token}\r\n" if token else ""

    async def connect(self):
        self.sockets.append((await asyncio.get_running_loop().create_connection(_Socket, "127.0.0.1", self.port))[1])
        return self.sockets[-1]

    async def exchange(self, message):
        body, headers = encode(message), self.headers
        if self.new:
            headers += f"mcp-protocol-version: 2026-07-28\r\nmcp-method: {message['method']}\r\n"
            headers += f"mcp-name: {name}\r\n" if (name := message["params"].get("name")) else ""
        self.idle = (
            [link for link in self.idle if not link.transport.is_closing()]
            if self.idle and self.idle[-1].transport.is_closing()
            else self.idle
        )
        link = self.idle.pop() if self.idle else await self.connect()
        answer = await link.send(f"POST /mcp HTTP/1.1\r\n{headers}content-length: {len(body)}\r\n\r\n".encode() + body)
        self.idle.append(link)
        if link.session and message["method"] == "initialize":
            self.headers += f"mcp-session-id: {link.session}\r\nmcp-protocol-version: 2025-11-25\r\n"
        return answer and decode(answer if answer.startswith(b"{") else answer.rpartition(b"\ndata:")[2])

    async def listen(self):
        """Hold a stream open, as an idle host does."""
        (await self.connect()).send(f"GET /mcp HTTP/1.1\r\n{self.headers}\r\n".encode()).cancel()

    def vanish(self):
        for link in self.sockets:
            link.transport.abort()


@contextlib.asynccontextmanager
async def child(*command, **options):
    process = await asyncio.create_subprocess_exec(*map(str, command), limit=2**30, cwd=HERE.parent, **options)
    try:
        yield process
    finally:
        family = psutil.Process(process.pid).children(recursive=True) if process.returncode is None else []
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        await process.wait()


@contextlib.asynccontextmanager
async def serving(subject, config, *, http=False, new=False, token=None, folder=None):
    """A host connected to `hub`, `direct` (server a alone) or a peer. It has the subject's `usage` and `config`."""
    with tempfile.TemporaryDirectory() as scratch:
        path, port = Path(folder or scratch, "config.json"), free_port()
        path.write_text(json.dumps(config))
        if subject == "direct":
            command = [config["mcpServers"]["a"]["command"], *config["mcpServers"]["a"]["args"]]
        elif subject == "hub":
            command = [
                sys.executable,
                "-m",
                "requisite_hub",
                "serve",
                "--config",
                path,
                *(["--http", "--port", port] if http else []),
            ]
        else:
            command = [sys.executable, "-m", "benchmarks.peers", subject, path, *([port] if http else [])]
        pipes = {
            "stdin": asyncio.subprocess.PIPE,
            "stdout": asyncio.subprocess.PIPE,
            "stderr": asyncio.subprocess.DEVNULL,
        }
        async with child(*command, env=os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}, **pipes) as process:
            if http:
                await until_listening(port)
            host = HttpHost(port, new, token) if http else PipeHost(process)
            host.config, host.usage = path, psutil.Process(process.pid)
            yield await host.greet()
            if http:
                host.vanish()


async def per_second(action, seconds, callers=32):
    async def caller(end):
        count = 0
        while time.perf_counter() < end:
            await action()
            count += 1
        return count

    await asyncio.gather(*(caller(time.perf_counter() + seconds / 4) for _ in range(callers)))
    start = time.perf_counter()
    return sum(await asyncio.gather(*(caller(start + seconds) for _ in range(callers)))) / (time.perf_counter() - start)
