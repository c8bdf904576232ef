"""What the hub is compared with, each set up to be as fast as we could make it: uvloop, kept connections, JSON replies.

Usage: peers.py fastmcp|sdk|functions CONFIG [PORT]
"""

import contextlib
import json
import sys
from pathlib import Path

import uvloop

KIND, SERVERS = sys.argv[1], json.loads(Path(sys.argv[2]).read_text()).get("mcpServers", {})
PORT = int(sys.argv[3]) if len(sys.argv) > 3 else None


async def run_fastmcp(server):
    over_http = {"transport": "http", "host": "127.0.0.1", "port": PORT, "json_response": True} if PORT else {}
    await server.run_async(show_banner=False, log_level="ERROR", **over_http)


async def functions(stack):
    from fastmcp import FastMCP

    from benchmarks.functions import awaited, plain

    await run_fastmcp(FastMCP("functions", tools=[plain, awaited]))


async def fastmcp(stack):
    from fastmcp import FastMCP
    from fastmcp.server import create_proxy
    from fastmcp.server.providers.proxy import StatefulProxyClient

    front = FastMCP("front")
    for name, entry in SERVERS.items():
        client = await stack.enter_async_context(StatefulProxyClient({"mcpServers": {name: entry}}))
        front.mount(create_proxy(client), namespace=name)
    await run_fastmcp(front)


async def sdk(stack):
    """Tools only, and no policy: the least that the SDK's typed server and client can relay with."""
    import uvicorn
    from mcp import Client, StdioServerParameters, stdio_server
    from mcp.server import Server
    from mcp_types import ListToolsResult

    clients, listing = {}, ListToolsResult(tools=[])
    for name, entry in SERVERS.items():
        connecting = Client(entry.get("url") or StdioServerParameters(**entry), validate_tool_results=False)
        clients[name] = await stack.enter_async_context(connecting)
        listing.tools += [
            t.model_copy(update={"name": f"{name}_{t.name}"}) for t in (await clients[name].list_tools()).tools
        ]

    async def on_list(context, params):
        return listing

    async def on_call(context, params):
        server, _, tool = params.name.partition("_")
        return await clients[server].call_tool(tool, params.arguments)

    front = Server("front", on_list_tools=on_list, on_call_tool=on_call, get_tool_input_schema=lambda name: None)
    if PORT:
        await uvicorn.Server(
            uvicorn.Config(front.streamable_http_app(json_response=True), port=PORT, log_level="error")
        ).serve()
    else:
        await front.run(*await stack.enter_async_context(stdio_server()), front.create_initialization_options())


async def main():
    async with contextlib.AsyncExitStack() as stack:
        await {"fastmcp": fastmcp, "sdk": sdk, "functions": functions}[KIND](stack)


uvloop.run(main())
