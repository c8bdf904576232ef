"""Which hosts and folders get a moved server."""

import json
from pathlib import Path

import pytest

from requisite_hub.config.hosts import HOSTS
from tests.support.host_files import command, hub_config, program, save, servers_of

GITHUB = {"command": "gh", "env": {"GITHUB_TOKEN": "made-up-token"}}


@pytest.fixture(autouse=True)
def programs(user_home):
    for name in ("gh", "notes", "later", "db", "a", "o"):
        program(name)


def served(entry):
    """The servers that a host's entry gets from the hub."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REQUISITE_HUB_HOST", entry["env"]["REQUISITE_HUB_HOST"])
        return [name for name, found in hub_config().settings.servers.items() if not found.disabled]


def test_one_host_never_gains_anothers_servers_unasked():
    save(HOSTS["claude-code"].file(), {"mcpServers": {"prod": GITHUB, "notes": {"command": "notes"}}})
    save(HOSTS["cursor"].file(), {"mcpServers": {"same": {"command": "notes"}, "less": GITHUB | {"deny": ["echo"]}}})
    command("install", "claude-code", "--yes")
    command("install", "cursor", "--yes")
    assert served(servers_of("claude-code")["hub"]) == ["prod", "notes"]
    assert served(servers_of("cursor")["hub"]) == ["notes", "less"]
    assert hub_config().settings.servers["prod"].deny == []
    command("enable", "prod", "--for", "cursor")
    assert served(servers_of("cursor")["hub"]) == ["prod", "notes", "less"]


def test_servers_that_are_every_hosts_are_named_and_an_unlabelled_entry_gains_nothing(home):
    path = save(home / "config/hub.yaml", {"mcpServers": {"shared": {"command": "notes"}}})
    save(
        HOSTS["cursor"].file(),
        {"mcpServers": {"hub": {"command": "requisite-hub", "args": ["serve", "--config", str(path)]}}},
    )
    save(HOSTS["claude-code"].file(), {"mcpServers": {"prod": GITHUB}})
    assert "also gets the servers that the config already has for it: shared" in command("install", "claude-code", "-y")
    assert served(servers_of("cursor")["hub"]) == ["shared"]


def test_two_like_entries_of_one_host_stay_two_servers():
    save(HOSTS["cursor"].file(), {"mcpServers": {"left": {"command": "a"}, "right": {"command": "a"}}})
    command("install", "cursor", "--yes")
    assert served(servers_of("cursor")["hub"]) == ["left", "right"]


def test_a_folders_servers_move_and_stay_with_their_folder(user_home):
    shop, blog = (save(user_home / name / "serve.py", "").parent for name in ("shop", "blog"))
    projects = {
        shop.as_posix(): {"mcpServers": {"db": {"command": "db", "args": ["serve.py"]}}},
        blog.as_posix(): {"mcpServers": {"db": {"command": "db", "args": ["blog"]}}},
        "/gone": {"mcpServers": {"db": {"command": "db"}}},
    }
    before = {"mcpServers": {"notes": {"command": "notes"}}, "projects": projects}
    path = save(HOSTS["claude-code"].file(), before)
    assert "its folder is not there" in command("install", "claude-code", "--yes")
    after = json.loads(path.read_text())
    assert served(after["mcpServers"]["hub"]) == ["notes"]
    assert served(after["projects"][shop.as_posix()]["mcpServers"]["hub"]) == ["notes", "db"]
    assert served(after["projects"][blog.as_posix()]["mcpServers"]["hub"]) == ["notes", "db-blog"]
    assert hub_config().settings.servers["db"].cwd == str(shop)
    save(path, after | {"numStartups": 2})
    command("uninstall", "claude-code", "--yes")
    assert json.loads(path.read_text()) == before | {"numStartups": 2}


@pytest.mark.parametrize("options", [(), ("--project",)])
def test_a_name_that_a_folder_overrides_stays_in_both_places(options):
    user = save(HOSTS["claude-code"].file(), {"mcpServers": {"db": {"command": "db", "args": ["production"]}}})
    save(Path(".mcp.json"), {"mcpServers": {"db": {"command": "db", "args": ["sandbox"]}}})
    assert "one takes the other's place" in command("install", "claude-code", "--yes", *options)
    assert "db" in json.loads(user.read_text())["mcpServers"]
    assert "db" in servers_of("claude-code", Path.cwd())
