"""The real hosts that give their model only structured content still tell it that a standby took a write."""

import json
import subprocess
import sys

import pytest

from tests.support.hubs import HUB, server, write_config
from tests.support.real_hosts import CODEX_SETTINGS, call, play

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
CLOSED = {"type": "object", "properties": {"server": {}, "tool": {}, "arguments": {}}, "additionalProperties": False}


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_the_model_is_told_although_the_output_schema_is_closed(tmp_path, host):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    servers = {"a": {"command": "no-such-command"}, "b": server("b", tools={"put": {}}, settings={"required": True})}
    config = write_config(
        tmp_path, mcpServers=servers, capabilities={"put": {"sources": ["a.put", "b.put"], "output": CLOSED}}
    )
    arguments = [*HUB[1:], "serve", "--config", str(config)]
    step = call(host, "hub", "put")
    if host == "codex":
        entry = f"command = {json.dumps(sys.executable)}\nargs = {json.dumps(arguments)}\nrequired = true"
        (tmp_path / ".codex").mkdir()
        settings = f'{CODEX_SETTINGS}\n[mcp_servers.hub]\n{entry}\ntools.put.approval_mode = "approve"\n'
        (tmp_path / ".codex" / "config.toml").write_text(settings)
        _, (answer,) = play(host, tmp_path, [step], folder=tmp_path)
    else:
        write_config(tmp_path, ".claude.json", mcpServers={"hub": {"command": sys.executable, "args": arguments}})
        _, (answer,) = play(
            host, tmp_path, [step], "--allowedTools", "mcp__hub", wait_for=[step["name"]], folder=tmp_path
        )
    assert "arguments" in answer and "went to the standby b.put" in answer
