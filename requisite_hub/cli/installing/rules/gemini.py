"""Gemini CLI's policies, tool lists, trusted servers, hooks and subagents."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing.rules import front_matter
from requisite_hub.cli.installing.rules.files import RuleFiles, markdown_files
from requisite_hub.cli.installing.rules.hooks import Naming, hook_lists
from requisite_hub.cli.installing.rules.model import Effect, Rule, RuleList
from requisite_hub.config.host_rules import gemini_policy_files, gemini_tools, is_conditional, texts
from requisite_hub.config.hosts import GEMINI
from requisite_hub.config.section import as_list

_LISTS: dict[str, Effect] = {"allowed": "allow", "core": "list", "confirmationRequired": "ask", "exclude": "deny"}
_DECISIONS: dict[str, Effect] = {"allow": "allow", "deny": "deny"}
_POLICY_KEYS = ("policyPaths", "adminPolicyPaths")
_TRUST = {"decision": "allow", "priority": 200, "modes": ["default", "autoEdit", "yolo"]}
"""The policy rule that Gemini CLI makes of a server's `trust: true`."""


def full_name(server: str, tool: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.:-]", "_", f"mcp_{server}_{tool}")
    return name if len(name) < 64 else f"{name[:30]}...{name[-30:]}"


NAMING = Naming(full_name, lambda server: rf"mcp_{re.escape(server)}_|server_name.{{1,20}}\b{re.escape(server)}\b")


def managed_folder() -> Path:
    """Returns the folder in which an administrator keeps settings for all users."""
    if sys.platform == "darwin":
        return Path("/Library/Application Support/GeminiCli")
    if sys.platform == "win32":
        return Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "gemini-cli")
    return Path("/etc/gemini-cli")


def rule_lists(files: RuleFiles, folders: Sequence[Path]) -> Iterator[RuleList]:
    managed = managed_folder()
    yield from _settings(files, managed / "settings.json", None, editable=False)
    for path in sorted(managed.glob("policies/*.toml")):
        yield RuleList(path, "policy", list(_policy_rules(files, path, None)))
    if files.document(managed / "settings.json").get("mcp") is not None:
        yield files.naming(managed / "settings.json", "the list of permitted servers", "", lambda server: "", None)
    for folder in (None, *folders):
        yield from _settings(files, GEMINI.file(folder), folder, editable=True)
        for path in markdown_files(GEMINI.file(folder).parent, ["agents"]):
            rules = [
                _rule(
                    name, "list", None, partial(_add_name, partial(front_matter.add_name, files, path, "tools", name))
                )
                for name in front_matter.names_under(files, path, "tools")
            ]
            yield RuleList(path, "tools", rules, folder)
        named = [name for key in _POLICY_KEYS for name in texts(files.document(GEMINI.file(folder)).get(key))]
        places = [(folder or Path.cwd()) / Path(name).expanduser() for name in named]
        for place in [*places, *([folder / ".gemini/policies"] if folder else ())]:
            for path in [place] if place.is_file() else sorted(place.glob("*.toml")):
                if path not in gemini_policy_files():
                    yield RuleList(path, "policy", list(_policy_rules(files, path, None)), folder)
    for extension in sorted(GEMINI.file().parent.glob("extensions/*/")):
        yield from _extension(files, extension)
    yield _users_policies(files, folders)


def _extension(files: RuleFiles, root: Path) -> Iterator[RuleList]:
    path = root / "hooks/hooks.json"
    yield from hook_lists(files, path, files.document(path).get("hooks"), NAMING, None)
    for path in sorted(root.glob("policies/*.toml")):
        yield RuleList(path, "policy", list(_policy_rules(files, path, None)))
    path = root / "gemini-extension.json"
    excluded = texts(files.document(path).get("excludeTools"))
    yield RuleList(path, "excludeTools", [_rule(name, "deny", None, None) for name in excluded])
    for path in markdown_files(root, ["agents"]):
        names = front_matter.names_under(files, path, "tools")
        yield RuleList(path, "tools", [_rule(name, "list", None, None) for name in names])


def _settings(files: RuleFiles, path: Path, folder: Path | None, *, editable: bool) -> Iterator[RuleList]:
    document = files.document(path)
    for key, effect in _LISTS.items():
        add = partial(_add_name, partial(files.append, path, ("tools", key))) if editable else None
        rules = [_rule(name, effect, None, add, everywhere=not folder) for name in texts(document.get("tools", key))]
        yield RuleList(path, key, rules, folder)
    yield from hook_lists(files, path, document.get("hooks"), NAMING, folder)


def _add_name(write: Callable[[str], None], server: str, tool: str) -> None:
    write(full_name(server, tool))


def _users_policies(files: RuleFiles, folders: Sequence[Path]) -> RuleList:
    """New rules go into a file of the hub's own, so all the user's policy files are one list."""
    own = GEMINI.file().with_name("policies") / "requisite-hub.toml"
    rules: list[Rule] = []
    for path in dict.fromkeys([*gemini_policy_files(), own]):
        rules += _policy_rules(files, path, own)
    for folder in (None, *folders):
        # A project's trust would hold in every folder if it went into the user's policies.
        add = None if folder else partial(_add_policy, files, own, _TRUST)
        servers = files.document(GEMINI.file(folder)).get("mcpServers")
        for name, entry in servers.items() if isinstance(servers, dict) else ():
            if isinstance(entry, dict) and entry.get("trust"):
                rules.append(_rule("*", "allow", name, add, terms=json.dumps(_TRUST, sort_keys=True)))
    return RuleList(own.parent, "policy", rules)


def _policy_rules(files: RuleFiles, path: Path, target: Path | None) -> Iterator[Rule]:
    for written in as_list(files.document(path).get("rule")):
        if not isinstance(written, dict):
            continue
        terms = {key: value for key, value in written.items() if key not in ("toolName", "mcpName")}
        effect = _DECISIONS.get(str(written.get("decision")), "ask")
        add = partial(_add_policy, files, target, terms) if target else None
        for name in texts(written.get("toolName", "*")):
            same = json.dumps(terms, sort_keys=True, default=str)
            yield _rule(name, effect, written.get("mcpName"), add, terms=same, everywhere=not is_conditional(written))


def _add_policy(files: RuleFiles, path: Path, terms: Json, server: str, tool: str) -> None:
    import tomlkit

    rule = {"mcpName": server, "toolName": tool, **terms}
    if rule not in as_list(files.document(path).get("rule")):
        files.insert(path, None, tomlkit.dumps({"rule": [rule]}) + "\n")


def _rule(
    name: str,
    effect: Effect,
    only_on: str | None,
    add: Callable[[str, str], None] | None,
    *,
    terms: str = "",
    everywhere: bool = False,
) -> Rule:
    def tools_of(server: str) -> str | None:
        return gemini_tools(name, server, only_on)

    def matches(server: str, tool: str) -> bool:
        if only_on not in (None, "*", server):
            return False
        tools = tools_of(server)
        return tools == "*" or full_name(server, tool) in (name, tools and full_name(server, tools))

    title = f"the {effect} rule for {name if only_on is None else f'{name} on {only_on}'}"
    return Rule(effect, title, matches, tools_of, add, terms=terms, everywhere=everywhere)
