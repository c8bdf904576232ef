"""What one caller or server can cost the others, and what callers cost the hub."""

import asyncio
import functools
import json
import sys
import tempfile
import time
from pathlib import Path

import uvloop

from benchmarks import neighbours
from benchmarks.harness import Row
from benchmarks.load import HERE, HttpHost, child, free_port, per_second, serving, until_listening, upstream
from requisite_hub._runtime.descriptors import raise_descriptor_limit

FUNCTIONS = """
import time
from requisite_hub import tool

def compute(seconds: float):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))

async def acompute(seconds: float):
    compute(seconds)

def setup(hub):
    hub.add(tool(lambda: time.sleep(3600), name="stuck", timeout=0.05))
    hub.add(tool(compute))
    hub.add(tool(acompute))
"""
CALLERS = {
    "requests of 60 MB": neighbours.send_huge_requests,
    "requests of 60 MB to the hub's own tool": functools.partial(neighbours.send_huge_requests, tool="hub_status"),
    "unread results of 30 MB": neighbours.read_nothing,
    "results of 30 MB": neighbours.read_huge_results,
    "many results of 1 MB": neighbours.read_many_large_results,
    "results of 100,000 rows": neighbours.read_many_rows,
    "lists of 5,000 tools": neighbours.read_huge_lists,
    "resources of 30 MB": neighbours.read_huge_resources,
    "floods of progress": neighbours.hear_floods_of_progress,
    "small calls on 50 connections": functools.partial(neighbours.flood_with_small_calls, connections=50),
    "small calls on 500 connections": neighbours.flood_with_small_calls,
    "hub_status on 100 connections": neighbours.flood_with_status_calls,
    "new sessions on 100 connections": neighbours.open_sessions_without_end,
    "junk on 200 connections": neighbours.send_junk,
    "an expired token on 200 connections": neighbours.show_an_expired_token,
    "2,000 silent connections": neighbours.say_nothing,
    "unanswered questions": neighbours.leave_questions_unanswered,
    "mistyped names among 5,000 tools": neighbours.mistype_names,
    "a Python tool that hangs": neighbours.call_a_tool_that_hangs,
    "Python tools that compute for 20 ms": neighbours.keep_a_tool_computing,
    "async tools that compute for 20 ms": functools.partial(neighbours.keep_a_tool_computing, tool="acompute"),
    "a Python tool that computes for 10 s": functools.partial(
        neighbours.keep_a_tool_computing, seconds=10, connections=1
    ),
    "the calculator on 32 connections": neighbours.flood_the_calculator,
    "a server's process for each call": neighbours.start_a_process_for_each_call,
    "names of 8 KB": functools.partial(neighbours.mistype_names, name="b_record_" * 900),
    "bodies in chunks of one byte": neighbours.send_byte_by_byte,
    "requests with 500,000 parameters": neighbours.send_many_params,
}
SERVERS = {"a server that floods stdout": "noise\n", "a server that floods pings": neighbours.PING}


def tokens(*names):
    return {"tokens": {name: {"token": f"{name}-token", "secrets": {"KEY": f"{name}-key"}} for name in names}}


async def well_behaved(host, seconds):
    """Calls a second, and the longest call in milliseconds."""
    longest = 0

    async def call():
        nonlocal longest
        started = time.perf_counter()
        await host.echo()
        longest = max(longest, time.perf_counter() - started)

    return await per_second(call, seconds, callers=8), longest * 1000


async def beside_neighbours(seconds):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "functions.py").write_text(FUNCTIONS)
        servers = {"a": upstream(), "b": upstream(5000), "calculator": {"builtin": "calculator"}}
        config = {"mcpServers": servers, "auth": tokens("good", "bad"), "modules": ["functions.py"]}
        for what, neighbour in (CALLERS | SERVERS).items():
            async with serving("hub", config, http=True, new=True, token="good-token", folder=folder) as host:
                await HttpHost(host.port, new=True, token="bad-token").echo("b_echo")
                alone, _ = await well_behaved(host, seconds / 2)
                if what in SERVERS:
                    flood = {"flood": neighbours.flooding_server(neighbour)}
                    host.config.write_text(json.dumps(config | {"mcpServers": servers | flood}))
                    await asyncio.sleep(2)
                    rate, longest = await well_behaved(host, seconds)
                else:
                    async with neighbours.misbehaving(neighbour, host.port, "bad-token"):
                        await asyncio.sleep(0.2)
                        rate, longest = await well_behaved(host, seconds)
            rows.append(Row(f"A caller beside {what}", "calls/s", rate, {"alone": alone}, 0.5))
            rows.append(Row(f"Its longest call beside {what}", "ms", longest, limit=100))
    return rows


async def large_request(_seconds):
    async with serving("hub", {"mcpServers": {"a": upstream()}}, http=True, new=True) as host:
        await host.echo()
        answer = await (await host.connect()).send(neighbours.request(host, "a_echo", neighbours.empty_lists(60)))
        assert b'"text": "x"' in answer, answer
        status = Path(f"/proc/{host.usage.pid}/status").read_text()
        return [
            Row(
                "Peak memory, relaying a 60 MB request",
                "MB",
                int(status.split("VmHWM:")[1].split()[0]) / 1e3,
                limit=200,
            )
        ]


async def many_callers(_seconds):
    port = free_port()
    names = [f"caller{number}" for number in range(380)]
    entry = {"type": "http", "url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Key": "${caller.secrets.KEY}"}}
    config = {"mcpServers": {"a": entry}, "auth": tokens(*names), "audit": False, "limits": {"connections": 1000}}
    async with child(sys.executable, HERE / "upstream.py", "old", 95, port):
        await until_listening(port)
        async with serving("hub", config, http=True, token=f"{names[0]}-token") as first:

            async def arrive(some):
                """CPU seconds and bytes of memory that each of these callers costs."""
                before = sum(first.usage.cpu_times()[:2]), first.usage.memory_info().rss
                for name in some:
                    host = await HttpHost(first.port, token=f"{name}-token").greet()
                    await host.request("tools/list")
                    await host.echo()
                    host.vanish()
                await asyncio.sleep(0.2)
                after = sum(first.usage.cpu_times()[:2]), first.usage.memory_info().rss
                return [(now - then) / len(some) for now, then in zip(after, before, strict=True)]

            await arrive(names[:120])
            seconds, _ = await arrive(names[120:180])
            _, memory = await arrive(names[180:])
    return [
        Row("Processor time for a new caller beside 120 sessions", "ms", seconds * 1000, limit=10),
        Row("Memory for each caller of a server with 100 tools", "KB", memory / 1e3, limit=30),
    ]


def measure(quick):
    raise_descriptor_limit()
    for part in (beside_neighbours, large_request, many_callers):
        yield from uvloop.run(part(0.5 if quick else 3))
