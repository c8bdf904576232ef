"""In each real host, the same calls are allowed, asked about and blocked before and after `install`."""

import json
import subprocess
from pathlib import Path

import pytest

from requisite_hub.config.hosts import HOSTS
from tests.support import real_hosts
from tests.support.host_files import command, save, servers_of
from tests.support.hubs import server
from tests.support.node import node_program, python_program
from tests.support.real_hosts import call, play

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

READS = {"annotations": {"readOnlyHint": True}}
TOOLS = {"look": READS, "peek": READS, "put": {}, "wipe": {"annotations": {"destructiveHint": True}}}
ASKED = (
    "requested permissions",
    "approval is unavailable",
    "denied by policy",
    "rejected permission",
    "did not get it",
)
BLOCKED = ("No such tool", "unsupported call", "not found", "unavailable tool", "Unknown tool", "stopped by the hook")
HOOK = [{"type": "command", "command": "echo stopped by the hook >&2; exit 2"}]


@pytest.fixture(autouse=True)
def repository(user_home):
    subprocess.run(["git", "init", "-q"], check=True)


def entry(name):
    return server(name, tools=TOOLS, only=True)


def toml(name, started, more=""):
    lines = f"command = {json.dumps(started['command'])}\nargs = {json.dumps(started['args'])}\n"
    return f"\n[mcp_servers.{name}]\n{lines}required = true\n{more}\n"


def outcome(answer):
    if "arguments\\" in answer:  # The test server echoes its call.
        return "ran"
    verdicts = [
        verdict for verdict, words in (("asked", ASKED), ("blocked", BLOCKED)) if any(w in answer for w in words)
    ]
    return verdicts[0] if verdicts else answer


def outcomes(host, calls, *options, behind=(), through=None, **more):
    """What becomes of each `server.tool`. Those of the servers in `behind` are called by their names in the hub."""
    steps = []
    for name, tool in (written.split(".") for written in calls):
        if name not in behind:
            steps.append(call(host, name, tool))
        elif through:
            steps.append(call(host, "hub", "hub_read" if TOOLS[tool] is READS else through, name=f"{name}_{tool}"))
        else:
            steps.append(call(host, "hub", f"{name}_{tool}"))
    wait_for = [] if host == "codex" else [steps[0]["name"]]
    answers = play(host, Path.home(), steps, *options, wait_for=wait_for, **more)[1]
    return dict(zip(calls, map(outcome, answers), strict=True))


def holds_throughout(host, expected, moved):
    assert outcomes(host, expected) == expected
    before = servers_of(host)
    command("install", host, "--yes")
    assert set(before) - set(servers_of(host)) == set(moved)
    assert outcomes(host, expected, behind=moved) == expected
    command("uninstall", host, "--yes")
    assert servers_of(host) == before
    assert outcomes(host, expected) == expected


def test_claude_code(user_home):
    save(HOSTS["claude-code"].file(), {"mcpServers": {name: entry(name) for name in ("a", "b", "fs")}})
    rules = {"allow": ["mcp__a", "mcp__b__look", "mcp__fs"], "ask": ["mcp__a__p*t"], "deny": ["mcp__*__wipe"]}
    hooks = {"PreToolUse": [{"matcher": "mcp__(fs|filesystem)__pu.*", "hooks": HOOK}]}
    save(user_home / ".claude/settings.json", {"permissions": rules | {"defaultMode": "default"}, "hooks": hooks})
    save(Path(".claude/settings.json"), {"permissions": {"deny": ["mcp__a__peek"]}})
    expected = {"a.look": "ran", "a.peek": "blocked", "a.put": "asked", "a.wipe": "blocked"}
    expected |= {"b.look": "ran", "b.put": "asked", "fs.look": "ran", "fs.put": "blocked"}
    holds_throughout("claude-code", expected, ["a", "b"])


def test_claude_codes_subagents_and_a_folders_own_server(user_home):
    local = {Path.cwd().as_posix(): {"mcpServers": {"db": entry("db")}}}
    save(HOSTS["claude-code"].file(), {"mcpServers": {"a": entry("a")}, "projects": local})
    save(user_home / ".claude/settings.json", {"permissions": {"allow": ["mcp__a", "mcp__db"]}})
    for name, line in (("reviewer", "disallowedTools: mcp__a__put"), ("reader", "tools: Read, mcp__a__look")):
        save(user_home / f".claude/agents/{name}.md", f"---\nname: {name}\ndescription: Helps\n{line}\n---\nHelp.\n")
    calls, elsewhere = ["a.look", "a.put", "db.look"], user_home / "elsewhere"
    elsewhere.mkdir()

    def everywhere(behind):
        found = [outcomes("claude-code", calls, "--agent", name, behind=behind) for name in ("reviewer", "reader")]
        found.append(outcomes("claude-code", calls, behind=behind, folder=elsewhere))
        return [list(each.values()) for each in found]

    expected = [["ran", "blocked", "ran"], ["ran", "blocked", "blocked"], ["ran", "ran", "blocked"]]
    assert everywhere(()) == expected
    assert command("install", "claude-code", "--yes").count("moves, with 4 tools") == 2
    assert everywhere(("a", "db")) == expected


