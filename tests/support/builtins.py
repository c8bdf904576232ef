"""For tests of the built-in servers: one of them behind a hub, and a web server on loopback."""

import contextlib
import json
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import jsonschema_rs

from tests.support import loopback


class Builtin:
    """Calls a built-in's tools by their short names, and holds each answer to its output schema."""

    def __init__(self, view, name):
        self.name, self.tools = name, view.requires(name)
        self.schemas = {tool["name"]: tool["outputSchema"] for tool in self.tools.definitions}

    def result(self, tool, **arguments):
        name = tool if tool == self.name else f"{self.name}_{tool}"
        result = self.tools.call(name, arguments)
        if not result.is_error:
            jsonschema_rs.validate(self.schemas[name], result.structured)
        return result

    def __call__(self, tool, **arguments):
        return self.result(tool, **arguments).raise_for_error().structured

    def error(self, tool, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, result.text
        return result.text


def builtin(make_hub, name, **options):
    return Builtin(make_hub(mcpServers={name: {"builtin": name, **options}}), name)


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


@contextlib.contextmanager
def site(routes):
    """Each route is `(status, headers, body)`, or a function of the request that returns that."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            query = dict(parse_qsl(url.query))
            requests.append(
                SimpleNamespace(method=self.command, path=url.path, query=query, headers=self.headers, body=body)
            )
            route = routes.get(url.path, (404, {}, ""))
            status, headers, body = route(requests[-1]) if callable(route) else route
            if isinstance(body, dict):
                headers, body = {"Content-Type": "application/json", **headers}, json.dumps(body)
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with loopback.serving(Handler) as server:
        yield SimpleNamespace(url=server.url, port=server.server_port, requests=requests, routes=routes)
