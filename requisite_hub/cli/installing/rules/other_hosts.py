"""The rules of Codex, opencode, Cursor and VS Code."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing.rules import claude_code
from requisite_hub.cli.installing.rules.files import RuleFiles, markdown_files
from requisite_hub.cli.installing.rules.hooks import Naming, hook_lists, plugin_hooks
from requisite_hub.cli.installing.rules.model import Effect, Rule, RuleList, matcher
from requisite_hub.config import yaml_text
from requisite_hub.config.host_rules import (
    cursor_tools,
    opencode_actions,
    opencode_effect,
    opencode_tools,
    plain_name,
    texts,
)
from requisite_hub.config.hosts import CODEX, CURSOR, OPENCODE, VSCODE
from requisite_hub.config.section import Where, as_list
from requisite_hub.errors import ConfigError

_CODEX_NAMING = Naming(
    lambda server, tool: claude_code.full_name(server, tool).replace("-", "_"),
    lambda server: claude_code.NAMING.server(server).replace("\\-", "[-_]"),
)
_CURSOR_LISTS: dict[Where, Effect] = {
    ("permissions", "allow"): "allow",
    ("permissions", "ask"): "ask",
    ("permissions", "deny"): "deny",
    ("mcpAllowlist",): "allow",
}


def _tables(value: Any) -> dict[str, Json]:
    return {name: item for name, item in value.items() if isinstance(item, dict)} if isinstance(value, dict) else {}


def codex_lists(files: RuleFiles, folders: Sequence[Path]) -> Iterator[RuleList]:
    for folder in (None, *folders):
        path = CODEX.file(folder)
        rules = []
        for name, entry in _tables(files.document(path).get(CODEX.key)).items():
            modes = {"*": {"approval_mode": entry.get("default_tools_approval_mode", "auto")}}
            for tool, saved in (modes | _tables(entry.get("tools"))).items():
                rules.append(_codex_rule(files, path, name, tool, saved))
        yield RuleList(path, "approvals", rules, folder, last_wins=True)
        for hooks in (path, path.with_name("hooks.json")):
            yield from hook_lists(files, hooks, files.document(hooks).get("hooks"), _CODEX_NAMING, folder)
        for other in (*sorted(path.parent.glob("agents/*.toml")), *sorted(path.parent.glob("*.config.toml"))):
            named = json.dumps(list(_tables(files.document(other).get(CODEX.key))))
            yield files.naming(other, "an entry of its name", named, lambda name: re.escape(json.dumps(name)), folder)
    for plugin in sorted(CODEX.file().parent.glob("plugins/cache/*/*/*/")):
        yield from plugin_hooks(files, plugin, ".codex-plugin", _CODEX_NAMING)


def _codex_rule(files: RuleFiles, path: Path, name: str, tools: str, saved: Json) -> Rule:
    """Codex keeps a tool's approval mode inside its server's entry."""

    def tools_of(server: str) -> str | None:
        return tools if server == name else None

    def add(server: str, tool: str) -> None:
        files.set_key(path, (CODEX.key, server, "tools", tool), saved)

    mode = saved.get("approval_mode", "auto")
    effect: Effect = "allow" if mode in ("auto", "approve") else "ask"
    title = f"the approval mode {mode} for {'all its tools' if tools == '*' else tools}"
    return Rule(effect, title, matcher(tools_of), tools_of, add, terms=json.dumps(saved, sort_keys=True))


def opencode_lists(files: RuleFiles, folders: Sequence[Path]) -> Iterator[RuleList]:
    for folder in (None, *folders):
        for path in OPENCODE.rule_files(folder):
            document = files.document(path)
            agents = [(key, name) for key in ("agent", "mode") for name in _tables(document.get(key))]
            for where in ((), *agents):
                set_key = partial(_set_under, files, path, where)
                rules = _opencode_rules(document.get(*where), set_key, of_agent=bool(where), in_project=bool(folder))
                yield RuleList(path, ".".join(where), rules, folder, last_wins=True)
        root = folder / ".opencode" if folder else OPENCODE.file().parent
        for path in markdown_files(root, ("agent", "agents", "mode", "modes")):
            text = files.front_matter(path)[1]
            try:
                rules = _opencode_rules(yaml_text.load(path, text), None, of_agent=True, in_project=bool(folder))
            except ConfigError:
                yield files.naming(path, "a rule", text, _opencode_start, folder)
            else:
                yield RuleList(path, "", rules, folder, last_wins=True)
        for path in sorted(root.glob("plugin*/*.[jt]s")):
            yield files.naming(path, "a plug-in", files.source(path), _opencode_start, folder)


def _set_under(files: RuleFiles, path: Path, section: Where, where: Where, value: Any) -> None:
    files.set_key(path, (*section, *where), value)


def _opencode_start(server: str) -> str:
    return rf"(?<![\w-]){re.escape(plain_name(server))}_"


def _opencode_rules(
    section: Any, set_key: Callable[[Where, Any], None] | None, *, of_agent: bool, in_project: bool
) -> list[Rule]:
    def rule(table: str, key: str, value: Any) -> Rule:
        def add(server: str, tool: str) -> None:
            assert set_key is not None
            set_key((table, f"{server}_{tool}"), value)

        effect: Effect = opencode_effect(value)
        return Rule(
            "list" if of_agent and effect == "allow" else effect,
            f"the {effect} rule {key}",
            lambda server, tool: fnmatchcase(f"{plain_name(server)}_{plain_name(tool)}", key),
            partial(opencode_tools, key),
            add if set_key else None,
            takes_patterns=True,
            terms=json.dumps(value) if isinstance(value, dict) else "",
            everywhere=not (of_agent or in_project),
        )

    return [rule(*action) for action in opencode_actions(section)] if isinstance(section, dict) else []


def cursor_lists(files: RuleFiles, folders: Sequence[Path]) -> Iterator[RuleList]:
    for folder in (None, *folders):
        for path in CURSOR.rule_files(folder):
            for where, effect in _CURSOR_LISTS.items():
                written = texts(files.document(path).get(*where))
                rules = [_cursor_rule(files, path, where, rule, effect, folder) for rule in written]
                yield RuleList(path, str(where), rules, folder)
        path = CURSOR.file(folder).with_name("hooks.json")
        if files.document(path).get("hooks", "beforeMCPExecution"):  # It is given the tool's name and its server's.
            yield files.naming(path, "the beforeMCPExecution hook", "", lambda server: "", folder)
        hooks = [hook for hook in as_list(files.document(path).get("hooks", "preToolUse")) if isinstance(hook, dict)]
        if any(re.search(r"MCP|\*|^$", str(hook.get("matcher") or "")) for hook in hooks):
            yield files.naming(path, "the preToolUse hook", "", lambda server: "", folder)


def _cursor_rule(files: RuleFiles, path: Path, where: Where, written: str, effect: Effect, folder: Path | None) -> Rule:
    def add(server: str, tool: str) -> None:
        files.append(path, where, f"Mcp({server}:{tool})" if written.startswith("Mcp(") else f"{server}:{tool}")

    tools_of = partial(cursor_tools, written)
    title = f"the {effect} rule {written}"
    return Rule(effect, title, matcher(tools_of), tools_of, add, takes_patterns=True, everywhere=folder is None)


def vscode_lists(files: RuleFiles, folders: Sequence[Path]) -> Iterator[RuleList]:
    """Agents and prompts name a server's tools as `server/tool`."""
    for folder in (None, *folders):
        root = folder / ".github" if folder else VSCODE.file().parent
        for path in markdown_files(root, ("agents", "chatmodes", "prompts")):
            text = files.front_matter(path)[1]
            yield files.naming(
                path, "the list of tools", text, lambda name: rf"[\s'\"\[]{re.escape(name)}[/'\"]", folder
            )
