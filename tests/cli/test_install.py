import json
import os
import stat
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from requisite_hub.cli.common import HOST_NAMES
from requisite_hub.cli.installing.editing import REMOVE, edited
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.hosts import HOSTS
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from tests.support.host_files import command, save
from tests.support.hubs import server

SECRET = "s3cret 'with' #marks\\"
GITHUB = {"command": "gh", "args": ["--api-key", "k3y-in-args"], "env": {"GITHUB_TOKEN": SECRET, "MODE": "fast"}}
JSONC = """\ufeff{
\t// Above
\t"theme": "dark", /* Beside */
\t"KEY": {
\t\t"github": GITHUB, // After
\t\t"off": {"command": "off", "disabled": true},
\t\t"notes": {
\t\t\t// Inside
\t\t\t"command": "notes"
\t\t},
\t},
}
"""
TOML = f"""\
# Above
theme = "dark" # Beside

[mcp_servers.github]
command = "gh"
args = ["--api-key", "k3y-in-args"]
env = {{ GITHUB_TOKEN = {json.dumps(SECRET)}, MODE = "fast" }}

[mcp_servers.off]
command = "off"
enabled = false

[mcp_servers.notes]
# Inside
command = "notes"

# After
[history]
persistence = "none"
"""


def host_file(name):
    host = HOSTS[name]
    text = TOML if name == "codex" else JSONC.replace("KEY", host.key).replace("GITHUB,", json.dumps(GITHUB) + ",")
    return save(host.file(), text.replace("\n", "\r\n"))


def servers_of(name, project=None):
    return ConfigDocument.read(HOSTS[name].file(project)).data[HOSTS[name].key]


def hub_config(name="claude-code"):
    return Config.load(servers_of(name)["hub"]["args"][-1])


