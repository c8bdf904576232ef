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


URL = "http://127.0.0.1/mcp"
CONTINUE = f"""\
name: Mine
models: []
mcpServers:
  - {{name: a, command: run, args: [1.10], env: {{K: "${{{{ secrets.KEY }}}}"}}, connectionTimeout: 15000}}
  - {{name: r, type: streamable-http, url: "{URL}", requestOptions: {{headers: {{H: h}}}}}}
"""
LOCAL = {"command": "run", "args": ["1.10"], "env": {"K": "${KEY}"}}
EMPTY_IF_UNSET = LOCAL | {"env": {"K": "${KEY:-}"}}
REMOTE = {"url": URL, "headers": {"H": "h"}}
FILES = {
    "gemini": (
        {
            "agents": {},
            "mcpServers": {
                "a": LOCAL | {"env": {"K": "$KEY"}, "timeout": 15000},
                "r": {"httpUrl": URL, "headers": {"H": "h"}},
            },
        },
        {"a": EMPTY_IF_UNSET | {"timeout": 15}, "r": REMOTE},
    ),
    "opencode": (
        {
            "model": "a/b",
            "mcp": {
                "a": {
                    "type": "local",
                    "command": ["run", "1.10"],
                    "environment": {"K": "{env:KEY}"},
                    "timeout": "15000",
                },
                "r": {"type": "remote", **REMOTE},
            },
        },
        {"a": EMPTY_IF_UNSET | {"timeout": 15}, "r": REMOTE},
    ),
    "zed": (
        {"context_servers": {"a": {"command": {"path": "run", "args": ["${KEY}"]}, "timeout": 15}, "r": REMOTE}},
        {"a": {"command": "run", "args": ["$${KEY}"], "timeout": 15}, "r": REMOTE},
    ),
    "windsurf": (
        {"mcpServers": {"a": LOCAL | {"env": {"K": "${env:KEY}"}}, "r": {"serverUrl": URL, "headers": {"H": "h"}}}},
        {"a": LOCAL, "r": REMOTE},
    ),
    "cline": (
        {"mcpServers": {"a": LOCAL | {"timeout": 15, "autoApprove": ["x"]}, "r": REMOTE | {"type": "streamableHttp"}}},
        {"a": LOCAL | {"timeout": 15}, "r": REMOTE | {"type": "http"}},
    ),
    "continue": (CONTINUE, {"a": LOCAL | {"start_timeout": 15}, "r": REMOTE | {"type": "http"}}),
    "codex": (
        'model = "m"\n[profiles.a]\nmodel = "n"\n[mcp_servers.a]\ncommand = "run"\nstartup_timeout_ms = 15000\n',
        {"a": {"command": "run", "start_timeout": 15}},
    ),
    "vscode": ({"servers": {"a": LOCAL | {"env": {"K": "${input:key}"}}}}, {"a": LOCAL}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_hosts_file_reads_in_its_own_units_by_name_by_path_and_as_the_config(name):
    written, expected = FILES[name]
    path = save(HOSTS[name].file(), written)
    for config in (load(name), load(str(path)), Config.load(path)):
        found = {name: server.model_dump(exclude_defaults=True) for name, server in config.settings.servers.items()}
        assert (found, config.warnings) == (expected, ())


def test_what_gemini_and_opencode_switch_off_stays_off():
    servers = {name: {"command": name} for name in ("a", "off", "noted")}
    path = save(
        HOSTS["gemini"].file(), {"mcpServers": servers, "mcp": {"excluded": ["off"]}, "tools": {"exclude": ["mcp_a_x"]}}
    )
    save(path.with_name("mcp-server-enablement.json"), {"noted": {"enabled": False}})
    save(path.with_name("policies") / "p.toml", '[[rule]]\nmcpName = "a"\ntoolName = "y"\ndecision = "deny"\n')
    found = load("gemini").settings.servers
    assert ([name for name in found if not found[name].disabled], found["a"].deny) == (["a"], ["x", "y"])
    save(
        HOSTS["opencode"].file(),
        {"mcp": servers, "tools": {"a_*": False}, "permission": {"a_x": "ask", "off_y": "deny"}},
    )
    found = load("opencode").settings.servers
    assert (found["a"].allow, found["off"].deny, found["noted"].allow) == (["x"], ["y"], None)


def test_a_plugins_file_has_no_wrapper():
    path = save(Path.cwd() / "plugin/.mcp.json", {"a": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}})
    assert load(str(path)).settings.servers["a"].command == f"{path.parent}/run"


@pytest.mark.parametrize(
    ("name", "written", "words"),
    [
        ("settings.json", {"theme": "dark"}, "no server was found"),
        ("opencode.json", {"model": "a/b"}, "no server was found"),
        ("settings.json", {"amp.servers.list": {"a": {"command": "run"}}}, "server"),
        (".mcp.json", {"mcpServers": {"a": {"url": URL, "headersHelper": "sign"}}}, "only its host"),
    ],
)
def test_a_file_that_gives_no_server_says_so(name, written, words):
    path = save(Path.cwd() / name, written)
    for config in (load(str(path)), Config.load(path)):
        assert words in config.warnings[0]


def test_what_zed_switches_off_stays_off():
    switches = {"context_servers": {"a": {"tools": {"drop": False, "look": True}}}}
    permissions = {"tools": {"mcp:a:wipe": {"default": "deny"}, "mcp:b:put": {"default": "confirm"}}}
    agent = {"profiles": {"write": switches, "mine": switches}, "tool_permissions": permissions}
    save(HOSTS["zed"].file(), {"context_servers": {name: {"command": name} for name in "ab"}, "agent": agent})

    def filters():
        return [(found.allow, found.deny) for found in load("zed").settings.servers.values()]

    assert filters() == [(None, ["drop", "wipe"]), (None, [])]
    save(Path(".zed/settings.json"), {"agent": {"default_profile": "mine"}})
    assert filters() == [(["look"], ["drop", "wipe"]), ([], [])]


def test_what_continue_excludes_stays_off():
    save(HOSTS["continue"].file(), "name: mine\nmcpServers:\n  - {name: a, command: a}\n")
    save(HOSTS["continue"].file().with_name("permissions.yaml"), "exclude: [drop_*, wipe(*), Bash(rm*)]\nask: [put]\n")
    assert load("continue").settings.servers["a"].deny == ["drop_*", "wipe"]


@pytest.mark.parametrize(
    ("rule", "denied"),
    [("*__a__wipe", [["wipe"], []]), ("m*a__wipe", [["wipe"], []]), ("*wipe", [["*wipe"]] * 2), ("Bash*", [[], []])],
)
def test_a_deny_rule_of_claude_code_may_have_a_star_anywhere(rule, denied, user_home):
    save(user_home / ".claude.json", {"mcpServers": {name: {"command": name} for name in "ab"}})
    save(user_home / ".claude/settings.json", {"permissions": {"deny": [rule]}})
    assert [found.deny for found in load("claude-code").settings.servers.values()] == denied
