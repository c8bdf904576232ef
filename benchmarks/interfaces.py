"""One call through Python, `Hub.connect` and the command line, beside the clients of FastMCP and the SDK."""

import asyncio
import subprocess
import sys
from pathlib import Path

import fastmcp
import mcp

from benchmarks.harness import Row, amedian_ms, median_ms
from benchmarks.load import serving, upstream
from requisite_hub import Hub


async def clients(sdk_target, fastmcp_target, tool, arguments, seconds):
    async with mcp.Client(sdk_target, validate_tool_results=False) as one, fastmcp.Client(fastmcp_target) as other:
        return {
            name: await amedian_ms(lambda client=client: client.call_tool(tool, arguments), seconds)
            for name, client in (("sdk", one), ("fastmcp", other))
        }


async def compare(seconds):
    entry, rows = upstream(), []
    async with serving("hub", {"mcpServers": {"a": entry}}, http=True) as host:
        url = f"http://127.0.0.1:{host.port}/mcp"
        with Hub.from_file(host.config) as hub, Hub.connect(url) as connected:
            near, far = hub.requires("a"), connected.requires("a")
            for label, tool, arguments in (("", "echo", {"text": "x"}), (" for 1 MB", "blob", {"size": 10**6})):

                async def ours(tools, tool=tool, arguments=arguments):
                    assert (await tools.acall(f"a_{tool}", arguments)).raise_for_error().text

                peers = await clients(
                    mcp.StdioServerParameters(**entry), {"mcpServers": {"a": entry}}, tool, arguments, seconds
                )
                sync = median_ms(
                    lambda tool=tool, arguments=arguments: near.call(f"a_{tool}", arguments).raise_for_error().text,
                    seconds,
                )
                rows.append(Row(f"Python: a sync call{label}", "ms", sync, peers, 1 if label else 2))
                rows.append(
                    Row(
                        f"Python: an async call{label}",
                        "ms",
                        await amedian_ms(lambda: ours(near), seconds),
                        peers,
                        1 if label else 2,
                    )
                )
                peers = await clients(url, url, f"a_{tool}", arguments, seconds)
                rows.append(
                    Row(f"Hub.connect: a call{label}", "ms", await amedian_ms(lambda: ours(far), seconds), peers, 1)
                )

        def command(program, *words):
            return median_ms(
                lambda: subprocess.run(
                    [Path(sys.executable).with_name(program), *words], check=True, capture_output=True
                ),
                seconds,
            )

        theirs = {"fastmcp": command("fastmcp", "call", host.config, "echo", "text=x")}
        rows.append(
            Row(
                "Command line: call",
                "ms",
                command("requisite-hub", "call", "a_echo", "text=x", "--config", host.config),
                theirs,
                1,
            )
        )
        rows.append(
            Row(
                "Command line: --help",
                "ms",
                command("requisite-hub", "--help"),
                {"fastmcp": command("fastmcp", "--help")},
                limit=150,
            )
        )
    return rows


def measure(quick):
    return asyncio.run(compare(0.1 if quick else 0.5))