def test_claude_code_under_search(user_home, home):
    save(home / "config/hub.yaml", "profiles:\n  small: {search: true}\n")
    save(HOSTS["claude-code"].file(), {"mcpServers": {"a": entry("a")}})
    rules = {"allow": ["mcp__a", "mcp__hub__hub_read", "mcp__hub__hub_call"], "ask": ["mcp__a__peek"]}
    save(user_home / ".claude/settings.json", {"permissions": rules | {"deny": ["mcp__a__wipe"]}})
    expected = {"a.look": "ran", "a.peek": "asked", "a.put": "ran", "a.wipe": "blocked"}
    assert outcomes("claude-code", expected) == expected
    command("install", "claude-code", "--yes", "--profile", "small")
    assert outcomes("claude-code", expected, behind=["a"], through="hub_call") == expected


def test_codex():
    text = toml("a", entry("a"), 'disabled_tools = ["wipe"]\ntools.peek.approval_mode = "prompt"')
    text += toml("b", entry("b"), 'default_tools_approval_mode = "approve"\ntools.wipe.approval_mode = "prompt"')
    text += toml("c", entry("c"), 'default_tools_approval_mode = "prompt"')
    save(HOSTS["codex"].file(), real_hosts.CODEX_SETTINGS + text)
    expected = {"a.look": "ran", "a.peek": "asked", "a.put": "asked", "a.wipe": "blocked"}
    holds_throughout("codex", expected | {"b.put": "ran", "b.wipe": "asked", "c.look": "asked"}, ["a", "b"])


def test_codex_under_search_asks_through_the_hub_and_never_defers_hub_search(home):
    save(home / "config/hub.yaml", "profiles:\n  small: {search: true}\n")
    save(
        HOSTS["codex"].file(), real_hosts.CODEX_SETTINGS + toml("a", entry("a"), 'tools.peek.approval_mode = "prompt"')
    )
    expected = {"a.look": "ran", "a.peek": "asked", "a.put": "asked"}
    assert outcomes("codex", expected) == expected
    command("install", "codex", "--yes", "--profile", "small")
    assert outcomes("codex", expected, behind=["a"], through="hub_call") == expected
    assert '"hub_search"' in json.dumps(play("codex", Path.home(), [])[0]["tools"])


def test_codexs_own_search_finds_the_same_tools():
    node = node_program("node")
    servers = {
        "git": {"command": python_program("mcp-server-git"), "args": []},
        "files": {"command": node, "args": [node_program("mcp-server-filesystem"), str(Path.cwd())]},
        "memory": {"command": node, "args": [node_program("mcp-server-memory")]},
        "everything": {"command": node, "args": [node_program("mcp-server-everything")]},
    }
    save(HOSTS["codex"].file(), real_hosts.CODEX_SETTINGS + "".join(toml(*item) for item in servers.items()))
    wanted = {
        "git diff": ("git", "git_diff"),
        "git commit": ("git", "git_commit"),
        "git status": ("git", "git_status"),
        "memory search": ("memory", "search_nodes"),
        "files write": ("files", "write_file"),
        "everything echo": ("everything", "echo"),
    }

    def found():
        request, answers = play("codex", Path.home(), [{"query": query} for query in wanted])
        names = [{tool["name"] for space in json.loads(answer) for tool in space["tools"]} for answer in answers]
        return json.dumps(request), names

    # It does not split a name at its underscores, so even without the hub it can miss a tool.
    assert sum(tool in names for (_, tool), names in zip(wanted.values(), found()[1], strict=True)) >= 3
    command("install", "codex", "--yes")
    assert list(servers_of("codex")) == ["hub"]
    told, after = found()
    assert "Tools for: git_*, files_*, memory_*, everything_*." in told
    for (name, tool), names in zip(wanted.values(), after, strict=True):
        assert f"{name}_{tool.removeprefix(f'{name}_')}" in names


def test_gemini(user_home):
    servers = {"a": entry("a") | {"trust": True}, "b": entry("b"), "c": entry("c") | {"trust": True}}
    tools = {"allowed": ["mcp_b_look"], "confirmationRequired": ["mcp_a_put"], "exclude": ["mcp_a_wipe"]}
    hooks = {"BeforeTool": [{"matcher": "^mcp_c_put", "hooks": HOOK}]}
    save(HOSTS["gemini"].file(), real_hosts.GEMINI_SETTINGS | {"mcpServers": servers, "tools": tools, "hooks": hooks})
    policy = '[[rule]]\nmcpName = "a"\ntoolName = "peek"\ndecision = "ask_user"\npriority = 900\n'
    save(user_home / ".gemini/policies/mine.toml", policy)
    # With nobody to ask, it hides a tool that no rule mentions.
    expected = {"a.look": "ran", "a.peek": "asked", "a.put": "asked", "a.wipe": "blocked"}
    holds_throughout("gemini", expected | {"b.look": "ran", "b.put": "blocked", "c.put": "blocked"}, ["a", "b"])


