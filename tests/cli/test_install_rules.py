"""What a host says about tools by name holds after `install`, or their server stays."""

import json
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from requisite_hub.config.hosts import HOSTS
from tests.support.host_files import command, hub_config, program, save, servers_of, snapshot
from tests.support.raw import raw_host

LONG = "a_tool_whose_name_is_far_too_long_for_any_host"


def claude(**servers):
    save(HOSTS["claude-code"].file(), {"mcpServers": {name: program(name, *tools) for name, tools in servers.items()}})


def settings(folder=None, **keys):
    return save((folder or Path.home()) / ".claude/settings.json", keys)


def hook(matcher, command="exit 2", event="PreToolUse"):
    return {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}


def test_claude_codes_rules_follow_the_new_names(user_home):
    other = user_home / "other"
    tools = {"git": ["git_status", "push", "reset"], "db": ["query", "drop_all"], "db_admin": ["read_log"]}
    servers = {name: program(name, *tools.get(name, ["send", LONG])) for name in (*tools, "mail", "paused")}
    projects = {other.as_posix(): {"disabledMcpServers": ["paused"]}}
    save(user_home / ".claude.json", {"mcpServers": servers, "projects": projects})
    rules = {
        "allow": ["Bash(ls)", "mcp__git__git_status", "mcp__db", "mcp__db_admin__read_*", "mcp__*"],
        "ask": ["mcp__git__push"],
        "deny": ["mcp__git__reset", "mcp__db__drop_*"],
    }
    user = settings(permissions=rules)
    local = settings(other, permissions={"deny": ["mcp__git__clean", "mcp__mail"]})
    before = snapshot(user_home)
    output = command("install", "claude-code", "--yes")

    assert json.loads(user.read_text())["permissions"] == {
        "allow": [*rules["allow"], "mcp__hub__git_status", "mcp__hub__db_query", "mcp__hub__db_admin_read_*"],
        "ask": [*rules["ask"], "mcp__hub__git_push"],
        "deny": rules["deny"],
    }
    assert json.loads(local.read_text())["permissions"]["deny"][2:] == ["mcp__hub__git_clean", "mcp__hub__mail_*"]
    denied = {name: found.deny for name, found in hub_config().settings.servers.items()}
    assert denied == {"git": ["reset"], "db": ["drop_*"], "db_admin": [], "mail": []}
    assert f"{LONG} becomes mail_a_tool" in output
    assert "'paused' stays in Claude Code" in output

    user.write_text(user.read_text() + "\n")
    command("uninstall", "claude-code", "--yes")
    assert snapshot(user_home) == before | {user: before[user] + b"\n"}


def test_uninstall_names_a_restriction_that_was_added_for_a_new_name():
    claude(git=["push"])
    command("install", "claude-code", "--yes")
    settings(permissions={"deny": ["mcp__hub__git_push", "mcp__*"], "allow": ["mcp__hub__git_log"]})
    (note,) = (line for line in command("uninstall", "claude-code", "--yes").splitlines() if "names the hub" in line)
    assert "the deny rule mcp__hub__git_push" in note


def test_a_pattern_also_reaches_a_tool_whose_name_is_shortened():
    claude(a_rather_long_server=["send", LONG])
    user = settings(permissions={"ask": ["mcp__a_rather_long_server"]})
    shortened = command("install", "claude-code", "--yes").partition(f"{LONG} becomes ")[2].partition(".")[0]
    added = json.loads(user.read_text())["permissions"]["ask"][1:]
    assert added == ["mcp__hub__a_rather_long_server_*", f"mcp__hub__{shortened}"]


