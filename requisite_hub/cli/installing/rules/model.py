"""One form for every host's rules: permissions, hook matchers, and the tool lists of subagents and skills."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

Effect = Literal["allow", "list", "ask", "deny", "hook", "observer"]
"""`list` gives a tool to a subagent that has no others. A `hook` may stop a call, and an `observer` only sees it."""


@dataclass(frozen=True)
class Rule:
    effect: Effect
    title: str
    """What a message calls it, such as "the ask rule mcp__git__push"."""
    matches: Callable[[str, str], bool]
    """Takes a server's name in the host, and a tool's name on that server."""
    tools_of: Callable[[str], str | None] = lambda server: None
    """Gives the tool, or the pattern of tools, that it names on a server. That includes tools yet to come."""
    add: Callable[[str, str], None] | None = None
    """Writes the same rule for another server and tool. None where the hub should not edit the file."""
    takes_patterns: bool = False
    """Whether `add` may be given a pattern."""
    terms: str = ""
    """Whatever else it says, such as a priority or a condition."""
    everywhere: bool = False
    """Whether it holds in every folder, for every agent and for all arguments."""
    exact: Callable[[str, str], str] | None = None
    """For a rule whose `name` is one tool's whole name, how the host spells such names. It is then found at once."""
    name: str = ""

    @property
    def verdict(self) -> tuple[Effect, str]:
        """What it says, apart from the tools that it says it about."""
        return self.effect, self.terms

    @property
    def restricts(self) -> bool:
        """Whether a tool that it missed would be freer for it."""
        return self.effect not in ("allow", "list")


def as_given(server: str, tool: str) -> str:
    """Returns `Rule.name` for a rule that names a tool as its server does."""
    return f"{server}\n{tool}"


def matcher(tools_of: Callable[[str], str | None]) -> Callable[[str, str], bool]:
    """Returns `Rule.matches` for a rule that names tools as their servers do."""

    def matches(server: str, tool: str) -> bool:
        tools = tools_of(server)
        return tools is not None and fnmatchcase(tool, tools)

    return matches


@dataclass
class RuleList:
    """Rules that stand together in one place."""

    path: Path
    place: str
    """Tells it from the file's other lists."""
    rules: list[Rule] = field(default_factory=list)
    folder: Path | None = None
    """The one project that it holds in."""
    last_wins: bool = False

    def __post_init__(self) -> None:
        # People collect hundreds of rules for single tools, in as many projects.
        self._by_name: dict[Callable[[str, str], str], dict[str, list[int]]] = {}
        self._others: list[int] = []
        given, self.rules = self.rules, []
        for rule in given:
            self.append(rule)

    def append(self, rule: Rule) -> None:
        if rule.exact:
            self._by_name.setdefault(rule.exact, {}).setdefault(rule.name, []).append(len(self.rules))
        else:
            self._others.append(len(self.rules))
        self.rules.append(rule)

    def deciding(self, server: str, tool: str) -> list[Rule]:
        """Returns the rules that decide about a tool."""
        found = [index for index in self._others if self.rules[index].matches(server, tool)]
        for spell, by_name in self._by_name.items():
            found += by_name.get(spell(server, tool), ())
        matching = [self.rules[index] for index in sorted(found)]
        return matching[-1:] if self.last_wins else matching

    def says(self, rule: Rule, server: str, tool: str) -> bool:
        """Returns whether the list says about a tool what this rule says about its own."""
        return any(other.verdict == rule.verdict for other in self.deciding(server, tool))

    def holds_in(self, folder: Path | None) -> bool:
        """Returns whether it bears on a server of that folder. None stands for a server of every folder."""
        if folder is None or self.folder in (None, folder):
            return True
        return self.folder is not None and folder != Path.home() and self.folder.is_relative_to(folder)
