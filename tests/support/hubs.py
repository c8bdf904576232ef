"""Starts hubs as their users do, and connects the official client to them."""

import asyncio
import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
HUB = [sys.executable, "-m", "requisite_hub"]
OLD, NEW = "legacy", "2026-07-28"
"""The official client's `mode` for each era."""


def server(name="test", *, settings=None, **options):
    """An `mcpServers` entry for support/server.py, which documents the options."""
    arguments = ["-S", str(HERE / "server.py"), json.dumps({"name": name, **options}, default=str)]
    return {"command": sys.executable, "args": arguments, **(settings or {})}


def write_config(folder, file="hub.json", /, **config):
    path = Path(folder) / file
    path.write_text(json.dumps(config, indent=1, default=str))
    return path


def cli(*arguments, **options):
    command = [*HUB, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, **{"input": "", **options})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(check, seconds=20):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


async def auntil(check, seconds=20):
    """The same, for a plain or async `check`, without blocking the test's loop."""
    async with asyncio.timeout(seconds):
        while True:
            value = check()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def running(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


@contextlib.contextmanager
def http_hub(config, *arguments, **options):
    """`serve --http`. Yields the process, with its `url` and the path of its `log`."""
    log = Path(config).with_name(f"hub-{time.monotonic_ns()}.log")
    command = [*HUB, "serve", "--http", "--port", "0", "--config", config, *arguments]
    with log.open("w") as errors, running(command, stderr=errors, **options) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"https?://\S+/mcp", log.read_text())

        process.url, process.log = until(address, 60)[0], log
        yield process


@contextlib.asynccontextmanager
async def host(config, transport="stdio", era=OLD, *arguments, **client_options):
    """The official client, connected to a hub on this config."""
    from mcp import Client, StdioServerParameters

    with contextlib.ExitStack() as stack:
        if transport == "http":
            target = stack.enter_context(http_hub(config, *arguments)).url
        else:
            words = [*HUB[1:], "serve", "--config", str(config), *arguments]
            target = StdioServerParameters(command=HUB[0], args=words, env=dict(os.environ))
        async with Client(target, mode=era, **client_options) as client:
            yield client


def text_of(result):
    return "".join(block.text for block in result.content)


def journal(path, *words):
    """The lines of a test server's journal that have all these words."""
    lines = Path(path).read_text().splitlines() if Path(path).exists() else []
    return [line for line in lines if set(words) <= set(line.split())]


VERSION_OF = {"old": "2025-11-25", "new": "2026-07-28"}


def full_server(name, era, **settings):
    """An `mcpServers` entry for support/full_server.py."""
    return {
        "command": sys.executable,
        "args": [str(HERE / "full_server.py"), name],
        "protocol": VERSION_OF[era],
        **settings,
    }


@contextlib.contextmanager
def remote_server(name, transport="streamable-http", port=None):
    """support/full_server.py on loopback. Yields its address."""
    port = port or free_port()
    with running(
        [sys.executable, HERE / "full_server.py", name, transport, port], stdout=subprocess.DEVNULL
    ) as process:
        until(lambda: listening(port), 60)
        yield f"http://127.0.0.1:{port}/{'sse' if transport == 'sse' else 'mcp'}"
        process.kill()
