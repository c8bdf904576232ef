"""Many servers, tools and hosts, and very large results."""

import asyncio
import json
import resource
import time

import uvloop

from benchmarks.harness import Row, amedian_ms
from benchmarks.load import HttpHost, decode, per_second, serving, upstream
from benchmarks.relay import side_by_side


async def many_servers(quick):
    servers, each = (7, 10) if quick else (70, 67)
    config = {"mcpServers": {f"s{number}" if number else "a": upstream(each) for number in range(servers)}}
    total, figures = servers * (each + 5), {}

    async def listed(host):
        return len((await host.request("tools/list"))["tools"])

    async with serving("hub", config) as host:  # A first start saves the catalogs.
        while await listed(host) < total:
            await asyncio.sleep(0.05)
    for subject in ("hub", "sdk"):
        started = time.perf_counter()
        async with serving(subject, config) as host:
            while await listed(host) < total:
                await asyncio.sleep(0.05)
            figures[subject] = found = {"start": (time.perf_counter() - started) * 1000}
            await asyncio.sleep(2 if subject == "hub" else 0)
            found |= {
                "list": await amedian_ms(lambda host=host: listed(host), 0.3),
                "call": await amedian_ms(host.echo, 0.3),
            }
            if subject == "hub":
                rows = await idle_and_reload(host, config, servers, 1 if quick else 10)
    named = {"start": "start to tool list", "list": "list", "call": "one call"}
    return [
        side_by_side(f"{servers} servers, {total:,} tools: {what}", "ms", figures, 1, key)
        for key, what in named.items()
    ] + rows


async def idle_and_reload(host, config, servers, seconds):
    before = sum(host.usage.cpu_times()[:2])
    await asyncio.sleep(seconds)
    idle = (sum(host.usage.cpu_times()[:2]) - before) / seconds * 100
    started = time.perf_counter()
    host.config.write_text(json.dumps({"mcpServers": {**config["mcpServers"], "added": upstream()}}))
    while not any(tool["name"] == "added_echo" for tool in (await host.request("tools/list"))["tools"]):
        await asyncio.sleep(0.05)
    reload = (time.perf_counter() - started) * 1000
    return [
        Row(f"{servers} servers: idle", "% of a core", idle, limit=0.5),
        Row(f"{servers} servers: from saving the config to a new server's tools", "ms", reload),
    ]


async def many_hosts(quick):
    count, figures = 50 if quick else 1000, {}
    for subject in ("hub", "sdk"):
        shared = upstream() | ({"isolation": "caller"} if subject == "hub" else {})  # One process, as the peer has.
        async with serving(subject, {"mcpServers": {"a": shared}}, http=True) as first:
            await first.echo()
            before = first.usage.memory_info().rss
            hosts = [await HttpHost(first.port).greet() for _ in range(count)]
            for host in hosts:
                await host.listen()
            await asyncio.sleep(0.5)
            figures[subject] = {"memory": (first.usage.memory_info().rss - before) / 1e6}
            turns = iter(hosts * 10_000)
            figures[subject]["rate"] = await per_second(
                lambda turns=turns: next(turns).echo(), 0.2 if quick else 2, count
            )
            for host in hosts:
                host.vanish()
    memory = side_by_side(f"{count:,} idle hosts: memory added", "MB", figures, None, "memory")
    memory.limit = 50
    return [memory, side_by_side(f"{count:,} busy hosts: calls", "calls/s", figures, 1, "rate")]


async def large_results(quick):
    sizes, figures = (100, 500_000, 5_000_000) if quick else (100, 5_000_000, 50_000_000), {}
    config = {"mcpServers": {"a": upstream(), "b": upstream()}}
    for subject in ("hub", "sdk"):
        async with serving(subject, config, http=True) as host:

            async def fetch(size, host=host):
                assert len((await host.call("a_blob", size=size))["content"][0]["text"]) == size

            figures[subject] = {size: await amedian_ms(lambda size=size: fetch(size), 0.3) for size in sizes}
            if subject == "hub":
                stall = await longest_wait(host, sizes[-1])
    rows = [side_by_side(f"HTTP: a result of {size:,} bytes", "ms", figures, 1, size) for size in sizes]
    message = json.dumps({"text": "y" * sizes[-1]})
    started = time.perf_counter()
    json.loads(message)
    parse = (time.perf_counter() - started) * 1000
    growth = Row(
        "Time for ten times the result", "times", figures["hub"][sizes[2]] / figures["hub"][sizes[1]], limit=15
    )
    return [
        *rows,
        growth,
        Row(f"Others' longest wait during a result of {sizes[-1]:,} bytes", "ms", stall, {"parsing it": parse}, 1),
    ]


async def longest_wait(host, size):
    """The large result goes to another process, so that reading it does not hold up the one that measures."""
    request = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "a_blob", "arguments": {"size": size}}}
    )
    headers = [word for line in host.headers.strip().split("\r\n") for word in ("-H", line)]
    command = (
        "curl",
        "-s",
        "-o",
        "/dev/null",
        "-w",
        "%{size_download}",
        *headers,
        "-d",
        request,
        f"http://127.0.0.1:{host.port}/mcp",
    )
    process, longest = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE), 0
    while process.returncode is None:
        started = time.perf_counter()
        await host.echo("b_echo")
        longest = max(longest, time.perf_counter() - started)
    assert decode(await process.stdout.read()) > size
    return longest * 1000


def measure(quick):
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, hard := resource.getrlimit(resource.RLIMIT_NOFILE)[1]), hard))
    for part in (many_servers, many_hosts, large_results):
        yield from uvloop.run(part(quick))
