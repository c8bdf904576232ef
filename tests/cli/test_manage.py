"""`add`, `remove`, `enable`, `disable`, `restart` and `secret`."""

import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keyring
import pytest
from keyring.backends import fail

from requisite_hub import Hub
from requisite_hub.config import keychain
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from requisite_hub.hub import reloading
from requisite_hub.hub.status_file import serving_hubs
from tests.support.host_files import command, hub_config, program, save
from tests.support.hubs import HERE, cli, journal, server, until
from tests.support.raw import raw_host

MINE = """\
# My servers
mcpServers:
  notes:  {command: notes}  # Beside

# My limits
limits: {timeout: 30}
"""


def servers():
    config = Config.load("hub.yaml")
    return {
        name: expand(s.definition, config.variables) for name, s in config.settings.servers.items() if not s.disabled
    }


def test_a_server_is_added_switched_and_removed_and_the_rest_stays_as_written():
    path = save(Path("hub.yaml"), MINE)
    program("db", "query")
    output = command("add", "db", "-e", "DB_PASSWORD=made-up-secret", "--", "db", "--port", "007")
    assert "It works, and has these tools: db_query." in output
    assert servers()["db"] == {"command": "db", "args": ["--port", "007"], "env": {"DB_PASSWORD": "made-up-secret"}}
    added = path.read_text()
    assert "made-up-secret" not in added + output
    assert "already has a server 'db'" in command("add", "db", "--", "db", code=2)
    for name in ("db", "notes"):
        command("disable", name)
        assert name not in servers()
        assert "nothing to change" in command("disable", name)
        command("enable", name)
        assert path.read_text() == added
    assert "secret remove DB_DB_PASSWORD" in command("remove", "db")
    assert path.read_text() == MINE
    assert "Did you mean 'notes'" in command("remove", "nots", code=2)


def test_the_first_add_makes_a_config_and_a_script_is_found_from_any_folder():
    save(Path("serve.py"), (HERE / "server.py").read_text())
    command("add", "mine", "--for", "cursor", "--", sys.executable, "serve.py")
    added = hub_config().settings.servers["mine"]
    assert (added.cwd, added.hosts) == (str(Path.cwd()), ["cursor"])
    command("disable", "mine", "--for", "cursor")
    assert hub_config().settings.servers["mine"].hosts == []


def test_a_server_that_does_not_start_is_reported():
    assert "no command 'no-such-command'" in command("add", "x", "--", "no-such-command", code=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x"], "exactly one of"),
        (["x", "--url", "http://127.0.0.1/", "--", "run"], "exactly one of"),
        (["a.b", "--", "run"], "use A-Z"),
        (["x", "-e", "KEY", "--", "run"], "NAME=VALUE"),
        (["x", "-H", "A: b", "--", "run"], "a remote server takes -H"),
        (["x", "--url", "example.com"], "Nothing was changed"),
    ],
)
def test_a_wrong_add_changes_nothing(arguments, words):
    path = save(Path("hub.yaml"), MINE)
    assert words in command("add", *arguments, code=2)
    assert path.read_text() == MINE


def test_an_imported_server_is_switched_off_and_not_removed():
    save(Path("team.json"), {"mcpServers": {"a": {"command": "a"}, "b": {"command": "b", "disabled": True}}})
    save(Path("hub.yaml"), "import: ./team.json\n")
    assert "requisite-hub disable a" in command("remove", "a", code=2)
    command("disable", "a")
    command("enable", "b")
    assert list(servers()) == ["b"]
    command("enable", "a")
    assert list(servers()) == ["a", "b"]


@pytest.mark.slow
def test_commands_that_run_at_once_lose_no_edit():
    save(Path("hub.yaml"), {"mcpServers": {name: {"command": name} for name in "abcde"}})
    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(lambda name: cli("disable", name), "abcd")] == [0] * 4
    assert list(servers()) == ["e"]


@pytest.mark.slow
def test_a_running_hub_follows(tmp_path):
    path = save(Path.cwd() / "hub.yaml", {"mcpServers": {"a": server("a", journal=tmp_path / "journal")}})
    program("db", "query")
    with raw_host(path) as host:
        host.call("a_echo", text="hi")
        until(lambda: serving_hubs(path))
        assert "in 1 running hub" in command("restart", "a")
        assert not host.call("a_echo", text="hi").get("isError")
        assert len({line.split()[1] for line in journal(tmp_path / "journal", "call")}) == 2
        command("add", "db", "--", "db")
        command("disable", "a")
        until(lambda: set(host.tools()) == {"db_query", "hub_status"})
    assert "No hub is serving" in command("restart", "db")


def test_without_a_keychain_a_secret_goes_into_the_env_file():
    save(Path("hub.yaml"), 'mcpServers: {a: {command: a, args: ["${keyring:KEY}"]}}\n')
    env = save(Path(".env"), "# Mine\r\nOTHER=1\r\n")
    for value in ("first", "it's ${SECOND} #1"):
        output = command("secret", "set", "KEY", answers=f"{value}\n")
        assert servers()["a"]["args"] == [value]
        assert "no keychain" in output
        assert value not in output
    assert stat.S_IMODE(env.stat().st_mode) == 0o600
    command("secret", "remove", "KEY")
    assert env.read_bytes() == b"# Mine\r\nOTHER=1\r\n"
    assert "no secret KEY" in command("secret", "remove", "KEY", code=1)