def snapshot(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


def test_the_command_line_offers_every_host():
    assert tuple(HOSTS) == HOST_NAMES


@pytest.mark.parametrize("name", HOSTS)
def test_install_moves_servers_and_uninstall_gives_all_back(name, user_home, home):
    path = host_file(name)
    path.chmod(0o640)
    before = path.read_bytes()
    output = command("install", name, "--yes")

    assert list(servers_of(name)) == ["off", "hub"]
    text, config = path.read_bytes().decode(), hub_config(name)
    assert all(comment in text for comment in ("Above", "Beside", "After", "dark"))
    assert text.count("\n") == text.count("\r\n")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert list(config.settings.servers) == ["github", "notes"]
    assert expand(config.settings.servers["github"].definition, config.variables) == GITHUB
    for shown in (output, text, config.path.read_text()):
        assert "s3cret" not in shown
        assert "k3y-in-args" not in shown
    assert stat.S_IMODE((config.folder / ".env").stat().st_mode) == 0o600
    assert Path(output.partition("Backup: ")[2].splitlines()[0]).read_bytes() == before

    installed = snapshot(user_home, home)
    assert "nothing to change" in command("install", name, "--yes")
    assert snapshot(user_home, home) == installed

    command("uninstall", name, "--yes")
    assert path.read_bytes() == before
    assert "nothing to change" in command("uninstall", name, "--yes")
    command("install", name, "--yes")
    assert list(hub_config(name).settings.servers) == ["github", "notes"]


@pytest.mark.parametrize("name", HOSTS)
def test_uninstall_keeps_what_changed_since(name):
    path = host_file(name)
    before = servers_of(name)
    command("install", name, "--yes")
    path.write_bytes(path.read_bytes().replace(b"dark", b"light"))
    command("uninstall", name, "--yes")
    assert servers_of(name) == before
    assert all(word in path.read_text() for word in ("light", "Above", "Inside", "After"))


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_with_no_file_yet(name):
    command("install", name, "--yes")
    assert list(servers_of(name)) == ["hub"]
    command("uninstall", name, "--yes")
    assert not HOSTS[name].file().exists()


@pytest.mark.anyio
async def test_the_entry_starts_the_hub_with_a_bare_environment_in_any_folder(user_home, monkeypatch):
    from mcp import Client, StdioServerParameters

    launcher = save(user_home / "bin/npx", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{launcher.parent}{os.pathsep}{os.environ['PATH']}")
    save(HOSTS["claude-desktop"].file(), {"mcpServers": {"a": server("a") | {"command": "npx"}}})
    command("install", "claude-desktop", "--yes", "--config", "relative/hub.yaml")
    stranger = save(user_home / "stranger/requisite_hub.py", "raise SystemExit").parent
    monkeypatch.setenv("PATH", "")
    async with Client(StdioServerParameters(**servers_of("claude-desktop")["hub"], cwd=stranger)) as client:
        assert not (await client.call_tool("a_echo", {"text": "hi"})).is_error


def test_nothing_is_written_without_a_yes(user_home, home):
    host_file("cursor")
    before = snapshot(user_home, home)
    assert '+\t\t"hub": {' in command("install", "cursor", "--dry-run")
    assert "Move github, off, notes" in command("install", "cursor", answers="y\nn\n", code=1)
    assert "--yes" in command("install", "cursor", code=2)
    assert snapshot(user_home, home) == before
    command("install", "cursor", answers="n\ny\n")
    assert list(servers_of("cursor")) == ["github", "off", "notes", "hub"]


def test_claude_code_rules_follow_the_new_names(user_home):
    other = user_home / "other"
    servers = {name: {"command": name} for name in ("git", "db", "db_admin", "mail", "hooked", "paused")}
    save(
        user_home / ".claude.json",
        {"mcpServers": servers, "projects": {str(other): {"disabledMcpServers": ["paused"]}}},
    )
    rules = {
        "allow": ["Bash(ls)", "mcp__git__git_status", "mcp__db", "mcp__db_admin__read_*"],
        "ask": ["mcp__git__push"],
        "deny": ["mcp__git__reset", "mcp__db__drop_*"],
    }
    hooks = {"PreToolUse": [{"matcher": "mcp__hooked__.*"}]}
    user = save(user_home / ".claude/settings.json", {"permissions": rules, "hooks": hooks})
    local = save(other / ".claude/settings.local.json", {"permissions": {"deny": ["mcp__git__clean", "mcp__mail"]}})
    before = snapshot(user_home)
    output = command("install", "claude-code", "--yes")

    assert json.loads(user.read_text())["permissions"] == {
        "allow": [*rules["allow"], "mcp__hub__git_status", "mcp__hub__db_admin_read_*"],
        "ask": [*rules["ask"], "mcp__hub__git_push"],
        "deny": [*rules["deny"], "mcp__hub__git_reset"],
    }
    assert json.loads(local.read_text())["permissions"]["deny"][2:] == ["mcp__hub__git_clean"]
    denied = {name: found.deny for name, found in hub_config().settings.servers.items()}
    assert denied == {"git": ["reset"], "db": ["drop_*"], "db_admin": []}
    assert "mcp__db would cover other tools" in output
    assert all(f"'{name}' stays in Claude Code" in output for name in ("mail", "hooked", "paused"))

    user.write_text(user.read_text() + "\n")
    command("uninstall", "claude-code", "--yes")
    assert snapshot(user_home) == before | {user: before[user] + b"\n"}


def test_cursor_rules_and_variables(user_home):
    save(HOSTS["cursor"].file(), {"mcpServers": {"git": {"command": "git", "env": {"KEY": "${env:MY_KEY}"}}}})
    allowed = save(user_home / ".cursor/permissions.json", {"mcpAllowlist": ["Git:log", "*:*"]})
    save(user_home / ".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(*:delete*)"]}})
    command("install", "cursor", "--yes")
    assert json.loads(allowed.read_text())["mcpAllowlist"] == ["Git:log", "*:*", "hub:git_log"]
    assert hub_config("cursor").settings.servers["git"].deny == ["delete*"]
    assert servers_of("cursor")["hub"]["env"]["MY_KEY"] == "${env:MY_KEY}"


def test_codex_rules_and_variables():
    text = """\
[mcp_servers.git]
command = "git"
env_vars = ["MY_KEY"]
disabled_tools = ["reset"]
[mcp_servers.git.tools.push]
approval_mode = "prompt"
[mcp_servers.careful]
command = "careful"
default_tools_approval_mode = "prompt"
"""
    save(HOSTS["codex"].file(), text)
    assert "'careful' stays" in command("install", "codex", "--yes")
    hub = servers_of("codex")["hub"]
    assert (hub["tools"], hub["env_vars"]) == ({"git_push": {"approval_mode": "prompt"}}, ["MY_KEY"])
    assert hub_config("codex").settings.servers["git"].deny == ["reset"]


