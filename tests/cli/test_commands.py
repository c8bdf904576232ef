import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from requisite_hub import __version__
from requisite_hub.cli import main
from tests.support.host_files import command, save
from tests.support.hubs import HUB, cli, journal, running, server, until

EXAMPLE = "--config", str(Path(__file__).parents[2] / "examples/hub.yaml")


def data(*arguments):
    return json.loads(command(*arguments, *EXAMPLE, "--json"))


def test_tools():
    assert {"calculator", "files_read", "weather", "packer", "trip"} <= {tool["name"] for tool in data("tools")}
    rows = [line.split(None, 2) for line in command("tools", *EXAMPLE).splitlines()]
    assert rows[0] == ["TOOL", "PERMISSION", "DESCRIPTION"]
    assert ["weather", "read_only", "The weather in a city."] in rows


def test_capabilities_and_explain_follow_the_source_that_is_up(monkeypatch):
    assert {row["name"]: row["serving"] for row in data("capabilities")}["weather"] == "almanac"
    assert "weather is served by almanac." in command("explain", "weather", *EXAMPLE)
    monkeypatch.setenv("STATION_ONLINE", "1")
    assert data("explain", "weather")["serving"] == "station"
    assert "stands by" in command("explain", "weather", *EXAMPLE)
    assert "Did you mean 'weather'" in command("explain", "wether", *EXAMPLE, code=1)


def test_agents():
    found = {row["name"]: (row["kind"], row["requires"]) for row in data("agents")}
    assert found == {"packer": ("agent", ["weather"]), "writer": ("agent", []), "trip": ("workflow", ["weather"])}


def test_call():
    assert command("call", "weather", "city=Oslo", *EXAMPLE) == "Oslo: usually cool, with showers\n"
    assert data("call", "weather", "city=007")["_meta"]["requisite-hub/source"] == "almanac"
    assert "city" in command("call", "weather", *EXAMPLE, code=1)
    assert "Did you mean 'weather'" in command("call", "wether", *EXAMPLE, code=1)
    assert "key=value" in command("call", "weather", "Oslo", *EXAMPLE, code=2)
    assert "given twice" in command("call", "weather", "city=a", "city=b", *EXAMPLE, code=2)


def test_call_reads_values_by_the_schema():
    properties = {"zip": {"type": "string"}, "days": {"type": "integer"}, "tags": {"type": "array"}}
    entry = server("s", tools={"t": {"inputSchema": {"type": "object", "properties": properties}}}, only=True)
    path = save(Path("hub.json"), {"mcpServers": {"s": entry}})
    output = command("call", "s_t", "zip=1234", "days=3", "tags=[1]", "--config", path)
    assert '{"zip": "1234", "days": 3, "tags": [1]}' in output


def test_a_server_that_is_down_leaves_json_clean_and_its_text_cannot_steer_the_terminal():
    servers = {"gone": {"command": "no-such-command"}, "s": server("s", tools={"t": {"description": "\x1b[2J"}})}
    path = save(Path("hub.json"), {"mcpServers": servers})
    done = cli("tools", "--json", "--config", path)
    assert "s_t" in [tool["name"] for tool in json.loads(done.stdout)]
    assert "Server gone is down" in done.stderr
    assert "\\x1b[2J" in command("tools", "--config", path)


def test_errors_are_one_message_and_a_code(monkeypatch):
    assert command("tools", "--config", "gone.yaml", code=2).startswith(
        f"Error: {Path.cwd() / 'gone.yaml'}: there is no"
    )
    assert "Did you mean 'tools'" in command("tols", code=2)
    save(Path("file"), "")
    assert "Not a directory" in command("init", "file/below", code=1)
    monkeypatch.setattr("requisite_hub.config.json_schema.json_schema", lambda: 1 / 0)
    assert command("schema", code=1).startswith("Error: ZeroDivisionError")


def test_help_lists_every_command_and_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", *HUB[1:], "--help"], capture_output=True, text=True)
    assert all(f"\n  {name} " in done.stdout for name in main.list_commands(None))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"mcp", "pydantic", "asyncio", "rich", "msgspec"}


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_command_has_help_with_an_example(name):
    assert f"requisite-hub {name}" in command(name, "--help").partition("Example")[2]


def test_version():
    assert __version__ in command("--version")


def test_completion_in_bash():
    script = 'eval "$(requisite-hub completion bash)"; COMP_WORDS=(requisite-hub install cl); COMP_CWORD=2; '
    script += '_requisite_hub_completion requisite-hub; echo "${COMPREPLY[@]}"'
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == "claude-desktop claude-code cline\n"


def test_ctrl_c_ends_a_call_quietly(tmp_path):
    path = save(Path("hub.json"), {"mcpServers": {"s": server("s", journal=tmp_path / "journal")}})
    call = [*HUB, "call", "s_sleep", "seconds=60", "--config", path]
    usual = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}  # Background jobs ignore it.
    with running(call, stderr=subprocess.PIPE, **usual) as process:
        until(lambda: journal(tmp_path / "journal", "call"), 60)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=30)[1].strip() == b""
        assert process.returncode == 130


def test_a_result_reaches_a_pipe_whatever_the_code_page():
    path = save(Path("hub.json"), {"mcpServers": {"a": server("a")}})
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "→" in cli("call", "a_echo", "text=→", "--config", path, env=environment, encoding="utf-8").stdout
