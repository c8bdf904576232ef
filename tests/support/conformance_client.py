"""What the conformance suite runs as a client: a host with the hub on stdio, and a user who does as the hub says.

The suite gives its server's address as the last argument, and the scenario in variables.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

HUB = [sys.executable, "-m", "requisite_hub"]
URL = sys.argv[-1]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
VERSION = os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"]
NEW = VERSION == "2026-07-28"
CAPABILITIES = {"elicitation": {"form": {}}, "sampling": {}, "roots": {}}
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}
LOGINS = 3
"""A user gives up after this many."""


def answer(question):
    """Accepts a form as it was filled in beforehand."""
    fields = question["params"].get("requestedSchema", {}).get("properties", {})
    content = {name: field.get("default", SAMPLES[field["type"]]) for name, field in fields.items()}
    return {"action": "accept", "content": content}


class Host:
    def __init__(self, hub):
        self.hub = hub
        self.sent = 0
        if not NEW:
            info = {"name": "host", "version": "1"}
            self.request("initialize", protocolVersion=VERSION, capabilities=CAPABILITIES, clientInfo=info)
            self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.hub.stdin, flush=True)

    def request(self, method, **params):
        if NEW:
            prefix = "io.modelcontextprotocol/"
            params["_meta"] = {f"{prefix}protocolVersion": VERSION, f"{prefix}clientCapabilities": CAPABILITIES}
        self.sent += 1
        self.send(id=self.sent, method=method, params=params)
        while "method" in (message := json.loads(self.hub.stdout.readline())):
            if "id" in message:
                self.send(id=message["id"], result=answer(message))
        result = message.get("result", message)
        if result.get("resultType") != "input_required":
            return result
        answers = {key: answer(question) for key, question in result.get("inputRequests", {}).items()}
        return self.request(method, **params | {"inputResponses": answers, "requestState": result["requestState"]})

    def use_everything(self):
        """Returns all that the hub has said."""
        said = [self.request("tools/call", name="s_unknown")]  # This waits for the server's start, however it ends.
        calls = CONTEXT.get("toolCalls") or [
            {"name": tool["name"].removeprefix("s_"), "arguments": arguments_for(tool)}
            for tool in self.request("tools/list")["tools"]
            if tool["name"].startswith("s_")
        ]
        said += [self.request("tools/call", name=f"s_{call['name']}", arguments=call["arguments"]) for call in calls]
        for resource in self.request("resources/list")["resources"]:
            said.append(self.request("resources/read", uri=resource["uri"]))
        for prompt in self.request("prompts/list")["prompts"]:
            said.append(self.request("prompts/get", name=prompt["name"]))
        return json.dumps(said)


def arguments_for(tool):
    properties = tool["inputSchema"].get("properties", {})
    return {name: SAMPLES[field["type"]] for name, field in properties.items() if field.get("type") in SAMPLES}


def oauth_settings():
    if SCENARIO == "auth/basic-cimd":
        return {"oauth": {"client_metadata_url": "https://conformance-test.local/client-metadata.json"}}
    if "client_id" not in CONTEXT:
        return {}
    with urllib.request.urlopen(URL.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")) as response:
        issuer = json.load(response)["authorization_servers"][0]
    return {"oauth": {"issuer": issuer, "client_id": CONTEXT["client_id"], "client_secret": CONTEXT["client_secret"]}}


def log_in(config):
    """Returns whether it worked, or said to try again. The suite's issuers approve whoever follows the address."""
    command = [*HUB, "login", "s", "--config", config]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as login:
        line = ""
        for line in login.stderr:
            print(line, end="", file=sys.stderr)
            if address := re.match(r"Open this URL.*(http://\S+)", line):
                urllib.request.urlopen(address[1]).close()
        return login.wait() == 0 or "requisite-hub login s" in line


with tempfile.TemporaryDirectory() as folder:
    os.environ.update(REQUISITE_HUB_HOME=folder, BROWSER="true")
    config = Path(folder, "hub.json")
    config.write_text(json.dumps({"mcpServers": {"s": {"url": URL, **oauth_settings()}}}))
    command = [*HUB, "serve", "--config", config]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as hub:
        host = Host(hub)
        for logins in range(LOGINS + 1):
            said = host.use_everything()
            print(said, file=sys.stderr)
            if "requisite-hub login s" not in said or logins == LOGINS or not log_in(config):
                break