@pytest.mark.parametrize(
    ("keys", "stays"),
    [
        ({"hooks": hook("mcp__.*__write.*")}, True),
        ({"hooks": hook("mcp__(fs|filesystem)__write_file")}, True),
        ({"hooks": hook("Edit|mcp__fs__write_file", event="PostToolUse")}, True),
        ({"hooks": hook("mcp__hub__.*")}, True),
        ({"hooks": hook("*", '"$HOME"/guard.sh --strict')}, True),
        ({"hooks": hook("fs", event="Elicitation")}, True),
        ({"hooks": hook("mcp__.*write.*") | hook("Bash|mcp__fsx__.*", event="PostToolUse")}, False),
        ({"permissions": {"deny": ["mcp__*__fs_*"]}}, True),
        ({"permissions": {"allow": ["mcp__hub"]}}, True),
    ],
)
def test_a_server_moves_only_if_every_hook_and_rule_treats_its_tools_alike(keys, stays, user_home):
    claude(fs=["write_file"])
    save(user_home / "guard.sh", "grep -q mcp__fs__write && exit 2")
    settings(**keys)
    output = command("install", "claude-code", "--yes")
    assert ("fs" in servers_of("claude-code"), "'fs' stays" in output) == (stays, stays)


@pytest.mark.parametrize(
    ("file", "line", "after"),
    [
        ("agents/a.md", "disallowedTools: mcp__site__publish", "disallowedTools: mcp__site__publish, {publish}"),
        ("agents/x/a.md", 'tools: "Read, mcp__site__view"', 'tools: "Read, mcp__site__view, {view}"'),
        ("agents/a.md", "tools: [Read, 'mcp__site__view']", "tools: [Read, 'mcp__site__view', '{view}']"),
        ("agents/a.md", "tools:\n  - mcp__site # All", "tools:\n  - mcp__site # All\n  - {view}\n  - {publish}"),
        (
            "skills/s/SKILL.md",
            "allowed-tools: mcp__site__view Bash(a b)",
            "allowed-tools: mcp__site__view, {view} Bash(a b)",
        ),
        ("commands/c.md", "allowed-tools: mcp__site__view", "allowed-tools: mcp__site__view, {view}"),
        ("agents/a.md", "disallowedTools: mcp__site", None),
        ("agents/a.md", "mcpServers: [site]", None),
        ("skills/s/SKILL.md", "hooks:\n  PreToolUse:\n    - matcher: mcp__.*__publish", None),
    ],
)
def test_subagents_skills_and_commands_are_rewritten_or_keep_their_server(file, line, after):
    claude(site=["publish", "view"])
    form = "---\r\nname: a\r\ndescription: Use it when: ever\r\n{}\r\n---\r\nThe body.\r\n"
    path = save(Path(".claude", file), before := form.format(line.replace("\n", "\r\n")))
    command("install", "claude-code", "--yes")
    assert ("site" in servers_of("claude-code")) == (after is None)
    after = (after or line).format(publish="mcp__hub__site_publish", view="mcp__hub__site_view")
    assert path.read_bytes().decode() == form.format(after.replace("\n", "\r\n"))
    path.write_bytes(path.read_bytes() + b"More.")
    command("uninstall", "claude-code", "--yes")
    assert path.read_bytes().decode() == before + "More."


def test_an_administrators_rule_and_a_plugins_keep_their_servers(user_home):
    claude(a=["x"], b=["x"], c=["x"])
    save(user_home / "managed/managed-settings.json", {"permissions": {"deny": ["mcp__a__x"]}})
    plugin = save(user_home / "plugin/agents/p.md", "---\ntools: mcp__b__x\n---\n").parents[1]
    save(user_home / ".claude/plugins/installed_plugins.json", {"plugins": {"p@m": [{"installPath": str(plugin)}]}})
    command("install", "claude-code", "--yes")
    assert list(servers_of("claude-code")) == ["a", "b", "hub"]


@pytest.mark.parametrize("keep", [True, False])
def test_a_capability_is_no_way_round_a_rule(home, keep):
    save(home / "config/hub.yaml", {"capabilities": {"find": {"sources": [{"tool": "web.search", "keep": keep}]}}})
    claude(web=["search"])
    user = settings(permissions={"ask": ["mcp__web__search"]})
    command("install", "claude-code", "--yes")
    assert ("web" in servers_of("claude-code")) == keep
    assert ("mcp__hub__find" in user.read_text()) != keep


