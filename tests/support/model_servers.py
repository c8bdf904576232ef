"""A model host on loopback that speaks all four APIs, streamed or not, and misbehaves on request.

Queue `Reply`s and `Failure`s on it. With none queued, the last user message is the script: each line
`call TOOL {json}` is a turn, `say N` answers with N words, and otherwise it answers with the last message's text.
It refuses what the real API would, by `model_rules`, and what one host would if `imitates` names it.
Run as a module, with a port, it serves scripts alone and checks nothing, since benchmarks count its time.
"""

import contextlib
import json
import socket
import sys
import threading
from collections import deque
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from tests.support import model_answers
from tests.support.model_answers import Reply, words

WIRES = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1/interactions",
}


@dataclass
class Failure:
    """Any answer, as it is."""

    status: int
    body: object = "it went wrong"
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    wire: str
    path: str
    headers: dict
    body: dict


def _text(value):
    if isinstance(value, list):
        return "".join(map(_text, value))
    if isinstance(value, dict):
        return next((_text(value[key]) for key in ("text", "content", "output", "result") if key in value), "")
    return value or ""


def _is_result(item):
    content = item.get("content")
    first = content[0] if isinstance(content, list) and content else item
    return item.get("role") == "tool" or first.get("type") in ("tool_result", "function_call_output", "function_result")


def scripted(body):
    history, taken = body.get("messages") or body["input"], 0
    for item in reversed(history):
        if _is_result(item):
            taken += 1
        elif item.get("role") == "user" or item.get("type") == "user_input":
            break
    lines = _text(item).splitlines()
    if taken < len(calls := [line.split(" ", 2) for line in lines if line.startswith("call ")]):
        offered = (tool.get("function", tool)["name"] for tool in body["tools"])
        return Reply(
            calls=[(next(name for name in offered if name.endswith(calls[taken][1])), json.loads(calls[taken][2]))]
        )
    if lines and lines[-1].startswith("say "):
        return Reply(" ".join(["word"] * int(lines[-1][4:])))
    return Reply(f"Heard: {_text(history[-1])}")


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        pass

    def do_POST(self):
        host, path = self.server, self.path.partition("?")[0]
        body = msgspec.json.decode(self.rfile.read(int(self.headers["content-length"])))
        wire = next((wire for wire, ending in WIRES.items() if path.endswith(ending.removeprefix("/v1"))), None)
        wire = "anthropic" if path.lower().endswith("rawpredict") else wire
        host.seen.append(Seen(wire, path, {name.lower(): value for name, value in self.headers.items()}, body))
        if host.rules and not host.seen[-1].headers.keys() & {"authorization", "x-api-key", "x-goog-api-key"}:
            host.refused.append("no key")
            return self.send(401, "no key", {})
        if wire and host.rules and (why := host.rules.refusal(wire, body, host.imitates)):
            host.refused.append(why)
            return self.send(400, {"error": {"type": "invalid_request_error", "message": why}}, {})
        reply = host.queue.popleft() if host.queue else scripted(body) if wire else Failure(404, "no such path")
        if isinstance(reply, Failure):
            return self.send(reply.status, reply.body, reply.headers)
        if wire == "anthropic" and host.rules and "claude" in body.get("model", path):
            reply = replace(reply, signature=host.rules.claude_signature(body))
        host.calls += len(reply.calls)
        whole, events, error = getattr(model_answers, wire)(
            reply, [f"call_{host.calls - n}" for n in range(len(reply.calls))]
        )
        if body.get("stream"):
            return self.stream(wire, reply, events, error)
        if reply.gate:
            reply.gate.wait(60)
        return self.send(200, whole, {}, cut=reply.fault == "cut")

    def send(self, status, body, headers, cut=False):
        data = body.encode() if isinstance(body, str) else msgspec.json.encode(body)
        sent = {"content-type": "text/plain" if isinstance(body, str) else "application/json", **headers}
        head = "".join(f"{name}: {value}\r\n" for name, value in (sent | {"content-length": len(data)}).items())
        self.wfile.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + (data[:9] if cut else data))
        self.close_connection = cut

    def stream(self, wire, reply, events, error):
        def write(events, ending=b""):
            lines = [
                (f"event: {name}\n" if (name := e.get("type") or e.get("event_type")) else "").encode()
                + b"data: %b\n\n" % msgspec.json.encode(e)
                for e in events
            ]
            if data := b"".join(lines) + ending:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        first = 0
        if (marks := words(reply.text) or [name for name, _ in reply.calls]) and (reply.fault or reply.gate):
            first = 1 + next(n for n, event in enumerate(events) if json.dumps(marks[0]) in json.dumps(event))
        write(events[:first])
        if reply.gate:
            reply.gate.wait(60)
        if reply.fault == "cut":
            self.close_connection = True
            return self.connection.shutdown(socket.SHUT_RDWR)
        if reply.fault == "error":
            write([error])
        elif not reply.fault:
            write(events[first:], b"data: [DONE]\n\n" if wire in ("chat", "gemini") else b"")
        return self.wfile.write(b"0\r\n\r\n")


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port=0, keep=None, rules=None):
        super().__init__(("127.0.0.1", port), _Handler)
        self.queue, self.seen, self.calls = deque(), deque(maxlen=keep), 0
        self.rules, self.imitates, self.refused = rules, "", []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *where):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*where)

    def will(self, *replies):
        self.queue.extend(Reply(reply) if isinstance(reply, str) else reply for reply in replies)

    @property
    def last(self):
        return self.seen[-1].body

    def provider(self, wire, **more):
        """An entry under `providers`."""
        return provider(self.url, wire, **more)


def provider(url, wire, **more):
    return {"adapter": wire, "base_url": url + "/v1" * (wire in ("chat", "responses")), **more}


@contextlib.contextmanager
def model_server():
    from tests.support import model_rules

    with ModelServer(rules=model_rules) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


if __name__ == "__main__":
    ModelServer(int(sys.argv[1]), keep=1).serve_forever()
