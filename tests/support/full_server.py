"""A server on the official SDK that uses the whole protocol, in whichever era it is greeted.

Usage: full_server.py NAME [streamable-http|sse PORT]
"""

import asyncio
import json
import sys
import warnings

from mcp import UrlElicitationRequiredError
from mcp.server.mcpserver import Context, MCPServer
from mcp_types import (
    Completion,
    ElicitRequestURLParams,
    EmptyResult,
    InputRequiredResult,
    Request,
    ResourceLink,
    SubscribeRequestParams,
    UnsubscribeRequestParams,
)
from pydantic import TypeAdapter

warnings.simplefilter("ignore")
NAME = sys.argv[1]
server = MCPServer(NAME, log_level="ERROR")
state = {"subscribed": set(), "cancelled": 0, "waiting": 0, "count": 0, "visited": False}


def is_new(ctx):
    return ctx.request_context.protocol_version >= "2026"


@server.tool(meta={"ui": {"resourceUri": "ui://app/page"}})
async def ask(method: str, params: dict, ctx: Context, delay: float = 0) -> str | InputRequiredResult:
    """Put any question to the client, and return its answer."""
    if not is_new(ctx):
        await asyncio.sleep(delay)
        extra = {"elicitationId": "page-1"} if params.get("mode") == "url" else {}
        request = Request[dict, str](method=method, params=params | extra)
        channel = ctx.session._request_outbound  # The typed calls would each need their own branch here.
        return json.dumps(await channel.send_raw_request(request.method, request.params))
    if ctx.input_responses:
        assert ctx.request_state == f"state of {NAME}"
        return ctx.input_responses["it"].model_dump_json(by_alias=True, exclude_none=True)
    wanted = {"inputRequests": {"it": {"method": method, "params": params}}, "requestState": f"state of {NAME}"}
    return TypeAdapter(InputRequiredResult).validate_python(wanted)


@server.tool()
def needs_a_visit() -> str:
    """Fail the first time, with the old era's error that sends the user to a page."""
    if not state["visited"]:
        state["visited"] = True
        raise UrlElicitationRequiredError(
            [ElicitRequestURLParams(message="Go", url="https://example.com/go", elicitation_id="1")]
        )
    return "visited"


@server.tool()
async def talk(ctx: Context) -> str:
    await ctx.debug(f"{NAME} whispers")
    await ctx.error(f"{NAME} shouts")
    return "talked"


@server.tool()
async def wait(seconds: float = 600) -> str:
    state["waiting"] += 1
    try:
        await asyncio.sleep(seconds)
    finally:
        state["cancelled"] += 1
    return "woke"


@server.tool()
def facts() -> str:
    state["count"] += 1
    return json.dumps(state, default=sorted)


@server.tool()
def blob(size: int) -> str:
    return "x" * size


@server.tool()
async def touch(uri: str, ctx: Context) -> str:
    if is_new(ctx):
        await ctx.notify_resource_updated(uri)
    elif uri in state["subscribed"]:
        await ctx.session.send_resource_updated(uri)
    return "touched"


@server.tool()
async def add_prompt(ctx: Context) -> str:
    server.prompt(name="late")(lambda: "Better late.")
    await (ctx.notify_prompts_changed() if is_new(ctx) else ctx.session.send_prompt_list_changed())
    return "added"


@server.tool(structured_output=False)
def link() -> ResourceLink:
    return ResourceLink(name="readme", uri="docs://readme")


@server.prompt()
def greet(who: str) -> str:
    return f"{NAME} greets {who}"


server.resource("docs://readme", name="readme")(lambda: f"readme of {NAME}")
server.resource("ui://app/page", name="page")(lambda: f"page of {NAME}")
server.resource(f"{NAME}://own", name="own")(lambda: f"own of {NAME}")
server.resource("docs://pages/{page}", name="pages")(lambda page: f"page {page} of {NAME}")


@server.completion()
async def complete(ref, argument, context):
    return Completion(values=[f"{argument.value}-{NAME}-{getattr(ref, 'name', None) or ref.uri}"])


async def subscribe(ctx, params):
    state["subscribed"].add(params.uri)
    return EmptyResult()


async def unsubscribe(ctx, params):
    state["subscribed"].discard(params.uri)
    return EmptyResult()


server._lowlevel_server.add_request_handler("resources/subscribe", SubscribeRequestParams, subscribe)
server._lowlevel_server.add_request_handler("resources/unsubscribe", UnsubscribeRequestParams, unsubscribe)
if len(sys.argv) > 2:
    server.run(sys.argv[2], host="127.0.0.1", port=int(sys.argv[3]))
else:
    server.run()
