import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from requisite_hub.config.hosts import HOSTS
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from tests.support.host_files import command, save


def test_a_new_project_runs_at_once(monkeypatch):
    assert "cd 'my hub'" in command("init", "my hub")
    monkeypatch.chdir("my hub")
    assert "Hello, Ada!" in command("run", "greeter", "Ada")
    assert command("check").endswith("No faults.\n")
    assert json.loads(Path("hub.schema.json").read_text()) == json.loads(command("schema"))


@pytest.mark.slow
def test_a_new_project_has_a_passing_test():
    command("init", "project")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="project", capture_output=True, text=True)
    assert "1 passed" in done.stdout


def test_init_overwrites_nothing():
    save(Path("tools.py"), "mine")
    assert "tools.py exists" in command("init", code=2)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("tools.py", "mine")]


def test_init_from_hosts_copies_servers_and_keeps_secrets_out_of_the_config():
    servers = {
        "db": {"command": "db", "args": ["postgresql://me:hidden1@127.0.0.1/db", "--token=hidden2", "-y", "yes"]},
        "remote": {"url": "http://127.0.0.1/mcp?api_key=hidden3", "headers": {"Authorization": "Bearer hidden4"}},
        "slack": {"command": "s", "env": {"HOOK": "http://127.0.0.1/hidden5abcdefghijklmnopqrstuvw", "PORT": "007"}},
        "aws": {"command": "a", "env": {"AWS_SECRET_ACCESS_KEY": "/hidden6"}},
        "plain": {"command": "npx", "args": ["@modelcontextprotocol/server-filesystem@2026.8.31"]},
    }
    path = save(HOSTS["cursor"].file(), {"mcpServers": servers | {"bad": {}}})
    save(HOSTS["vscode"].file(), {"servers": {"same": servers["db"]}})
    before = path.read_bytes()
    assert "'bad' is not copied" in command("init", "--from", "cursor", "--from", "vscode")
    config = Config.load("hub.yaml")
    assert {name: expand(s.definition, config.variables) for name, s in config.settings.servers.items()} == servers
    assert "hidden" not in config.path.read_text()
    assert "server-filesystem" in config.path.read_text()
    assert path.read_bytes() == before


def test_init_from_an_unknown_host():
    assert "Did you mean 'cursor'" in command("init", "--from", "curser", code=2)
    assert not list(Path().iterdir())


def test_the_next_steps_work_as_printed(monkeypatch):
    steps = command("init", "--config", "my hub.yaml").partition("Next:\n")[2].splitlines()
    assert command(*shlex.split(steps[0])[1:]).strip().endswith("Hello, Ada!")
    assert str(Path("my hub.yaml").absolute()) in command(*shlex.split(steps[-1])[1:], "--yes")
    monkeypatch.setitem(sys.modules, "pytest", None)
    assert "pip install pytest" in command("init", "other")
