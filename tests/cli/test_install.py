import json
import os
import stat
import sys
from pathlib import Path

import psutil
import pytest

from requisite_hub._runtime import files
from requisite_hub.cli.common import HOST_NAMES, OTHER_HOST_NAMES
from requisite_hub.cli.installing.editing import edited
from requisite_hub.config.hosts import HOSTS
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from tests.support.host_files import command, hub_config, program, save, servers_of, snapshot
from tests.support.hubs import journal, server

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


@pytest.fixture(autouse=True)
def programs(user_home):
    for name in ("gh", "notes", "later", "db", "a", "o"):
        program(name)


def host_file(name):
    host, github = HOSTS[name], GITHUB
    if name == "opencode":
        github = {"type": "local", "command": ["gh", *GITHUB["args"]], "environment": GITHUB["env"]}
    text = TOML if name == "codex" else JSONC.replace("KEY", host.key).replace("GITHUB,", json.dumps(github) + ",")
    return save(host.file(), text.replace("\n", "\r\n"))


def test_the_command_line_offers_every_host():
    assert (*HOSTS, "other") == (*HOST_NAMES, *OTHER_HOST_NAMES)
    assert tuple(name for name, host in HOSTS.items() if host.installs) == HOST_NAMES


@pytest.mark.parametrize("name", HOST_NAMES)
def test_install_moves_servers_and_uninstall_gives_all_back(name, user_home, home):
    path = host_file(name)
    path.chmod(0o640)
    before = path.read_bytes()
    output = command("install", name, "--yes")

    assert list(servers_of(name)) == ["off", "hub"]
    text, config = path.read_bytes().decode(), hub_config()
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

    installed = snapshot(user_home, home / "config")
    assert "nothing to change" in command("install", name, "--yes")
    assert snapshot(user_home, home / "config") == installed

    command("uninstall", name, "--yes")
    assert path.read_bytes() == before
    assert "nothing to change" in command("uninstall", name, "--yes")
    command("install", name, "--yes")
    assert list(hub_config().settings.servers) == ["github", "notes"]


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_uninstall_keeps_what_changed_since(name):
    path = host_file(name)
    before = servers_of(name)
    command("install", name, "--yes")
    path.write_bytes(path.read_bytes().replace(b"dark", b"light"))
    command("uninstall", name, "--yes")
    assert servers_of(name) == before
    assert all(word in path.read_text() for word in ("light", "Above", "Inside", "After"))


@pytest.mark.parametrize("name", HOST_NAMES)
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
    before = snapshot(user_home, home / "config")
    assert '+\t\t"hub": {' in command("install", "cursor", "--dry-run")
    assert "Move github, off, notes" in command("install", "cursor", answers="y\nn\n", code=1)
    assert "--yes" in command("install", "cursor", code=2)
    assert snapshot(user_home, home / "config") == before
    command("install", "cursor", answers="n\ny\n")
    assert list(servers_of("cursor")) == ["github", "off", "notes", "hub"]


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
    key = "-----BEGIN PRIVATE KEY-----\nhidden4\nhidden5==\n-----END PRIVATE KEY-----\n"
    entry = {"command": "a", "args": args, "env": {"AUTH": "hidden3", "PASSWORD": 424242, "SIGNER": key}}
    save(HOSTS["claude-desktop"].file(), {"mcpServers": {"a": entry}})
    output = command("install", "claude-desktop", "--yes")
    assert "hidden" not in output
    assert "424242" not in output
    config = hub_config()
    assert expand(config.settings.servers["a"].args, config.variables) == args
    assert expand(config.settings.servers["a"].env, config.variables)["SIGNER"] == key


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


@pytest.mark.parametrize(
    "entry",
    [
        {"args": ["postgresql://me:hidden@${R_HOST}/db"]},
        {"args": ["postgresql://${R_HOST}:hidden@db/db"]},
        {"args": ["--db-pass", "hidden", "--config", '{"apiKey":"hidden"}']},
        {"args": ["-c", "export TOKEN=hidden; run ${R_HOST}"]},
        {"env": {"A": "${R_KEY:-hidden}", "DB_PASS": "hidden", "HEADERS": '{"Authorization": "Bearer hidden"}'}},
        {"args": ["run", "-e", "API_KEY=hidden"]},
        {"command": "env API_KEY=hidden run"},
        {"command": None, "url": "https://${R_HOST}/mcp?apiKey=hidden&x=${R_HOST}"},
    ],
)
def test_a_secret_beside_a_variable_or_inside_other_text_is_moved_too(entry):
    entry = {key: value for key, value in ({"command": "a"} | entry).items() if value}
    save(HOSTS["claude-code"].file(), {"mcpServers": {"a": entry}})
    output = command("init", "--from", "claude-code")
    config = Config.load("hub.yaml")
    assert "hidden" not in output + config.path.read_text()
    given = {"R_HOST": "there"}
    assert expand(config.settings.servers["a"].definition, config.variables | given) == expand(entry, given)
    command("init", "--from", "claude-code")
    assert list(Config.load("hub.yaml").settings.servers) == ["a"]


