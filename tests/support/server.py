"""An MCP server of either era, on the standard library alone. It starts in milliseconds and misbehaves on request.

Its one argument is a JSON object of options:

    name, era ("old" or "new"), instructions
    tools       {name: definition fields}, besides the standard ones; each echoes its arguments as JSON
    only        list just `tools`
    page        tools per page;  endless: never stop paging
    delay       seconds before it answers anything
    refuse_if   a path: exit at start while it exists
    journal     a path: gets a line for each start, call and cancellation
    tasks       offer `job`, a tool that runs only as a task
    asks        in the new era, want every call made again with a requestState
    noise       print a banner on stdout;  stubborn: ignore SIGTERM and a closed stdin
"""

import json
import os
import signal
import sys
import threading
import time

options = json.loads(sys.argv[1]) if len(sys.argv) > 1 else {}
NAME, NEW = options.get("name", "test"), options.get("era") == "new"
READ, WRITE = {"readOnlyHint": True}, {"readOnlyHint": False, "destructiveHint": False}
writing, cancelled, counter = threading.Lock(), set(), [0]


def note(*words):
    if "journal" in options:
        with open(options["journal"], "a") as journal:  # noqa: PTH123
            journal.write(" ".join(map(str, (NAME, os.getpid(), *words))) + "\n")


def write(data):
    with writing:
        sys.stdout.buffer.write(data + b"\n")
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode())


def text(value, **fields):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}], **fields}


def schema(**properties):
    return {"type": "object", "properties": {key: {"type": kind} for key, kind in properties.items()}}


def act(arguments, request):
    """Any tool does what its `then` argument says, if the `at` argument is absent or names this server."""
    then = arguments.get("then") if arguments.get("at", NAME) == NAME else None
    if then == "die":
        os._exit(1)
    if then == "hang":
        time.sleep(3600)
    if then == "freeze":
        os.kill(os.getpid(), signal.SIGSTOP)
    if then == "refuse":
        send(id=request["id"], error={"code": -32050, "message": f"{NAME} refuses", "data": {"why": "asked to"}})
    return then


def call(request):
    params = request["params"]
    name, arguments = params["name"], params.get("arguments") or {}
    if options.get("asks") and "requestState" not in params:
        return {"resultType": "input_required", "requestState": NAME}
    note("call", name, json.dumps(arguments)[:200])
    then = act(arguments, request)
    if then == "refuse":
        return None
    if then == "fail":
        return text(f"{NAME} failed", isError=True)
    if name in options.get("tools", {}):
        answer = {"server": NAME, "tool": name, "arguments": arguments}
        return text(answer, structuredContent=answer)
    return STANDARD[name][2](arguments, request)


def sleep(arguments, request):
    token = request["params"].get("_meta", {}).get("progressToken")
    for step in (1, 2, 3):
        if token is not None:
            send(method="notifications/progress", params={"progressToken": token, "progress": step, "total": 3})
        time.sleep(arguments["seconds"] / 3)
    return text("slept")


def count(arguments, request):
    counter[0] += 1
    return text(str(counter[0]))


def raw(arguments, request):
    """Write these bytes, with ID standing for the request's id, and nothing else unless `answer` is set."""
    time.sleep(arguments.get("seconds", 0))
    write(arguments["line"].replace("ID", json.dumps(request["id"])).encode("latin-1"))
    return text("answered") if arguments.get("answer") else None


def grow(arguments, request):
    options.setdefault("tools", {})[arguments["name"]] = {}
    send(method="notifications/tools/list_changed")
    return text("grown")


def shout(arguments, request):
    sys.stderr.write((arguments["text"] + "\n") * arguments.get("times", 1))
    sys.stderr.flush()
    return text("shouted")


