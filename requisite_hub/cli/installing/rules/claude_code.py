"""Claude Code's permissions, hooks, subagents, skills and commands: the user's, projects', plug-ins' and managed."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path

from requisite_hub.cli.installing.rules import front_matter
from requisite_hub.cli.installing.rules.files import RuleFiles, markdown_files
from requisite_hub.cli.installing.rules.hooks import Naming, hook_lists, plugin_hooks
from requisite_hub.cli.installing.rules.model import Effect, Rule, RuleList
from requisite_hub.config import yaml_text
from requisite_hub.config.host_rules import claude_patterns, claude_tools, plain_name, texts
from requisite_hub.config.hosts import CLAUDE_CODE, claude_folder
from requisite_hub.config.section import as_list
from requisite_hub.core.patterns import is_pattern
from requisite_hub.errors import ConfigError

_EFFECTS: tuple[Effect, ...] = ("allow", "ask", "deny")
_KINDS = ("agents", "skills", "commands")
_LISTS: dict[str, Effect] = {
    "tools": "list",
    "allowed-tools": "allow",
    "disallowedTools": "deny",
    "disallowed-tools": "deny",
}


@lru_cache(maxsize=10_000)
def full_name(server: str, tool: str) -> str:
    """A pattern keeps its stars."""
    return f"mcp__{plain_name(server)}__{'*'.join(map(plain_name, tool.split('*')))}"


NAMING = Naming(full_name, lambda server: rf"mcp__{re.escape(plain_name(server))}(?![A-Za-z0-9-]|_[A-Za-z0-9])")


def managed_folder() -> Path:
    """Returns the folder in which an administrator keeps settings for all users."""
    if sys.platform == "darwin":
        return Path("/Library/Application Support/ClaudeCode")
    if sys.platform == "win32":
        return Path(os.environ.get("PROGRAMFILES", "C:/Program Files"), "ClaudeCode")
    return Path("/etc/claude-code")


def rule_lists(files: RuleFiles, folders: Sequence[Path]) -> Iterator[RuleList]:
    for folder in (None, *folders):
        for path in CLAUDE_CODE.rule_files(folder):
            yield from _settings(files, path, folder, editable=True)
        yield from _definitions(files, folder / ".claude" if folder else claude_folder(), folder, editable=True)
    managed = managed_folder()
    for path in (managed / "managed-settings.json", *sorted(managed.glob("managed-settings.d/*.json"))):
        yield from _settings(files, path, None, editable=False)
    yield from _definitions(files, managed / ".claude", None, editable=False)
    for plugin in _plugins(files):
        yield from plugin_hooks(files, plugin, ".claude-plugin", NAMING)
        manifest = files.document(plugin / ".claude-plugin/plugin.json")
        named = [plugin / name for key in _KINDS for name in texts(manifest.get(key))]
        paths = [found for path in named for found in ([path] if path.is_file() else sorted(path.glob("**/*.md")))]
        for path in dict.fromkeys([*markdown_files(plugin, _KINDS), *paths]):
            yield from _definition(files, path, plugin, None, editable=False)


def _plugins(files: RuleFiles) -> Iterator[Path]:
    installed = files.document(claude_folder() / "plugins/installed_plugins.json").get("plugins")
    for copies in installed.values() if isinstance(installed, dict) else ():
        for copy in as_list(copies):
            if isinstance(copy, dict) and copy.get("installPath"):
                yield Path(copy["installPath"])


def _settings(files: RuleFiles, path: Path, folder: Path | None, *, editable: bool) -> Iterator[RuleList]:
    document = files.document(path)
    for effect in _EFFECTS:
        where = "permissions", effect
        add = partial(files.append, path, where) if editable else None
        rules = [
            _rule(written, effect, add, takes_patterns=True, everywhere=folder is None)
            for written in filter(_is_about_servers, texts(document.get(*where)))
        ]
        yield RuleList(path, effect, rules, folder)
    yield from hook_lists(files, path, document.get("hooks"), NAMING, folder)
    if document.get("allowedMcpServers") is not None or document.get("deniedMcpServers"):
        yield files.naming(path, "the list of permitted servers", "", lambda server: "", folder)


def _definitions(files: RuleFiles, root: Path, folder: Path | None, *, editable: bool) -> Iterator[RuleList]:
    for path in markdown_files(root, _KINDS):
        yield from _definition(files, path, root, folder, editable=editable)


def _definition(files: RuleFiles, path: Path, root: Path, folder: Path | None, *, editable: bool) -> Iterator[RuleList]:
    for key, effect in _LISTS.items():
        rules = []
        for written in filter(_is_about_servers, front_matter.names_under(files, path, key)):
            # In these lists, only a whole server is known to work as a pattern.
            is_plain = not is_pattern(written.removesuffix("__*"))
            add = partial(front_matter.add_name, files, path, key, written) if editable and is_plain else None
            rules.append(_rule(written, effect, add, takes_patterns=False, everywhere=False))
        yield RuleList(path, key, rules, folder)
    text = files.front_matter(path)[1]
    if servers := front_matter.value_of(text, "mcpServers"):
        yield files.naming(path, "the list of servers", servers[1], _as_word, folder)
    if hooks := front_matter.value_of(text, "hooks"):
        try:
            yield from hook_lists(files, path, yaml_text.load(path, hooks[0])["hooks"], NAMING, folder, [root])
        except ConfigError:
            yield files.naming(path, "a hook", hooks[1], lambda server: "mcp__", folder)


def _is_about_servers(written: str) -> bool:
    return written.startswith("mcp") or ("*" in written and "mcp__".startswith(written.partition("*")[0]))


def _as_word(server: str) -> str:
    return rf"(?<![\w-]){re.escape(server)}(?![\w-])"


def _rule(
    written: str, effect: Effect, write: Callable[[str], None] | None, *, takes_patterns: bool, everywhere: bool
) -> Rule:
    def tools_of(server: str) -> str | None:
        if effect == "allow" and is_pattern(written.removeprefix("mcp__").partition("__")[0]):
            return None  # Claude Code passes over an allow rule that does not spell out its server.
        if tools := "*" if written == "*" else claude_tools(written, server):
            return tools
        # A star may also stand for part of a server's name. A rule about every server needs no second form.
        patterns = claude_patterns(written, server)
        return patterns[0] if len(patterns) == 1 and not claude_patterns(written, "-") else None

    def matches(server: str, tool: str) -> bool:
        if tools_of(server) == "*":
            return True
        return (effect != "allow" or bool(tools_of(server))) and fnmatchcase(full_name(server, tool), written)

    def add(server: str, tool: str) -> None:
        assert write is not None
        write(full_name(server, tool))

    title = f"the {effect} rule {written}" if takes_patterns else f"the entry {written}"
    rule = Rule(effect, title, matches, tools_of, add if write else None, takes_patterns, everywhere=everywhere)
    is_one_tool = re.fullmatch(r"mcp__[\w-]+__[\w-]+", written) and written.count("__") == 2
    return replace(rule, exact=full_name, name=written) if is_one_tool else rule
