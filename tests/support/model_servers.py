"""A model host on loopback that speaks all four APIs, streamed or not, and misbehaves on request.

Queue `Reply`s and `Failure`s on it. With none queued, the last user message is the script: each line
`call TOOL {json}` is a turn, `say N` answers with N words, and otherwise it answers with the last message's text.
It refuses what the real API would, by `model_rules`, and what one host would if `imitates` names it.
Run as a program, with a port, it serves scripts alone and checks nothing, since benchmarks count its time.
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

WIRES = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1/interactions",
}
SIGNATURE = "sealed-reasoning"


@dataclass
class Reply:
    """Each reports 100 tokens in, 40 of them cached, and 30 out, 10 of them reasoning."""

    text: str = ""
    calls: list = field(default_factory=list)
    """Of (name, arguments)."""
    thinking: str = ""
    stop: str | None = None
    """`length` or `refusal`, or any stop reason of Anthropic's."""
    fault: str | None = None
    """After the first word or call's name: an `error` event, a `cut` connection, or a clean but early `end`."""
    gate: threading.Event | None = None
    """Waited for after the first word."""
    signature: str = SIGNATURE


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


def words(text):
    return [word + " " for word in text.split(" ")[:-1]] + text.split(" ")[-1:] if text else []


def halves(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chat(reply, ids):
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": "".join(halves(arguments))}}
        for id, (name, arguments) in zip(ids, reply.calls, strict=True)
    ]
    message = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
    deltas = [{"role": "assistant", "content": ""}]
    if reply.thinking:
        detail = {"type": "reasoning.text", "index": 0}
        message |= {
            "reasoning": reply.thinking,
            "reasoning_details": [detail | {"text": reply.thinking, "signature": reply.signature}],
        }
        deltas += [
            {"reasoning": word, "reasoning_details": [detail | {"text": word}]} for word in words(reply.thinking)
        ]
        deltas.append({"reasoning_details": [detail | {"signature": reply.signature}]})
    deltas += [{"content": word} for word in words(reply.text)]
    for index, call in enumerate(calls):
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": h}}]}
            for h in halves(call["function"]["arguments"])
        ]
    finish = {"length": "length", "refusal": "content_filter", None: "tool_calls" if calls else "stop"}[reply.stop]
    usage = {"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130}
    usage |= {"prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens_details": {"reasoning_tokens": 10}}
    head = {"id": "c1", "created": 1, "model": "m"}
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    chunk = head | {"object": "chat.completion.chunk"}
    events = [chunk | {"choices": each} for each in (*choices, [{"index": 0, "delta": {}, "finish_reason": finish}])]
    whole = head | {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    error = {"error": {"message": "Overloaded", "type": "server_error"}}
    return whole | {"usage": usage}, [*events, chunk | {"choices": [], "usage": usage}], error


def responses(reply, ids):
    output, events = [], []

    def add(item, opening, kind, pieces, **more):
        place = {"output_index": len(output)}
        events.append({"type": "response.output_item.added", **place, "item": item | opening})
        events.extend(
            {"type": f"response.{kind}.delta", **place, "item_id": item["id"], "delta": p, **more} for p in pieces
        )
        events.append({"type": "response.output_item.done", **place, "item": item})
        output.append(item)

    if reply.thinking:
        item = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": reply.thinking}]}
        opening = {"summary": [], "encrypted_content": "partial"}
        add(
            item | {"encrypted_content": reply.signature},
            opening,
            "reasoning_summary_text",
            words(reply.thinking),
            summary_index=0,
        )
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        add(item, {"content": []}, "output_text", words(reply.text), content_index=0, logprobs=[])
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        item = {
            "type": "function_call",
            "id": f"fc_{id}",
            "call_id": id,
            "name": name,
            "arguments": "".join(halves(arguments)),
        }
        add(item, {"arguments": ""}, "function_call_arguments", halves(arguments))
    usage = {
        "input_tokens": 100,
        "output_tokens": 30,
        "total_tokens": 130,
        "output_tokens_details": {"reasoning_tokens": 10},
    }
    usage["input_tokens_details"] = {"cached_tokens": 40, "cache_write_tokens": 0}
    head = {"id": "r1", "object": "response", "created_at": 1, "model": "m", "output": [], "tools": []}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    whole = head | {"status": "incomplete" if reply.stop else "completed", "output": output, "usage": usage}
    if reply.stop:
        whole["incomplete_details"] = {"reason": "max_output_tokens" if reply.stop == "length" else "content_filter"}
    events = [
        {"type": "response.created", "response": head},
        *events,
        {"type": f"response.{whole['status']}", "response": whole},
    ]
    failed = head | {"status": "failed", "error": {"code": "server_error", "message": "Overloaded"}}
    numbered = [event | {"sequence_number": number} for number, event in enumerate(events)]
    return whole, numbered, {"type": "response.failed", "response": failed, "sequence_number": 9}


def anthropic(reply, ids):
    blocks, events = [], []

    def add(block, opening, deltas):
        place = {"index": len(blocks)}
        events.append({"type": "content_block_start", **place, "content_block": block | opening})
        events.extend({"type": "content_block_delta", **place, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", **place})
        blocks.append(block)

    if reply.thinking:
        deltas = [{"type": "thinking_delta", "thinking": word} for word in words(reply.thinking)]
        block = {"type": "thinking", "thinking": reply.thinking, "signature": reply.signature}
        add(
            block,
            {"thinking": "", "signature": ""},
            [*deltas, {"type": "signature_delta", "signature": reply.signature}],
        )
    if reply.text:
        add(
            {"type": "text", "text": reply.text},
            {"text": ""},
            [{"type": "text_delta", "text": w} for w in words(reply.text)],
        )
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(arguments)]
        add({"type": "tool_use", "id": id, "name": name, "input": arguments}, {"input": {}}, deltas)
    stop = {"length": "max_tokens", None: "tool_use" if reply.calls else "end_turn"}.get(reply.stop, reply.stop)
    sent = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
    made = {"output_tokens": 30, "output_tokens_details": {"thinking_tokens": 10}}
    head = {"id": "m1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": sent}
    ending = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": made | {"input_tokens": None}}
    events = [{"type": "message_start", "message": head}, *events, ending, {"type": "message_stop"}]
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    return head | {"content": blocks, "stop_reason": stop, "usage": sent | made}, events, error


def gemini(reply, ids):
    steps, events = [], []

    def add(step, opening, deltas):
        place = {"index": len(steps)}
        events.append({"event_type": "step.start", **place, "step": opening})
        events.extend({"event_type": "step.delta", **place, "delta": delta} for delta in deltas)
        events.append({"event_type": "step.stop", **place})
        steps.append(step)

    if reply.thinking:
        deltas = [{"type": "thought_summary", "content": {"type": "text", "text": w}} for w in words(reply.thinking)]
        step = {"type": "thought", "signature": reply.signature, "summary": [{"type": "text", "text": reply.thinking}]}
        add(step, {"type": "thought"}, [*deltas, {"type": "thought_signature", "signature": reply.signature}])
    if reply.text:
        step = {"type": "model_output", "content": [{"type": "text", "text": reply.text}]}
        add(step, {"type": "model_output"}, [{"type": "text", "text": word} for word in words(reply.text)])
    for id, (name, arguments) in zip(ids, reply.calls, strict=True):
        step = {"type": "function_call", "id": id, "name": name, "arguments": arguments}
        add(
            step,
            step | {"arguments": {}},
            [{"type": "arguments_delta", "arguments": half} for half in halves(arguments)],
        )
    usage = {
        "total_input_tokens": 100,
        "total_cached_tokens": 40,
        "total_output_tokens": 20,
        "total_thought_tokens": 10,
    }
    head = {
        "id": "i1",
        "status": "incomplete" if reply.stop else "requires_action" if reply.calls else "completed",
        "usage": usage,
    }
    created = {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}}
    events = [created, *events, {"event_type": "interaction.completed", "interaction": head}]
    return (
        head | {"steps": steps},
        events,
        {"event_type": "error", "error": {"code": "unavailable", "message": "Overloaded"}},
    )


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
        whole, events, error = globals()[wire](reply, [f"call_{host.calls - n}" for n in range(len(reply.calls))])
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