def test_a_server_that_needs_its_host_stays():
    servers = {
        "asks": {"command": "a", "env": {"K": "${input:key}"}},
        "follows": {"command": "f", "args": ["${workspaceFolder}"]},
    }
    save(HOSTS["vscode"].file(), {"servers": servers | {"broken": {}}})
    assert command("install", "vscode", "--yes").count("stays in VS Code") == 3
    assert list(servers_of("vscode")) == ["asks", "follows", "broken", "hub"]


def test_two_hosts_share_one_config_whose_own_text_is_kept():
    mine = "# Mine\nimport: [claude-desktop]\nmcpServers:\n    db: {deny: [drop]}  # Careful\n"
    path = save(Path.cwd() / "hub.yaml", mine)
    Path(".git").mkdir()
    save(HOSTS["claude-desktop"].file(), {"mcpServers": {"github": GITHUB, "db": {"command": "db"}}})
    other = {"gh": GITHUB | {"disabledTools": ["merge"]}, "github": GITHUB | {"env": {"GITHUB_TOKEN": "another"}}}
    save(HOSTS["cursor"].file(), {"mcpServers": other})
    command("install", "claude-desktop", "--yes")
    command("install", "cursor", "--yes")
    config = Config.load(path)
    servers = config.settings.servers
    assert {name: found.deny for name, found in servers.items()} == {
        "db": ["drop"],
        "github": ["merge"],
        "github-cursor": [],
    }
    assert expand(servers["github-cursor"].env, config.variables) == {"GITHUB_TOKEN": "another"}
    assert all(comment in path.read_text() for comment in ("# Mine", "# Careful"))
    assert Path(".gitignore").read_text() == ".env\n"


def test_the_change_is_shown_without_secrets_of_any_shape():
    args = ["--token", "hidden1", "Authorization: Bearer hidden2", "Authorization:${AUTH}"]
    entry = {"command": "a", "args": args, "env": {"AUTH": "hidden3", "PASSWORD": 424242}}
    save(HOSTS["claude-desktop"].file(), {"mcpServers": {"a": entry}})
    output = command("install", "claude-desktop", "--yes")
    assert "hidden" not in output
    assert "424242" not in output
    config = hub_config("claude-desktop")
    assert expand(config.settings.servers["a"].args, config.variables) == args


@pytest.mark.parametrize("name", ["cursor", "codex"])
def test_uninstall_undoes_several_installs(name):
    path, where = host_file(name), (HOSTS[name].key, "later")
    before = servers_of(name)
    command("install", name, "--yes")
    save(path, edited(path, path.read_text("utf-8-sig"), where, {"command": "later"}))
    command("install", name, "--yes")
    assert list(servers_of(name)) == ["off", "hub"]
    command("uninstall", name, "--yes")
    assert servers_of(name) == before | {"later": {"command": "later"}}


def test_a_project_has_its_own_hub(user_home):
    user = save(HOSTS["cursor"].file(), {"mcpServers": {"mine": {"command": "m"}}}).read_bytes()
    save(Path(".cursor/mcp.json"), {"mcpServers": {"ours": {"command": "o"}}})
    command("install", "cursor", "--project", "--yes")
    assert list(servers_of("cursor", Path.cwd())) == ["hub-project"]
    assert list(Config.load("hub.yaml").settings.servers) == ["ours"]
    assert HOSTS["cursor"].file().read_bytes() == user


def test_a_symlink_stays_one(user_home):
    target = save(user_home / "dotfiles/claude.json", {})
    (user_home / ".claude.json").symlink_to(target)
    command("install", "claude-code", "--yes")
    assert "hub" in json.loads(target.read_text())["mcpServers"]


@pytest.mark.parametrize("text", ['{"mcpServers": {', "[1]", '{"mcpServers": [1]}'])
def test_a_broken_file_is_left_alone(text):
    path = save(HOSTS["cursor"].file(), text)
    assert f"{path}:1" in command("install", "cursor", "--yes", code=2)
    assert path.read_text() == text


