"""Adds rules for tools' new names, and then proves that each tool is treated as it was."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from requisite_hub.cli.installing.rules import claude_code, gemini, other_hosts
from requisite_hub.cli.installing.rules.files import RuleFiles
from requisite_hub.cli.installing.rules.model import Rule, RuleList, as_given
from requisite_hub.config import hosts
from requisite_hub.config.host_rules import plain_name
from requisite_hub.core.patterns import is_pattern
from requisite_hub.namespace import names

_READERS: dict[str, Callable[[RuleFiles, Sequence[Path]], Iterator[RuleList]]] = {
    hosts.CLAUDE_CODE.name: claude_code.rule_lists,
    hosts.GEMINI.name: gemini.rule_lists,
    hosts.CODEX.name: other_hosts.codex_lists,
    hosts.OPENCODE.name: other_hosts.opencode_lists,
    hosts.CURSOR.name: other_hosts.cursor_lists,
    hosts.VSCODE.name: other_hosts.vscode_lists,
}


def read_rules(host: hosts.KnownHost, files: RuleFiles, folders: Sequence[Path]) -> list[RuleList]:
    """Returns all that a host says about tools by name, for the user and in these projects."""
    read = _READERS.get(host.name)
    return [rules for rules in read(files, folders) if rules.rules] if read else []


class Inexact(Exception):
    """A rule cannot be made to hold behind the hub as it did."""

    def __init__(self, rule: Rule, rules: RuleList, how: str = "has no exact equal behind the hub") -> None:
        super().__init__(f"{rule.title} in {rules.path} {how}")


@dataclass(frozen=True)
class Move:
    """A server on its way from a host into the hub."""

    old: str
    new: str
    tools: dict[str, str]
    """The name in the hub of each of its tools."""
    capabilities: Sequence[tuple[str, str]]
    """Each of its tools that also serves a capability, with that capability's name."""
    prefixed: bool
    denied: Sequence[str]
    """The tools that the hub itself holds back."""
    folder: Path | None
    """The one project that has it."""

    def name_for(self, tool: str) -> str:
        """Returns a tool's new name, also for one that the server does not list today."""
        for old, new in self.tools.items():
            if tool in (old, plain_name(old)):
                return new
        return names.published_name(self.new, tool) if self.prefixed else tool


def carry(rules: RuleList, move: Move, hub: str, published: Collection[str]) -> None:
    """Adds what a list needs for a server's new names. `published` is all that the hub will list. Raises `Inexact`."""

    def add(rule: Rule, tools: str) -> None:
        assert rule.add is not None
        rule.add(hub, tools)

        def matches(server: str, tool: str) -> bool:
            return server == hub and fnmatchcase(tool, tools)

        exact = None if is_pattern(tools) else as_given
        rules.append(replace(rule, matches=matches, tools_of=lambda _: None, exact=exact, name=as_given(hub, tools)))

    for rule in list(rules.rules):
        tools = rule.tools_of(move.old)
        if tools is None or rule.tools_of(hub) == "*" or (rule.effect == "deny" and tools in move.denied):
            continue
        if not is_pattern(tools):
            if rule.add:
                add(rule, move.name_for(tools))
            continue
        rightful = {new for old, new in move.tools.items() if rule.matches(move.old, old)}
        pattern = _pattern(rule, move, tools, rightful, published)
        if pattern and (rightful or rule.restricts):
            add(rule, pattern)
        elif rule.restricts and rightful:
            # Naming today's tools one by one would leave tomorrow's unguarded.
            raise Inexact(rule, rules)
    for old, new in move.tools.items():
        for rule in rules.deciding(move.old, old):
            if rule.add and not rules.says(rule, hub, new):
                add(rule, new)


def _pattern(rule: Rule, move: Move, tools: str, rightful: set[str], published: Collection[str]) -> str | None:
    """Returns the pattern for the new names, unless it would cover a tool that the old one did not."""
    if not (rule.add and rule.takes_patterns and move.prefixed):
        return None
    start = f"{names.clean(move.new)}_"
    pattern = start + tools.removeprefix(start)
    return pattern if all(name in rightful for name in published if fnmatchcase(name, pattern)) else None


def prove(before: Sequence[RuleList], after: Sequence[RuleList], move: Move, hub: str) -> None:
    """Raises `Inexact` unless each list, read again from its file, treats every tool as it did."""
    old_lists = {(rules.path, rules.place): rules for rules in before}
    new_lists = {(rules.path, rules.place): rules for rules in after}
    for key, rules in (new_lists | old_lists).items():
        if not rules.holds_in(move.folder):
            continue
        nothing = RuleList(*key)
        was, now = old_lists.get(key, nothing), new_lists.get(key, nothing)
        for old, new in move.tools.items():
            old_rules, new_rules = was.deciding(move.old, old), now.deciding(hub, new)
            for rule in old_rules:
                if rule.verdict not in (other.verdict for other in new_rules):
                    raise Inexact(rule, was, f"covers {old}, and would not cover it as {new} behind the hub")
            for rule in new_rules:
                if rule.verdict not in (other.verdict for other in old_rules):
                    raise Inexact(rule, now, f"does not cover {old}, and would cover it as {new} behind the hub")
        for old, name in move.capabilities:
            for rule in was.deciding(move.old, old):
                if rule.restricts and not now.says(rule, hub, name):
                    raise Inexact(rule, was, f"covers {old}, which the hub's capability {name} would reach unchecked")
