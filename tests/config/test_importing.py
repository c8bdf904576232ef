from pathlib import Path

import pytest

from requisite_hub import Hub
from requisite_hub.config.hosts import HOSTS
from requisite_hub.config.loading import Config
from tests.support.host_files import save
from tests.support.hubs import server


def load(sources, **own):
    return Config.load(save(Path.cwd() / "hub.json", {"import": sources, "mcpServers": own}))


def definitions(config):
    return {name: settings.definition for name, settings in config.settings.servers.items()}


def test_an_imported_server_answers_and_the_hubs_own_entry_is_skipped():
    own = {"command": "/opt/bin/requisite-hub", "args": ["serve"]}
    path = save(HOSTS["claude-desktop"].file(), {"mcpServers": {"a": server("a"), "hub": own}, "preferences": {}})
    config = load("claude-desktop")
    assert (list(config.settings.servers), config.imported, config.warnings) == (["a"], (path,), ())
    with Hub(config) as hub:
        assert "a_echo" in hub.requires("a")


def test_claude_desktop_fills_in_no_variables(monkeypatch):
    save(HOSTS["claude-desktop"].file(), {"mcpServers": {"a": {"command": "sh", "args": ["-c", "${HOME}"]}}})
    assert load("claude-desktop").settings.servers["a"].args == ["-c", "$${HOME}"]


def test_claude_code_gives_this_projects_servers_and_rules_alone(user_home):
    here = {"mcpServers": {"here": {"command": "h", "timeout": 5000}}, "disabledMcpServers": ["off"]}
    projects = {Path.cwd().as_posix(): here, "/elsewhere": {"mcpServers": {"there": {"command": "t"}}}}
    user = {"a": {"type": "http", "url": "${URL:-http://127.0.0.1/mcp}"}, "off": {"command": "o"}}
    save(user_home / ".claude.json", {"mcpServers": user, "projects": projects})
    save(Path(".mcp.json"), {"mcpServers": {"shared": {"command": "s"}}})
    save(user_home / ".claude/settings.json", {"permissions": {"deny": ["mcp__a__drop", "mcp__ab", "Bash"]}})
    servers = load("claude-code").settings.servers
    assert list(servers) == ["a", "off", "shared", "here"]
    assert (servers["a"].deny, servers["off"].disabled, servers["here"].timeout) == (["drop"], True, 5)


def test_cursor_and_vscode_variables(user_home):
    cursor = {"command": "${userHome}/c", "args": ["${workspaceFolder}"], "env": {"K": "${env:KEY}"}}
    save(user_home / "other/.cursor/mcp.json", {"mcpServers": {"c": cursor}})
    vscode = """{ // Mine
      "inputs": [{"id": "api-key", "type": "promptString"}],
      "servers": {"v": {"type": "stdio", "command": "v", "env": {"K": "${input:api-key}"},
                        "envFile": "${workspaceFolder}/v.env"},},
    }"""
    save(Path(".vscode/mcp.json"), vscode)
    env_file = save(Path.cwd() / "v.env", "K=loses\nL=kept\n")
    config, other = load(["../other/.cursor/mcp.json", "vscode"]), str(user_home / "other")
    assert definitions(config) == {
        "c": {"command": f"{user_home}/c", "args": [other], "env": {"K": "${KEY}"}, "cwd": other},
        "v": {"command": "v", "env": {"K": "${API_KEY}", "L": "kept"}},
    }
    assert env_file in config.imported


