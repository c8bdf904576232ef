"""A server stays in its host if a hook, wherever it is kept, may go by the names of its tools."""

import json
from pathlib import Path

import pytest

from requisite_hub.config.hosts import HOSTS
from tests.support.host_files import command, program, save, servers_of


def hooks(run, matcher="mcp__.*", event="PreToolUse", **keys):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": run, **keys}]}]}}


def staying(host="claude-code"):
    servers = {"a": program("a", "drop_it"), "b": program("b", "echo")}
    text = "".join(f"[mcp_servers.{name}]\ncommand = {json.dumps(name)}\n" for name in servers)
    save(HOSTS[host].file(), text if host == "codex" else {"mcpServers": servers})
    command("install", host, "--yes")
    return "".join(name for name in servers_of(host) if name != "hub")


@pytest.mark.parametrize(
    ("run", "files", "expected"),
    [
        ("sh ~/guard.sh", {"guard.sh": 'echo "$name" >> calls.log', "calls.log": "mcp__a__drop_it"}, ""),
        ("python ~/guard.py", {"guard.py": "if __name__ == '__main__': print(name.startswith('mcp__'))"}, ""),
        ("python ~/guard.py", {"guard.py": "exit(name[8:] == 'drop_it')"}, "a"),
        ("python ~/guard.py", {"guard.py": "exit(name[8:] == 'echo')"}, "b"),
        ("python ~/guard.py", {"guard.py": "exit(name.split('__')[2].startswith('dr'))"}, "ab"),
        ("grep -q 'mcp__.*__dr' && exit 2", {}, "ab"),
        ("python ~/guard.py", {"guard.py": "from rules import OFF", "rules.py": "OFF = 'mcp__a__'"}, "a"),
        ("sh ~/guard.sh", {"guard.sh": 'grep -f "$HERE/off.txt"', "off.txt": "mcp__a__drop_it"}, "a"),
        ('"$HOME/my hooks/guard.sh"', {"my hooks/guard.sh": "mcp__a__"}, "a"),
        ('"$CLAUDE_PROJECT_DIR"/guard.sh', {"work/guard.sh": "mcp__a__"}, "a"),
        ("guard --strict", {"bin/guard": "#!/bin/sh\nmcp__a__"}, "a"),
    ],
)
def test_a_hooks_script_is_followed(run, files, expected, user_home):
    for name, text in files.items():
        save(user_home / name, text).chmod(0o755)
    save(user_home / ".claude/settings.json", hooks(run))
    assert staying() == expected


def test_a_hook_that_is_a_service_keeps_the_servers_that_it_covers(user_home):
    save(user_home / ".claude/settings.json", hooks("", "mcp__.*drop", type="http", url="http://127.0.0.1:9"))
    assert staying() == "a"


@pytest.mark.parametrize("is_inline", [True, False])
def test_hooks_that_a_plugins_manifest_holds_or_names(is_inline, user_home):
    plugin, written = user_home / "plugin", hooks("exit 2", "mcp__a__drop_it")
    save(user_home / ".claude/plugins/installed_plugins.json", {"plugins": {"p": [{"installPath": str(plugin)}]}})
    save(plugin / "config/mine.json", written)
    save(plugin / ".claude-plugin/plugin.json", written if is_inline else {"hooks": "./config/mine.json"})
    assert staying() == "a"


POLICY = '[[rule]]\nmcpName = "a"\ntoolName = "drop_it"\ndecision = "deny"\npriority = 900\n'


@pytest.mark.parametrize(
    ("host", "name", "content", "expected"),
    [
        ("gemini", ".gemini/extensions/x/hooks/hooks.json", hooks("exit 2", "mcp_a_.*", "BeforeTool"), "a"),
        ("gemini", ".gemini/extensions/x/policies/p.toml", POLICY, "a"),
        ("gemini", ".gemini/extensions/x/gemini-extension.json", {"excludeTools": ["mcp_a_drop_it"]}, "a"),
        ("gemini", "work/.gemini/policies/p.toml", POLICY, "a"),
        ("codex", ".codex/plugins/cache/m/p/1/hooks/hooks.json", hooks("exit 2", "mcp__a__.*"), "a"),
        ("cursor", ".cursor/hooks.json", {"hooks": {"preToolUse": [{"matcher": "MCP:drop_it"}]}}, "ab"),
        ("cursor", ".cursor/hooks.json", {"hooks": {"preToolUse": [{"matcher": "Shell"}]}}, ""),
    ],
)
def test_other_hosts_extensions_and_policies(host, name, content, expected):
    save(Path.home() / name, content)
    assert staying(host) == expected
