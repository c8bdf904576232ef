"""A REST API that notes its requests, and the parts of a document about it."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TEXT = {"type": "string"}


class Recorder(BaseHTTPRequestHandler):
    """Notes each request. /status/N answers with that status, and /drop hangs up."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path, self.headers, self.body))
        if self.path == "/drop":
            self.close_connection = True
            return
        status = int(self.path.split("/")[2][:3]) if self.path.startswith("/status/") else 200
        kind, body, headers = self.server.pages.get(self.path, ("application/json", b'{\n"price": 1.10}', {}))
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def recording():
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as api:
        api.seen, api.pages, api.url = [], {}, f"http://127.0.0.1:{api.server_port}"
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        yield api
        api.shutdown()


@pytest.fixture
def api():
    with recording() as api:
        yield api


@pytest.fixture
def shop(tmp_path, make_hub, api):
    """Makes a hub on a document with these paths, and returns its tools."""

    def make(paths, components=None, **keys):
        document = {"openapi": "3.0.3", "servers": [{"url": api.url}], "paths": paths, "components": components or {}}
        (tmp_path / "shop.json").write_text(json.dumps(document))
        make.hub = make_hub(mcpServers={"shop": {"openapi": "shop.json", "prefix": False, **keys}})
        return make.hub.requires("shop")

    return make


def operation(name, *parameters, **more):
    return {"operationId": name, "parameters": list(parameters), **more}


def parameter(name, place, **more):
    return {"name": name, "in": place, "schema": TEXT, **more}


def taking(media_type, **media):
    return {"requestBody": {"required": True, "content": {media_type: media}}}


def definitions(tools):
    return {tool.name: tool.definition for tool in tools}
