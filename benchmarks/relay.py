"""The hub as a relay, beside FastMCP's proxy and a bare relay on the SDK."""

import statistics
import sys
import time

import uvloop

from benchmarks.harness import Row, amedian_ms
from benchmarks.load import HERE, child, free_port, per_second, serving, until_listening, upstream

PEERS = ("fastmcp", "sdk")


def side_by_side(what, unit, figures, target, key=None):
    chosen = {
        name: found if key is None else found[key] for name, found in figures.items() if key is None or key in found
    }
    return Row(what, unit, chosen.pop("hub"), chosen, target)


async def bulk(host, prefix, seconds):
    async def blob():
        assert len((await host.call(f"{prefix}blob", size=10**6))["content"][0]["text"]) == 10**6

    async def rows():
        assert len((await host.call(f"{prefix}rows", size=2000))["structuredContent"]["rows"]) == 2000

    return {"blob": await amedian_ms(blob, seconds), "rows": await amedian_ms(rows, seconds)}


async def beyond_tools(host, seconds):
    async def steps():
        await host.request(
            "tools/call", name="a_steps", arguments={"text": "x"}, _meta={"progressToken": time.perf_counter_ns()}
        )

    async def ask():
        assert (await host.call("a_ask", text="x"))["content"][0]["text"] == "decline"

    uri = (await host.request("resources/list"))["resources"][0]["uri"]
    actions = {
        "progress": steps,
        "prompt": lambda: host.request("prompts/get", name="a_greet"),
        "resource": lambda: host.request("resources/read", uri=uri),
        "question": ask,
    }
    return {name: await amedian_ms(action, seconds) for name, action in actions.items()}


async def over_stdio(seconds):
    config, figures = {"mcpServers": {"a": upstream(), "b": upstream()}}, {}
    async with serving("direct", config) as host:
        floor = await bulk(host, "", seconds)
    for subject in ("hub", *PEERS):
        async with serving(subject, config) as host:  # The start that is timed is the second.
            await host.request("tools/list")
        started = time.perf_counter()
        async with serving(subject, config) as host:
            assert len((await host.request("tools/list"))["tools"]) >= 110
            figures[subject] = found = {"start": (time.perf_counter() - started) * 1000}
            found["rate"], found["call"] = (
                await per_second(host.echo, seconds),
                await amedian_ms(host.echo, seconds / 2),
            )
            found["memory"] = host.usage.memory_info().rss / 1e6
            found["list"] = await amedian_ms(lambda host=host: host.request("tools/list"), seconds / 2)
            found |= {name: max(ms - floor[name], 0.01) for name, ms in (await bulk(host, "a_", seconds)).items()}
            found |= await beyond_tools(host, seconds / 3) if subject != "sdk" else {}
    described = {
        "rate": ("stdio: calls", "calls/s", 40),
        "call": ("stdio: one call", "ms", 5),
        "list": ("stdio: list 110 tools", "ms", 4),
        "blob": ("stdio: time added to 1 MB of text", "ms", 2),
        "rows": ("stdio: time added to 2,000 rows", "ms", 4),
        "progress": ("stdio: a call with 3 progress notices", "ms", 1),
        "question": ("stdio: a call with an elicitation", "ms", 1),
        "prompt": ("stdio: get a prompt", "ms", 1),
        "resource": ("stdio: read a resource", "ms", 1),
        "start": ("Start to tool list", "ms", 4),
        "memory": ("Resident memory", "MB", 2),
    }
    return [side_by_side(what, unit, figures, target, key) for key, (what, unit, target) in described.items()]


async def rate(subject, config, seconds, tool="a_echo", **options):
    async with serving(subject, config, **options) as host:
        return await per_second(lambda: host.echo(tool), seconds)


async def over_http(seconds):
    port = free_port()
    cases = [
        ("HTTP: calls", 10, upstream(), False),
        ("HTTP, new era: calls", 6, upstream(era="both"), True),
        ("HTTP, remote server: calls", 10, {"type": "http", "url": f"http://127.0.0.1:{port}/mcp"}, False),
    ]
    rows = []
    async with child(sys.executable, HERE / "upstream.py", "old", 50, port):
        await until_listening(port)
        for what, target, entry, new in cases:
            rates = {
                s: await rate(s, {"mcpServers": {"a": entry}}, seconds, http=True, new=new) for s in ("hub", *PEERS)
            }
            rows.append(side_by_side(what, "calls/s", rates, target))
    large = {}
    for subject in ("hub", *PEERS):
        async with serving(subject, {"mcpServers": {"a": upstream()}}, http=True) as host:

            async def blob(host=host):
                assert len((await host.call("a_blob", size=5 * 10**6))["content"][0]["text"]) == 5 * 10**6

            large[subject] = await amedian_ms(blob, seconds)
    team = {
        "auth": {"tokens": {"t": {"token": "benchmark", "profile": "p"}}},
        "profiles": {"p": {"allow": ["a_*"], "deny": ["a_ask"]}},
    }
    config = {"mcpServers": {"a": upstream()}, "audit": True, "metrics": True, **team}
    guarded = await rate("hub", config, seconds, http=True, token="benchmark")
    return [
        *rows,
        side_by_side("HTTP: a result of 5 MB", "ms", large, 2),
        Row("HTTP with tokens, a profile, audit and metrics", "calls/s", guarded, {"default": rows[0].ours}, 0.75),
    ]


async def capabilities(seconds):
    source = {"tool": "a.echo", "args": {"text": "{text}"}, "keep": True}
    declared = {
        "mapped": {"input": {"text": "string"}, "sources": [source]},
        "fallen": {"input": {"text": "string"}, "sources": ["dead.echo", source]},
    }
    config = {"mcpServers": {"a": upstream(), "dead": {"command": "no-such-command"}}, "capabilities": declared}
    async with serving("hub", config) as host:
        # They differ by little, so they take turns, and a slow moment of the machine falls on all alike.
        rounds = [
            [await per_second(lambda name=name: host.echo(name), seconds / 10) for name in ("a_echo", *declared)]
            for _ in range(60)
        ]
    plain, mapped, fallen = map(statistics.median, zip(*rounds, strict=True))
    return [
        Row("A mapped capability", "calls/s", mapped, {"plain call": plain}, 0.9),
        Row("A capability whose preferred source is dead", "calls/s", fallen, {"all well": mapped}, 0.9),
    ]


async def python_tools(seconds):
    config, rows = {"modules": [str(HERE / "functions.py")]}, []
    for tool, what in (("plain", "A plain Python tool"), ("awaited", "An async Python tool")):
        ours, theirs = [await rate(subject, config, seconds, tool) for subject in ("hub", "functions")]
        rows.append(Row(what, "calls/s", ours, {"fastmcp": theirs}, 5))
    return rows


def measure(quick):
    for part in (over_stdio, over_http, capabilities, python_tools):
        yield from uvloop.run(part(0.2 if quick else 1))