def test_under_search_the_hub_asks_in_the_hosts_place(home, user_home):
    save(home / "config/hub.yaml", "profiles:\n  small: {search: true}\n")
    claude(vault=["read", "list"], mail=["send"], git=["log"], fs=["write"])
    user = settings(permissions={"ask": ["mcp__vault__read", "mcp__mail"]}, hooks=hook("mcp__.*write"))
    settings(Path.cwd(), permissions={"deny": ["mcp__git__log"]})
    output = command("install", "claude-code", "--yes", "--profile", "small")
    assert list(servers_of("claude-code")) == ["git", "fs", "hub"]
    assert output.count("would not see calls that go through hub_call") == 2
    assert hub_config().settings.profiles["small"].approve == ["vault.read", "mail.*"]

    rules = json.loads(user.read_text())
    rules["permissions"]["ask"].append("mcp__hub__vault_list")
    save(user, rules)
    assert "asks before vault_list, and profile 'small' lets a model go round" in command("check", code=1)
    command("install", "claude-code", "--yes")
    command("check")


def test_a_profile_that_would_void_a_rule_on_a_moved_server_is_refused(home):
    save(home / "config/hub.yaml", "profiles:\n  small: {code: true}\n")
    claude(git=["log"])
    settings(Path.cwd(), permissions={"deny": ["mcp__git__log"]})
    command("install", "claude-code", "--yes")
    assert "cannot be used for git_log" in command("install", "claude-code", "--yes", "--profile", "small", code=2)


def test_cursors_rules_and_variables(user_home, monkeypatch):
    monkeypatch.setenv("MY_KEY", "made-up-key")
    entry = program("git", "log", "delete_all") | {"env": {"KEY": "${env:MY_KEY}"}}
    save(HOSTS["cursor"].file(), {"mcpServers": {"git": entry}})
    allowed = save(user_home / ".cursor/permissions.json", {"mcpAllowlist": ["Git:log", "*:*"]})
    save(user_home / ".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(*:delete*)"]}})
    command("install", "cursor", "--yes")
    assert json.loads(allowed.read_text())["mcpAllowlist"] == ["Git:log", "*:*", "hub:git_log"]
    assert hub_config().settings.servers["git"].deny == ["delete*"]
    assert servers_of("cursor")["hub"]["env"]["MY_KEY"] == "${env:MY_KEY}"


def test_codexs_approval_modes():
    for name in ("git", "careful", "free", "overridden"):
        program(name, "push", "reset")
    text = """\
[mcp_servers]
git = {command = "git", disabled_tools = ["reset"], tools.push.approval_mode = "prompt"}
careful = {command = "careful", default_tools_approval_mode = "prompt"}
free = {command = "free", default_tools_approval_mode = "approve", tools.reset.approval_mode = "prompt"}
overridden = {command = "overridden"}
"""
    save(HOSTS["codex"].file(), text)
    save(Path(".codex/config.toml"), "[mcp_servers.overridden]\nenabled = false\n")
    command("install", "codex", "--yes")
    assert list(servers_of("codex")) == ["careful", "overridden", "hub"]
    modes = {name: saved["approval_mode"] for name, saved in servers_of("codex")["hub"]["tools"].items()}
    assert modes == {"git_push": "prompt", "free_push": "approve", "free_reset": "prompt"}
    assert hub_config().settings.servers["git"].deny == ["reset"]


def test_geminis_trust_lists_and_policies(user_home):
    servers = {"a": program("a", "look", "put") | {"trust": True}, "b": program("b", "look", "put")}
    path = save(HOSTS["gemini"].file(), {"mcpServers": servers, "tools": {"confirmationRequired": ["mcp_a_put"]}})
    terms = {"decision": "deny", "priority": 500, "argsPattern": "secret"}
    policy = '[[rule]]\nmcpName = "b"\ntoolName = "put"\ndecision = "deny"\npriority = 500\nargsPattern = "secret"\n'
    save(user_home / ".gemini/policies/mine.toml", policy)
    before = snapshot(user_home)
    command("install", "gemini", "--yes")
    assert json.loads(path.read_text())["tools"]["confirmationRequired"] == ["mcp_a_put", "mcp_hub_a_put"]
    rules = tomllib.loads((user_home / ".gemini/policies/requisite-hub.toml").read_text())["rule"]
    assert [(rule["toolName"], rule["decision"]) for rule in rules[:2]] == [("a_look", "allow"), ("a_put", "allow")]
    assert rules[2:] == [{"mcpName": "hub", "toolName": "b_put", **terms}]
    command("uninstall", "gemini", "--yes")
    assert snapshot(user_home) == before