class Keychain(dict):
    def set_password(self, service, name, value):
        self[name] = value

    def get_password(self, service, name):
        return self.get(name)

    def delete_password(self, service, name):
        del self[name]


@pytest.mark.parametrize("place", ["keychain", ".env"])
def test_a_running_hub_takes_up_a_secret_that_is_set_or_changed(place, monkeypatch):
    monkeypatch.setattr(reloading, "_INTERVAL", 0.01)
    monkeypatch.setattr(keychain, "_found", {})
    saved = Keychain()
    monkeypatch.setattr(keyring.core, "_keyring_backend", saved if place == "keychain" else fail.Keyring())
    entry = server("a", settings={"env": {"A": "${keyring:ROTATED}"}})
    path = save(Path.cwd() / "hub.yaml", {"mcpServers": {"a": entry}})
    with Hub(path) as hub:
        tools = hub.requires()
        command("secret", "set", "ROTATED", answers="made-up-first\n")
        until(lambda: "a_process" in tools.names and "made-up-first" in tools.call("a_process").text)
        if place == "keychain":  # As another process would.
            saved["ROTATED"] = "made-up-second"
            path.touch()
        else:
            command("secret", "set", "ROTATED", answers="made-up-second\n")
        until(lambda: "made-up-second" in tools.call("a_process").text)


def test_a_secret_goes_into_the_keychain(monkeypatch):
    saved = Keychain()
    monkeypatch.setattr(keyring.core, "_keyring_backend", saved)
    save(Path("hub.yaml"), 'mcpServers: {a: {command: a, args: ["${keyring:KEY}"]}}\n')
    env = save(Path(".env"), "KEY=stale\n")
    command("secret", "set", "KEY", answers="made-up-secret\n")
    assert (saved, env.read_text(), servers()["a"]["args"]) == ({"KEY": "made-up-secret"}, "", ["made-up-secret"])
    command("secret", "remove", "KEY")
    assert saved == {}


SHARED = """\
mcpServers:
  a: &base
    command: one  # The first
    args: ["x, y", 3]
  # About b
  b:
    <<: *base
    deny: [drop]
  # About c
  c: *base
# The end
"""


@pytest.mark.parametrize("name", "abc")
def test_a_change_reaches_no_other_entry_through_an_anchor(name):
    path = save(Path("hub.yaml"), SHARED)

    def others():
        return {key: found for key, found in Config.load(path).settings.servers.items() if key != name}

    before = others()
    for verb in ("disable", "enable", "remove"):
        command(verb, name, "--config", path)
        assert others() == before
        found = Config.load(path).settings.servers.get(name)
        assert (found and found.disabled) is {"disable": True, "enable": False, "remove": None}[verb]
        assert all(comment in path.read_text() for comment in ("# About b", "# About c", "# The end"))


def test_enable_overrides_a_switch_that_an_entry_inherits():
    path = save(Path("hub.yaml"), SHARED.replace("    args:", "    disabled: true\n    args:"))
    command("enable", "b", "--config", path)
    assert [found.disabled for found in Config.load(path).settings.servers.values()] == [True, False, True]


def test_a_new_server_does_not_inherit_what_another_was_allowed(user_home):
    save(user_home / ".claude.json", {"mcpServers": {"db": program("db", "query")}})
    save(user_home / ".claude/settings.json", {"permissions": {"allow": ["mcp__db"]}})
    command("install", "claude-code", "--yes")
    program("prod", "drop")
    assert "such as db-prod" in command("add", "db_prod", "--", "prod", code=2)
    command("add", "db-prod", "--", "prod")
    command("check")
    path = hub_config().path
    path.write_text(path.read_text().replace("db-prod", "db_prod"))
    assert "would run the tools of 'db_prod' unasked" in command("check", code=1)


def test_for_a_host_also_means_its_entry_in_a_project():
    save(Path(".mcp.json"), {"mcpServers": {"a": program("a", "look")}})
    command("install", "claude-code", "--project", "--yes")
    program("b", "look")
    command("add", "one", "--for", "claude-code", "--", "b")
    command("add", "two", "--", "b")
    command("disable", "two", "--for", "cursor")
    command("add", "three", "--for", "cursor", "--", "b")
    command("enable", "three", "--for", "claude-code")
    command("disable", "a", "--for", "claude-code")
    served = Config.load("hub.yaml").settings.for_host("claude-code:.").servers
    assert [name for name, found in served.items() if not found.disabled] == ["one", "two", "three"]


def test_a_built_in_is_restarted_too():
    path = save(Path.cwd() / "hub.yaml", {"mcpServers": {"files": {"builtin": "filesystem", "root": "later"}}})
    with raw_host(path) as host:
        assert set(host.tools()) == {"hub_status"}
        until(lambda: serving_hubs(path))
        Path("later").mkdir()
        command("restart", "files")
        assert any(name.startswith("files_") for name in host.tools())
