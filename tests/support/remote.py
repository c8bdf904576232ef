"""A remote MCP server on loopback, which a test bends one request at a time."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler

from tests.support import loopback

ECHO = {"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
SAVE = {"name": "save", "inputSchema": {"type": "object"}}


def says(text):
    return {"content": [{"type": "text", "text": text}]}


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length") or 0))
        self.message = json.loads(body) if body else {}
        self.method = self.message.get("method", self.command)
        self.params = self.message.get("params") or {}
        self.session = self.headers.get("mcp-session-id")
        self.is_answered = False
        self.server.seen.append(self.method)
        with contextlib.suppress(ConnectionError):
            self.server.bend(self)
            if not self.is_answered:
                self.usual()

    do_GET = do_POST = do_DELETE = serve

    def reply(self):
        """What a plain server would answer."""
        remote = self.server
        greeting = {"capabilities": remote.capabilities}
        results = {"tools/list": {"tools": remote.tools}, "tools/call": says("done"), "ping": {}}
        if remote.new:
            results["server/discover"] = {"supportedVersions": ["2026-07-28"], **greeting}
        else:
            results["initialize"] = {"protocolVersion": self.params.get("protocolVersion"), **greeting}
        if self.method in results:
            return self.result(results[self.method])
        return self.error(-32601, "Method not found")

    def result(self, result):
        return {"jsonrpc": "2.0", "id": self.message["id"], "result": result}

    def error(self, code, message, *, named=True, **more):
        request_id = self.message.get("id") if named else None
        return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message, **more}}

    def usual(self, **headers):
        if self.command != "POST":
            self.send(405)
        elif "id" in self.message and "method" in self.message:
            self.send(200, self.reply(), **headers)
        else:
            self.send(202)

    def send(self, status, body=b"", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, **{"content_type": "application/json", "content_length": len(data), **headers})
        self.wfile.write(data)

    def begin(self, status, **headers):
        self.is_answered = True
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def stream(self, *messages, status=200):
        self.begin(status, content_type="text/event-stream", connection="close")
        for message in messages:
            self.event(message)

    def event(self, message):
        self.wfile.write(message if isinstance(message, bytes) else f"data: {json.dumps(message)}\n\n".encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def remote(bend=lambda request: None, *, new=False, tools=(ECHO, SAVE), capabilities=None, tls=None):
    """`bend(request)` may answer a request itself. The server that is yielded has `entry`, `seen` and `closing`."""
    with loopback.serving(Request) as server:
        if tls:
            server.get_request = lambda: accept_tls(server, tls)
            server.url = server.url.replace("http:", "https:")
        server.daemon_threads = True
        server.bend = bend
        server.new = new
        server.tools = list(tools)
        server.capabilities = {"tools": {}} if capabilities is None else capabilities
        server.seen = []
        server.closing = threading.Event()
        server.entry = {"url": f"{server.url}/mcp"}
        try:
            yield server
        finally:
            server.closing.set()


def accept_tls(server, tls):
    connection, address = server.socket.accept()
    return tls.wrap_socket(connection, server_side=True), address


class Sessions:
    """A `bend` that gives out sessions, and turns away the others with `refuse`."""

    def __init__(self, refuse=lambda request: request.send(404)):
        self.refuse = refuse
        self.live = set()
        self.made = 0

    def __call__(self, request):
        if request.method == "initialize":
            self.made += 1
            self.live.add(str(self.made))
            request.usual(mcp_session_id=self.made)
        elif request.session and request.session not in self.live:
            self.refuse(request)