def opencode(**keys):
    servers = {name: {"type": "local", "command": [entry(name)["command"], *entry(name)["args"]]} for name in "ab"}
    save(HOSTS["opencode"].file(), real_hosts.OPENCODE_SETTINGS | {"mcp": servers, **keys})


def test_opencode():
    opencode(permission={"a_*": "deny", "a_look": "allow", "b_put": "ask"}, tools={"b_peek": False})
    # It ends its run at the first question.
    expected = {"a.look": "ran", "a.put": "blocked", "b.peek": "blocked", "b.wipe": "ran", "b.put": "asked"}
    holds_throughout("opencode", expected, ["a", "b"])


def test_opencode_under_search(home):
    save(home / "config/hub.yaml", "profiles:\n  small: {search: true}\n")
    opencode(permission={"a_put": "deny"})
    expected = {"a.look": "ran", "a.put": "blocked", "b.put": "ran"}
    assert outcomes("opencode", [*expected, "b.wipe"]) == expected | {"b.wipe": "ran"}
    command("install", "opencode", "--yes", "--profile", "small")
    assert outcomes("opencode", expected, behind=["a", "b"], through="hub_call") == expected
    assert outcomes("opencode", ["b.wipe"], behind=["b"]) == {"b.wipe": "ran"}
    assert outcomes("opencode", ["b.wipe"], behind=["b"], through="hub_call") == {"b.wipe": "asked"}


@pytest.mark.parametrize("host", real_hosts.COMMANDS)
def test_a_moved_server_sees_the_environment_that_it_saw(host, user_home, monkeypatch):
    """`b` is given a token by name, which `a` must not gain."""
    variables = {"DISPLAY": ":77", "KUBECONFIG": "/mine", "MY_TOKEN": "made-up-token"}
    for name, value in variables.items():
        monkeypatch.setitem(real_hosts.VARIABLES, name, value)
        monkeypatch.setenv(name, value)
    servers = {}
    for name in "ab":
        script = f'env > "{user_home / name}.env"; exec "$@"'
        servers[name] = {"command": "sh", "args": ["-c", script, "sh", entry(name)["command"], *entry(name)["args"]]}
    if host == "codex":
        text = toml("a", servers["a"]) + toml("b", servers["b"], 'env_vars = ["MY_TOKEN"]')
        save(HOSTS[host].file(), real_hosts.CODEX_SETTINGS + text)
    elif host == "opencode":
        local = {name: {"type": "local", "command": ["sh", *found["args"]]} for name, found in servers.items()}
        save(HOSTS[host].file(), real_hosts.OPENCODE_SETTINGS | {"mcp": local})
    else:
        servers["b"]["env"] = {"MY_TOKEN": "${MY_TOKEN}"}
        trusted = {name: found | {"trust": True} for name, found in servers.items()}
        save(HOSTS[host].file(), real_hosts.GEMINI_SETTINGS | {"mcpServers": trusted})
        save(user_home / ".claude/settings.json", {"permissions": {"allow": ["mcp__a", "mcp__b"]}})

    def seen(behind):
        assert set(outcomes(host, ["a.look", "b.look"], behind=behind).values()) == {"ran"}
        found = [
            dict(line.partition("=")[::2] for line in (user_home / f"{name}.env").read_text().splitlines())
            for name in "ab"
        ]
        return [{name: each.get(name) for name in (*variables, "PWD", "CLAUDE_PROJECT_DIR")} for each in found]

    before = seen(())
    assert command("install", host, "--yes").count("moves, with") == 2
    assert seen(("a", "b")) == before
    assert before[1]["MY_TOKEN"] == "made-up-token"


def test_gemini_under_search(home):
    save(home / "config/hub.yaml", "profiles:\n  small: {search: true}\n")
    tools = {"allowed": ["mcp_a_look", "mcp_a_wipe", "mcp_hub_hub_read", "mcp_hub_hub_call"], "exclude": ["mcp_a_put"]}
    save(HOSTS["gemini"].file(), real_hosts.GEMINI_SETTINGS | {"mcpServers": {"a": entry("a")}, "tools": tools})
    expected = {"a.look": "ran", "a.put": "blocked", "a.wipe": "ran"}
    assert outcomes("gemini", expected) == expected
    command("install", "gemini", "--yes", "--profile", "small")
    assert outcomes("gemini", expected, behind=["a"], through="hub_call") == expected | {"a.wipe": "asked"}
    assert outcomes("gemini", ["a.wipe"], behind=["a"]) == {"a.wipe": "ran"}