def test_a_file_that_the_host_rewrites_meanwhile_is_not_overwritten(monkeypatch, home):
    path = host_file("cursor")
    monkeypatch.setattr("click.confirm", lambda *_, **__: save(path, {"new": 1}))
    assert "changed meanwhile" in command("install", "cursor", "--move", code=1)
    assert json.loads(path.read_text()) == {"new": 1}
    assert not (home / "config").exists()


KEYS = st.sampled_from(["", "a", '"', "a//", ",}", "/*"])
VALUES = st.recursive(
    KEYS | st.none(), lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2), max_leaves=4
)


@given(st.dictionaries(KEYS, VALUES, max_size=3), KEYS, VALUES, st.sampled_from([None, 2]), st.booleans())
def test_an_edit_changes_one_key_and_keeps_comments(data, key, value, indent, trailing):
    path = Path("a.json")
    text = json.dumps(data, indent=indent)[:-1] + ("," if data and trailing else "") + " // Kept, }\n}"
    for new, expected in ((value, data | {key: value}), (REMOVE, {k: v for k, v in data.items() if k != key})):
        after = edited(path, text, (key,), new)
        assert ConfigDocument.parse(path, after).data == expected
        assert "// Kept, }" in after


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["postgresql://me:hidden@${R_HOST}/db"]},
        {"args": ["postgresql://${R_HOST}:hidden@db/db"]},
        {"args": ["--db-pass", "hidden", "--config", '{"apiKey":"hidden"}']},
        {"args": ["-c", "export TOKEN=hidden; run ${R_HOST}"]},
        {"env": {"A": "${R_KEY:-hidden}", "DB_PASS": "hidden", "HEADERS": '{"Authorization": "Bearer hidden"}'}},
        {"command": "env API_KEY=hidden run"},
        {"command": None, "url": "https://${R_HOST}/mcp?apiKey=hidden&x=${R_HOST}"},
    ],
)
def test_a_secret_beside_a_variable_or_inside_other_text_is_moved_too(entry):
    entry = {key: value for key, value in ({"command": "a"} | entry).items() if value}
    save(HOSTS["claude-code"].file(), {"mcpServers": {"a": entry}})
    output = command("install", "claude-code", "--yes")
    config = hub_config()
    assert "hidden" not in output + config.path.read_text()
    given = {"R_HOST": "there"}
    assert expand(config.settings.servers["a"].definition, config.variables | given) == expand(entry, given)
    command("uninstall", "claude-code", "--yes")
    command("install", "claude-code", "--yes")
    assert list(hub_config().settings.servers) == ["a"]


def test_text_that_only_frames_a_variable_stays_in_the_config():
    args = ["Authorization: Bearer ${R_KEY}", "postgresql://me:${R_KEY}@db/db", "--token", "${R_KEY:-}"]
    entry = {"command": "a", "args": args, "env": {"AUTH": "Bearer ${R_KEY}", "A": "${R_MODE:-fast}"}}
    save(HOSTS["claude-code"].file(), {"mcpServers": {"a": entry}})
    command("install", "claude-code", "--yes")
    assert hub_config().settings.servers["a"].definition == entry


def test_cursor_takes_a_whole_command_line():
    servers = {"a": {"command": "npx -y 'my server'", "args": ["last"]}, "b": {"command": "/my tools/run"}}
    save(HOSTS["cursor"].file(), {"mcpServers": servers | {"c": {"url": "https://c.example", "auth": {"A": "a"}}}})
    assert "only its host can do what auth asks" in command("install", "cursor", "--yes")
    assert {name: found.definition for name, found in hub_config("cursor").settings.servers.items()} == {
        "a": {"command": "npx", "args": ["-y", "my server", "last"]},
        "b": servers["b"],
    }


def test_servers_that_claude_code_keeps_for_one_folder_are_named():
    save(HOSTS["claude-code"].file(), {"projects": {"/shop": {"mcpServers": {"db": {"command": "db"}}}, "/other": {}}})
    assert "The servers of /shop alone stay in Claude Code: db." in command("install", "claude-code", "--yes")


def test_a_change_of_config_says_what_is_left_behind():
    host_file("cursor")
    assert "no longer" not in command("install", "cursor", "--yes", "--config", "first.yaml")
    output = command("install", "cursor", "--yes", "--config", "second.yaml")
    assert f"no longer get what is in {Path('first.yaml').absolute()}" in output
