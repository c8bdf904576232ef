"""The real Claude Code, Codex, Gemini CLI and opencode, headless.

Each runs from its npm copy, with a scratch home and a dummy key, in a network namespace that has loopback alone.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.host_model import PORT
from tests.support.node import npm
from tests.support.services import needs

PACKAGES = [
    "node@22.24.0",
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.4",
    "@google/gemini-cli@0.72.0",
    "opencode-ai@1.19.5",
]
MODEL = f"http://127.0.0.1:{PORT}"
_SWITCHES = """CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_AUTOUPDATER DISABLE_TELEMETRY DISABLE_ERROR_REPORTING
    OPENCODE_DISABLE_AUTOUPDATE OPENCODE_DISABLE_MODELS_FETCH OPENCODE_DISABLE_DEFAULT_PLUGINS
    OPENCODE_DISABLE_LSP_DOWNLOAD OPENCODE_DISABLE_SHARE"""
VARIABLES = dict.fromkeys(_SWITCHES.split(), "1") | {
    "LANG": "C.UTF-8",
    "TERM": "dumb",
    "ANTHROPIC_BASE_URL": MODEL,
    "ANTHROPIC_API_KEY": "sk-ant-dummy",
    "ENABLE_TOOL_SEARCH": "false",
    "MOCK_KEY": "dummy",
    "GEMINI_API_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": MODEL,
    "GEMINI_TELEMETRY_ENABLED": "false",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
}
COMMANDS = {
    "claude-code": ["claude", "-p", "hello"],
    "codex": ["codex", "exec", "hello"],
    "gemini": ["gemini", "-m", "gemini-2.5-pro", "-p", "hello"],
    "opencode": ["opencode", "run", "hello"],
}
CODEX_SETTINGS = f"""\
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "{MODEL}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
OPENCODE_SETTINGS = {
    "model": "anthropic/claude-sonnet-4-5",
    "provider": {"anthropic": {"options": {"baseURL": f"{MODEL}/v1", "apiKey": "dummy"}}},
}


def without_network(command):
    """The command, made to run in a network namespace that has loopback alone."""
    unshare = needs(shutil.which("unshare"), "needs Linux's unshare")
    ip = needs(shutil.which("ip", path=f"{os.defpath}:/usr/sbin:/sbin"), "needs iproute2")
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return [unshare, "-n", *as_root, "sh", "-c", f'{ip} link set lo up && exec "$@"', "sh", *map(str, command)]


def environment(home):
    (home / "tmp").mkdir(exist_ok=True)
    path = f"{npm('hosts', PACKAGES) / '.bin'}:/usr/bin:/bin"
    return VARIABLES | {"HOME": str(home), "TMPDIR": str(home / "tmp"), "PATH": path}


def call(host, server, tool, /, **arguments):
    """The step with which a model calls this tool in this host."""
    if host == "codex":
        return {"namespace": f"mcp__{server}".replace("-", "_"), "name": tool.replace("-", "_"), "arguments": arguments}
    form = {"claude-code": "mcp__{}__{}", "gemini": "mcp_{}_{}", "opencode": "{}_{}"}[host]
    return {"name": form.format(server, tool), "arguments": arguments}


def play(host, home, steps, *options, wait_for=(), folder=None):
    """Has the host's model take these steps. Returns its last request, and what the host answered to each step."""
    script, last = home / "script.json", home / "last-request.json"
    script.write_text(json.dumps({"steps": steps, "wait_for": list(wait_for)}))
    last.unlink(missing_ok=True)
    model = [sys.executable, "-S", Path(__file__).with_name("host_model.py"), script, last]
    done = subprocess.run(
        without_network([*model, *COMMANDS[host], *options]),
        env=environment(home),
        cwd=folder or Path.cwd(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert last.exists(), done.stdout + done.stderr
    request = json.loads(last.read_text())
    answers = dict(_answers(request))
    return request, [answers.get(f"step{number}x", done.stderr) for number in range(len(steps))]


def _answers(value):
    if isinstance(value, list):
        for item in value:
            yield from _answers(item)
    elif isinstance(value, dict):
        if value.get("type") == "tool_result":
            yield value["tool_use_id"], json.dumps(value["content"])
        elif value.get("type") in ("function_call_output", "tool_search_output"):
            yield value["call_id"], json.dumps(value.get("output") or value.get("tools"))
        elif "functionResponse" in value:
            yield value["functionResponse"]["id"].rpartition("__")[2], json.dumps(value["functionResponse"]["response"])
        else:
            yield from _answers(list(value.values()))