def test_text_that_only_frames_a_variable_stays_in_the_config(monkeypatch):
    monkeypatch.setenv("R_KEY", "made-up-key")
    args = ["Authorization: Bearer ${R_KEY}", "postgresql://me:${R_KEY}@db/db", "--token", "${R_KEY:-}"]
    entry = {"command": "a", "args": args, "env": {"AUTH": "Bearer ${R_KEY}", "A": "${R_MODE:-fast}"}}
    save(HOSTS["claude-code"].file(), {"mcpServers": {"a": entry}})
    command("install", "claude-code", "--yes")
    assert hub_config().settings.servers["a"].definition == entry


def test_cursor_takes_a_whole_command_line():
    servers = {"a": {"command": "npx -y 'my server'", "args": ["last"]}, "b": {"command": "/my tools/run"}}
    save(HOSTS["cursor"].file(), {"mcpServers": servers | {"c": {"url": "https://c.example", "auth": {"A": "a"}}}})
    assert "only its host can do what auth asks" in command("init", "--from", "cursor")
    assert {name: found.definition for name, found in Config.load("hub.yaml").settings.servers.items()} == {
        "a": {"command": "npx", "args": ["-y", "my server", "last"]},
        "b": servers["b"],
    }


def test_a_change_of_config_says_what_is_left_behind():
    host_file("cursor")
    assert "no longer" not in command("install", "cursor", "--yes", "--config", "first.yaml")
    output = command("install", "cursor", "--yes", "--config", "second.yaml")
    assert f"no longer get what is in {Path('first.yaml').absolute()}" in output


@pytest.mark.anyio
async def test_a_moved_server_keeps_what_it_relied_on_and_starts_on_use(tmp_path):
    from mcp import Client, StdioServerParameters

    entry = server("s", journal=tmp_path / "journal") | {"alwaysLoad": True}
    save(HOSTS["claude-code"].file(), {"mcpServers": {"s": entry}})
    command("install", "claude-code", "--yes")
    assert hub_config().settings.servers["s"].timeout > 24 * 3600
    starts = len(journal(tmp_path / "journal", "start"))
    hub = servers_of("claude-code")["hub"]
    env = hub["env"] | {"FROM_THE_SHELL": "yes"}
    async with Client(StdioServerParameters(command=hub["command"], args=hub["args"], env=env)) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["s_echo"].meta["anthropic/alwaysLoad"] is True
        assert len(journal(tmp_path / "journal", "start")) == starts
        await client.call_tool("s_echo", {"text": "hi"})
        pid = int(journal(tmp_path / "journal", "start")[-1].split()[1])
        assert psutil.Process(pid).environ()["FROM_THE_SHELL"] == "yes"


def test_codex_waits_for_a_required_server_and_passes_proxies():
    text = '[mcp_servers.a]\ncommand = "a"\nrequired = true\nstartup_timeout_ms = 90000\ntool_timeout_sec = 900\n'
    save(HOSTS["codex"].file(), text + 'env_vars = ["MY_KEY"]\n')
    command("install", "codex", "--yes")
    hub, moved = servers_of("codex")["hub"], hub_config().settings.servers["a"]
    assert (moved.required, moved.start_timeout, moved.timeout) == (True, 90, 900)
    assert (hub["required"], hub["startup_timeout_sec"], hub["tool_timeout_sec"]) == (True, 100, 990)
    assert {"MY_KEY", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "SSL_CERT_FILE"} <= set(hub["env_vars"])


def test_a_record_of_format_1_still_uninstalls(home, user_home):
    rules = save(user_home / ".claude/settings.json", {"permissions": {"ask": ["mcp__a__x", "mcp__hub__a_x"]}})
    backup = save(home / "state/backups/claude.json", {"mcpServers": {"a": {"command": "a"}}})
    path = save(HOSTS["claude-code"].file(), {"mcpServers": {"hub": {"command": "requisite-hub", "args": ["serve"]}}})
    receipt = {
        "moved": ["a"],
        "rules": [[str(rules), ["permissions", "ask"], "mcp__hub__a_x"]],
        "files": {str(path): [str(backup), "changed since"], str(rules): [None, "changed since"]},
    }
    save(home / f"state/installs/{files.fingerprint(path)}.json", {"format": 1, "receipts": [receipt]})
    command("uninstall", "claude-code", "--yes")
    assert servers_of("claude-code") == {"a": {"command": "a"}}
    assert json.loads(rules.read_text())["permissions"]["ask"] == ["mcp__a__x"]


@pytest.mark.parametrize(("host", "key"), [("zed", "context_servers"), ("other", "mcpServers")])
def test_another_host_gets_an_entry_to_paste(host, key, user_home):
    save(Path("hub.yaml"), "mcpServers: {}\n")
    before = snapshot(user_home)
    output = command("install", host)
    entry = json.loads(output[output.index("{\n") :])[key]["hub"]
    assert (entry["args"][-1], entry["env"]["REQUISITE_HUB_HOST"]) == (str(Path("hub.yaml").absolute()), host)
    assert snapshot(user_home) == before
