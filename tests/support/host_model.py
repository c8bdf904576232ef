"""Runs a real host against a scripted model that speaks Anthropic's, OpenAI's and Gemini's APIs.

Its arguments are a JSON file with `steps` and `wait_for`, the file that gets the last request, and the host's command.
It is meant for a network namespace of its own, where its port is always free.
"""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8765


def anthropic(step, call_id):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "m", "content": []}
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if step:
        block = {"type": "tool_use", "id": call_id, "name": step["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step["arguments"])}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(step, call_id):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if step and "query" in step:
        item = {"type": "tool_search_call", "execution": "client", "call_id": call_id, "arguments": step}
    elif step:
        item = {"type": "function_call", "call_id": call_id, **step, "arguments": json.dumps(step["arguments"])}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": call_id, "usage": usage}},
    ]


def gemini(step, call_id):
    part = {"text": "Done."}
    if step:
        part = {"functionCall": {"id": call_id, "name": step["name"], "args": step["arguments"]}}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class Model(BaseHTTPRequestHandler):
    played = waited = 0

    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        step, call_id = self.next_step(text) if json.loads(text).get("tools") else (None, "other")
        speak = anthropic if "/messages" in self.path else responses if "/responses" in self.path else gemini
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in speak(step, call_id):
            kind = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{kind}data: {json.dumps(event)}\n\n".encode())

    def next_step(self, text):
        last_request.write_text(text)
        # Hosts ask their model before slow servers are up, so it passes the time with a tool that does not exist.
        if not Model.played and Model.waited < 60 and not all(word in text for word in script["wait_for"]):
            Model.waited += 1
            time.sleep(1)
            return {"name": f"wait{Model.waited}", "arguments": {}}, f"wait{Model.waited}"
        number = Model.played
        Model.played += 1
        return script["steps"][number] if number < len(script["steps"]) else None, f"step{number}x"

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    script, last_request = json.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", PORT), Model).serve_forever, daemon=True).start()
    sys.exit(subprocess.run(sys.argv[3:], timeout=180).returncode)
