"""Hosts that send and show the protocol's own JSON, for what the official client would tidy away."""

import contextlib
import functools
import itertools
import json
import subprocess

import httpx2

from tests.support.hubs import HUB, http_hub, running

ENVELOPE = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


class RawHost:
    def __init__(self, new, capabilities=None):
        self.new, self.capabilities, self.notices, self._ids = new, capabilities or {}, [], itertools.count(1)

    def greet(self):
        if self.new:
            self.greeting = self.result("server/discover")
        else:
            hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "raw", "version": "1"}}
            self.greeting = self.result("initialize", capabilities=self.capabilities, **hello)
            self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    def message(self, method, /, **params):
        if self.new:
            offered = {"io.modelcontextprotocol/clientCapabilities": self.capabilities}
            params["_meta"] = {**ENVELOPE, **offered, **params.get("_meta", {})}
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def request(self, method, /, **params):
        return self.exchange(self.message(method, **params))

    def result(self, method, /, **params):
        reply = self.request(method, **params)
        assert "result" in reply, reply
        return reply["result"]

    def call(self, tool, /, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def text(self, tool, /, **arguments):
        return self.call(tool, **arguments)["content"][0]["text"]

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}


class RawStdio(RawHost):
    def __init__(self, process, new=False, capabilities=None):
        super().__init__(new, capabilities)
        self.process = process

    def send(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")
        self.process.stdin.flush()

    def read(self):
        return json.loads(self.process.stdout.readline())

    def exchange(self, message):
        self.send(message)
        while "method" in (reply := self.read()):
            self.notices.append(reply)
        return reply

    def notice(self, method):
        """Wait for the next message with this method."""
        while not (found := [notice for notice in self.notices if notice.get("method") == method]):
            self.notices.append(self.read())
        self.notices.remove(found[0])
        return found[0]


class RawHttp(RawHost):
    def __init__(self, url, new=False, capabilities=None, headers=None):
        super().__init__(new, capabilities)
        self.url, self.headers = url, {"accept": "application/json, text/event-stream", **(headers or {})}
        self.post = functools.partial(httpx2.post, timeout=60, verify=False)

    def headers_for(self, message):
        headers = {"content-type": "application/json", **self.headers}
        if self.new:
            params = message.get("params", {})
            headers |= {"mcp-protocol-version": "2026-07-28", "mcp-method": message["method"]}
            if name := params.get("name") or params.get("uri") or params.get("taskId"):
                headers["mcp-name"] = name
        return headers

    def send(self, message):
        response = self.post(self.url, content=json.dumps(message), headers=self.headers_for(message))
        if "mcp-session-id" in response.headers:
            self.headers["mcp-session-id"] = response.headers["mcp-session-id"]
        return response

    def leave(self):
        httpx2.delete(self.url, headers=self.headers).raise_for_status()

    def exchange(self, message):
        response = self.send(message)
        if "event-stream" not in response.headers.get("content-type", ""):
            return response.json()
        *notices, reply = (json.loads(line[5:]) for line in response.text.split("\n") if line.startswith("data:"))
        self.notices += notices
        return reply


@contextlib.contextmanager
def raw_host(config, transport="stdio", *arguments, new=False, capabilities=None, **options):
    if transport == "http":
        with http_hub(config, *arguments, **options) as process:
            client = RawHttp(process.url, new, capabilities)
            client.process = process
            yield client.greet()
    else:
        command = [*HUB, "serve", "--config", config, *arguments]
        with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
            yield RawStdio(process, new, capabilities).greet()
