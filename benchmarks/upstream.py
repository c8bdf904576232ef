"""An MCP server that costs next to nothing, so that a figure shows what stands in front of it.

Usage: upstream.py ERA TOOLS [PORT], where ERA is old or both. Without a port it serves stdio.
"""

import functools
import json
import sys

BOTH, EXTRA = sys.argv[1] == "both", int(sys.argv[2])
FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}}
ABOUT = {"capabilities": {"tools": {}, "prompts": {}, "resources": {}}}


def tool(name, **takes):
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in takes.items()}}
    return {
        "name": name,
        "description": f"Looks up a {name} by its key. " * 4,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": True},
    }


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


@functools.lru_cache(maxsize=4)
def bulk(name, size):
    """Made once, as JSON."""
    rows = ({"id": n, "label": f"item {n}", "share": n / 3, "tags": ["x", "y"]} for n in range(size))
    return json.dumps(text("y" * size) if name == "blob" else text("rows", structuredContent={"rows": list(rows)}))


@functools.cache
def book():
    return json.dumps({"contents": [{"uri": "bench://book", "text": "y" * 30 * 2**20}]})


TOOLS = [tool(name, text="string") for name in ("echo", "steps", "ask")] + [
    tool(name, size="integer") for name in ("blob", "rows")
]
FIXED = {
    "tools/list": {"tools": TOOLS + [tool(f"record_{n}", key="string", limit="integer") for n in range(EXTRA)]},
    "prompts/list": {"prompts": [{"name": "greet"}]},
    "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hello"}}]},
    "resources/list": {"resources": [{"uri": "bench://page", "name": "page"}, {"uri": "bench://book", "name": "book"}]},
    "resources/templates/list": {"resourceTemplates": []},
    "resources/read": {"contents": [{"uri": "bench://page", "text": "Hello"}]},
    "ping": {},
}


def frame(request_id, result, modern=False):
    body = result if isinstance(result, str) else json.dumps(result)
    if modern:
        body = '{"resultType":"complete","ttlMs":0,"cacheScope":"private",' + body[1:]
    return f'{{"jsonrpc":"2.0","id":{json.dumps(request_id)},"result":{body}}}\n'


def answer(message):
    """The lines to send back."""
    method, params, request_id = message.get("method"), message.get("params") or {}, message.get("id")
    modern = BOTH and "io.modelcontextprotocol/protocolVersion" in params.get("_meta", ())
    if method is None:  # The answer to a question, whose id holds that of the call.
        return frame(json.loads(request_id[1:]), text(message["result"]["action"]))
    if request_id is None:
        return ""
    if method == "tools/call":
        name, arguments = params["name"], params.get("arguments") or {}
        if name == "ask":
            return (
                json.dumps(
                    {
                        "jsonrpc": "2.0",
                        "id": f"q{json.dumps(request_id)}",
                        "method": "elicitation/create",
                        "params": FORM,
                    }
                )
                + "\n"
            )
        reply = frame(
            request_id, bulk(name, arguments["size"]) if "size" in arguments else text(arguments["text"]), modern
        )
        count = arguments.get("count", 3) if name == "steps" else 0
        steps = ({"progressToken": params["_meta"]["progressToken"], "progress": n + 1} for n in range(count))
        return (
            "".join(
                json.dumps({"jsonrpc": "2.0", "method": "notifications/progress", "params": step}) + "\n"
                for step in steps
            )
            + reply
        )
    if method == "initialize":
        return frame(
            request_id,
            {"protocolVersion": params["protocolVersion"], "serverInfo": {"name": "bench", "version": "1"}, **ABOUT},
        )
    if method == "server/discover" and modern:
        return frame(request_id, {"supportedVersions": ["2026-07-28"], **ABOUT}, modern)
    if method == "resources/read" and params["uri"] == "bench://book":
        return frame(request_id, book(), modern)
    if method in FIXED:
        return frame(request_id, FIXED[method], modern)
    return (
        json.dumps({"jsonrpc": "2.0", "id": request_id, "error": {"code": -32601, "message": "Method not found"}})
        + "\n"
    )


async def application(scope, receive, send):
    body = answer(json.loads((await receive())["body"])).encode() if scope["method"] == "POST" else b""
    status = 405 if scope["method"] != "POST" else 200 if body else 202
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


if len(sys.argv) > 3:
    import uvicorn

    uvicorn.run(application, port=int(sys.argv[3]), lifespan="off", log_level="error")
else:
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(answer(json.loads(line)).encode())
        sys.stdout.buffer.flush()