FAULTS = {"then": "string", "at": "string"}
STANDARD = {
    "echo": (READ, {"text": "string", **FAULTS}, lambda arguments, _: text(arguments.get("text", ""))),
    "change": (WRITE, {"text": "string", **FAULTS}, lambda *_: text(f"changed by {NAME}")),
    "reply": (READ, {"result": "object"}, lambda arguments, _: arguments["result"]),
    "request": (READ, {}, lambda _, request: text(request["params"])),
    "process": (READ, {}, lambda *_: text({"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)})),  # noqa: PTH109
    "blob": (READ, {"size": "integer"}, lambda arguments, _: text("x" * arguments["size"])),
    "sleep": (READ, {"seconds": "number"}, sleep),
    "count": (WRITE, {}, count),
    "raw": (READ, {"line": "string", "answer": "boolean"}, raw),
    "grow": (WRITE, {"name": "string"}, grow),
    "shout": (READ, {"text": "string", "times": "integer"}, shout),
}


def list_tools(cursor):
    standard = {} if options.get("only") else STANDARD
    tools = [
        {"name": n, "inputSchema": schema(**takes), "annotations": hints} for n, (hints, takes, _) in standard.items()
    ]
    tools += [
        {"name": n, "inputSchema": {"type": "object"}, **fields} for n, fields in options.get("tools", {}).items()
    ]
    start, size = int(cursor or 0), options.get("page", len(tools))
    more = options.get("endless") or start + size < len(tools)
    return {"tools": tools[start : start + size], **({"nextCursor": str(start + size)} if more else {})}


def task_answer(method, params):
    """Each era's way to start a task and to look it up. The one task is done at once."""
    task, outcome = {"taskId": "1", "status": "completed"}, text(f"job of {NAME}")
    if method == "tools/list":
        return {
            "tools": [
                {"name": "job", "inputSchema": schema(), **({} if NEW else {"execution": {"taskSupport": "required"}})}
            ]
        }
    if not NEW:
        started = {"task": task} if "task" in params else text("This tool needs a task.", isError=True)
        return {"tools/call": started, "tasks/get": task, "tasks/result": outcome, "tasks/list": {"tasks": [task]}}[
            method
        ]
    if "io.modelcontextprotocol/tasks" not in params["_meta"]["io.modelcontextprotocol/clientCapabilities"].get(
        "extensions", {}
    ):
        return None
    return (
        {**task, "status": "working", "resultType": "task"} if method == "tools/call" else {**task, "result": outcome}
    )


def answer(request):
    method, params = request["method"], request.get("params") or {}
    about = {
        "capabilities": {"tools": {"listChanged": not NEW}, **({"tasks": {"list": {}}} if options.get("tasks") else {})}
    }
    about |= {"instructions": options["instructions"]} if "instructions" in options else {}
    if method == "initialize" and not NEW:
        note("initialize", json.dumps(params["capabilities"]))
        result = {"protocolVersion": params["protocolVersion"], "serverInfo": {"name": NAME, "version": "1"}, **about}
    elif method == "server/discover" and NEW:
        result = {"supportedVersions": ["2026-07-28"], **about}
    elif options.get("tasks") and method.startswith(("tools/", "tasks/")):
        if (result := task_answer(method, params)) is None:
            needs = {"requiredCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}}
            return send(id=request["id"], error={"code": -32021, "message": "Needs tasks", "data": needs})
    elif method == "tools/list":
        result = list_tools(params.get("cursor"))
    elif method == "tools/call":
        result = call(request)
    elif method == "ping":
        result = {}
    else:
        return send(id=request["id"], error={"code": -32601, "message": "Method not found"})
    if result is not None and request["id"] not in cancelled:
        send(id=request["id"], result={"resultType": "complete", **result} if NEW else result)
    return None


if "refuse_if" in options and os.path.exists(options["refuse_if"]):  # noqa: PTH110
    sys.exit(f"{NAME} refuses to start")
if options.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
note("start")
time.sleep(options.get("delay", 0))
if options.get("noise"):
    write(b"*** Welcome! ***")
for line in sys.stdin.buffer:
    message = json.loads(line)
    if message.get("method") == "notifications/cancelled":
        cancelled.add(message["params"]["requestId"])
        note("cancelled")
    elif "method" in message and "id" in message:
        sent = (message.get("params") or {}).get("arguments") or {}
        if "seconds" in sent or sent.get("then") == "hang":
            threading.Thread(target=answer, args=[message], daemon=True).start()
        else:
            answer(message)
if options.get("stubborn"):
    time.sleep(600)