def test_opencodes_last_matching_rule_still_wins():
    servers = {name: {"type": "local", "command": [program(name, "look", "put")["command"]]} for name in "ab"}
    before = {"mcp": servers, "permission": {"a_*": "deny", "*_look": "ask"}, "agent": {"x": {"tools": {"a_*": True}}}}
    path = save(HOSTS["opencode"].file(), before)
    command("install", "opencode", "--yes")
    after = json.loads(path.read_text())
    assert list(after["mcp"]) == ["hub"]
    assert list(after["permission"].items())[2:] == [("hub_a_*", "deny"), ("hub_a_look", "ask")]
    assert after["agent"]["x"]["tools"] == {"a_*": True, "hub_a_*": True}
    save(path, after | {"theme": "dark"})
    command("uninstall", "opencode", "--yes")
    assert json.loads(path.read_text()) == before | {"theme": "dark"}


def test_under_search_a_host_that_takes_no_questions_keeps_what_must_be_asked(home):
    save(home / "config/hub.yaml", "profiles:\n  small: {search: true}\n")
    program("a", "look")
    program("b", {"wipe": {"annotations": {"destructiveHint": True}}}, "drop")
    servers = {name: {"type": "local", "command": [name]} for name in "ab"}
    save(HOSTS["opencode"].file(), {"mcp": servers, "permission": {"a_look": "ask", "b_drop": "deny"}})
    command("install", "opencode", "--yes", "--profile", "small")
    assert list(servers_of("opencode")) == ["a", "hub"]
    settings = hub_config().settings
    assert (settings.servers["b"].always_load, settings.profiles["small"].deny) == (["b.wipe"], ["b.drop"])


def test_under_search_destructive_tools_stay_listed_and_nothing_runs_them_unasked(home):
    """The server has moved before the profile comes, as in the first steps of the manual."""
    save(home / "config/hub.yaml", "profiles:\n  small: {search: true}\n")
    entry = program("b", {"wipe": {"annotations": {"destructiveHint": True}}}, "put")
    save(HOSTS["gemini"].file(), {"mcpServers": {"b": entry}})
    command("install", "gemini", "--yes")
    assert "b.wipe" in command("install", "gemini", "--yes", "--profile", "small")
    config = home / "config/hub.yaml"
    with raw_host(config, "stdio", "--profile", "small") as host:
        listed = host.tools()
    assert {name for name in listed if not name.startswith("hub_")} == {"b_wipe"}
    assert "dangerous" in command("tools", "--config", config)
    before = config.read_text()
    command("install", "gemini", "--yes", "--profile", "small")
    assert config.read_text() == before


@pytest.mark.parametrize("rule", ["m*b__put", "*__b__put", "mcp__b*put"])
def test_a_star_may_stand_anywhere_in_a_rule(rule):
    claude(b=["put", "look"])
    path = settings(permissions={"ask": [rule]})
    command("install", "claude-code", "--yes")
    asked = json.loads(path.read_text())["permissions"]["ask"]
    assert any(fnmatchcase("mcp__hub__b_put", pattern) for pattern in asked)
    assert not any(fnmatchcase("mcp__hub__b_look", pattern) for pattern in asked)


def test_the_settings_of_a_repositorys_parts_are_carried_over():
    claude(b=["put"])
    Path(".git").mkdir()
    path = settings(Path("apps/shop").absolute(), permissions={"deny": ["mcp__b__put"]})
    command("install", "claude-code", "--yes")
    assert json.loads(path.read_text())["permissions"]["deny"] == ["mcp__b__put", "mcp__hub__b_put"]
