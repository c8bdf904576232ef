"""The MCP Inspector's command line drives the example hub, as a new user would, in an empty home folder."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from requisite_hub.config.hosts import HOSTS
from tests.support.host_files import command
from tests.support.hubs import http_hub
from tests.support.node import node_env, npm

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def inspector():
    """Its program and PATH. They are installed before the home folder moves, since npm's settings are there."""
    return npm("inspector", ["@modelcontextprotocol/inspector@2.19.0"]) / ".bin/mcp-inspector", node_env()["PATH"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_inspector_lists_and_calls(inspector, transport):
    program, path = inspector
    config = shutil.copytree(Path(__file__).parents[2] / "examples", Path.cwd() / "examples") / "hub.yaml"
    with contextlib.ExitStack() as stack:
        if transport == "http":
            target = [stack.enter_context(http_hub(config)).url, "--transport", "http"]
        else:
            command("install", "claude-desktop", "--yes", "--config", config)
            target = ["--config", HOSTS["claude-desktop"].file(), "--server", "hub"]

        def ask(method, *arguments):
            words = [program, "--cli", *target, "--method", method, *arguments]
            env = os.environ | {"PATH": path, "MCP_INSPECTOR_SECRET_STORE": "memory"}  # Not the user's keychain.
            done = subprocess.run(words, env=env, input="", capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            return json.loads(done.stdout)

        assert {"calculator", "weather", "packer", "trip"} <= {tool["name"] for tool in ask("tools/list")["tools"]}
        answer = ask("tools/call", "--tool-name", "trip", "--tool-arg", "prompt=Oslo")
        assert answer["content"][0]["text"] == "Note to self. Oslo: usually cool, with showers. Pack a raincoat."