def test_codex():
    text = """
    [mcp_servers.local]
    command = "l"
    env_vars = ["KEY"]
    env = { PORT = 80 }
    tool_timeout_sec = 90
    enabled_tools = ["a", "b"]
    disabled_tools = ["b"]
    [mcp_servers.remote]
    url = "http://127.0.0.1/mcp"
    bearer_token_env_var = "TOKEN"
    http_headers = { A = "a" }
    env_http_headers = { B = "B_VALUE" }
    enabled = false
    """
    save(HOSTS["codex"].file(), text)
    local, remote = load("codex").settings.servers.values()
    assert (local.env, local.timeout, local.allow, local.deny) == (
        {"KEY": "${KEY:-}", "PORT": "80"},
        90,
        ["a", "b"],
        ["b"],
    )
    assert (remote.headers, remote.disabled) == (
        {"A": "a", "B": "${B_VALUE}", "Authorization": "Bearer ${TOKEN}"},
        True,
    )


def test_the_same_server_in_two_hosts_is_one_and_other_credentials_make_two(monkeypatch):
    monkeypatch.setenv("KEY", "one")
    first = {"gh": {"command": "gh", "env": {"KEY": "one"}}, "db": {"command": "db", "env": {"KEY": "one"}}}
    second = {
        "github": {"command": "gh", "env": {"KEY": "${env:KEY}"}, "disabledTools": ["drop"]},
        "db": {"command": "db", "env": {"KEY": "two"}},
    }
    save(HOSTS["claude-desktop"].file(), {"mcpServers": first})
    save(HOSTS["cursor"].file(), {"mcpServers": second})
    servers = load(["claude-desktop", "cursor"]).settings.servers
    assert list(servers) == ["gh", "db", "db-cursor"]
    assert servers["gh"].deny == ["drop"]


def test_an_entry_of_the_config_merges_by_key_and_keeps_every_deny():
    imported = {"a": {"command": "a", "env": {"A": "1", "B": "1"}, "deny": ["x"]}, "b": {"command": "b", "args": ["1"]}}
    save(Path("team.json"), {"mcpServers": imported})
    servers = load("./team.json", a={"env": {"B": 2}, "deny": "y"}, b={"url": "http://127.0.0.1/"}).settings.servers
    assert (servers["a"].definition, servers["a"].deny) == ({"command": "a", "env": {"A": "1", "B": "2"}}, ["y", "x"])
    assert servers["b"].definition == {"url": "http://127.0.0.1/"}


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ({"args": []}, "exactly one of command"),
        ({"command": "x", "args": "-y z"}, "write a list"),
        ({"url": "ws://127.0.0.1"}, "http://"),
        ({"url": "http://127.0.0.1", "headersHelper": "sign"}, "only its host"),
        ({"command": "${command:pick}"}, "only its host"),
        ({"command": "x", "envFile": "gone.env"}, "gone.env"),
        ("text", "write keys"),
    ],
)
def test_an_entry_that_cannot_work_costs_only_itself(bad, words):
    path = save(HOSTS["cursor"].file(), {"mcpServers": {"bad": bad, "good": {"command": "g"}}})
    config = load("cursor")
    assert list(config.settings.servers) == ["good"]
    (warning,) = config.warnings
    assert warning.startswith(f"{path}:")
    assert words in warning


def test_a_source_that_cannot_be_read_costs_only_itself():
    broken = save(HOSTS["cursor"].file(), "{")
    config = load(["cursor", "codex", "claude-destkop", "./gone.json"], a={"command": "a"}, lost={"deny": "x"})
    expected = ["not JSON", "Codex has no config", "Did you mean 'claude-desktop'", "no file", "no imported server"]
    assert all(words in warning for words, warning in zip(expected, config.warnings, strict=True))
    assert [name for name, found in config.settings.servers.items() if not found.disabled] == ["a"]
    assert broken in config.imported  # So that repairing it reloads the hub.


def test_a_capability_outlives_an_imported_source_that_cannot_work():
    save(Path("team.json"), {"mcpServers": {"github1": {}, "github2": {"command": "g"}}})
    own = {"import": "team.json", "capabilities": {"github": {"sources": ["github1.*", "github2.*"]}}}
    assert list(Config.load(save(Path("hub.json"), own)).settings.servers) == ["github2"]
