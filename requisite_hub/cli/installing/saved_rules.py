"""The allow, ask and deny rules that hosts save for a server's tools."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.section import Where

_LISTS: dict[Where, str] = {
    ("permissions", "allow"): "allow",
    ("permissions", "ask"): "ask",
    ("permissions", "deny"): "deny",
    ("mcpAllowlist",): "allow",
}


@dataclass(frozen=True)
class Rule:
    document: ConfigDocument
    where: Where
    """The list that it stands in."""
    written: str
    effect: str
    tool: str
    """A name or a pattern."""
    form: str
    """How its host writes a rule, with `{server}` and `{tool}`."""


def claude_name(server: str) -> str:
    return "mcp__" + re.sub(r"[^A-Za-z0-9_-]", "_", server)


def rules_for(server: str, document: ConfigDocument) -> Iterator[Rule]:
    for where, effect in _LISTS.items():
        for written in rules if isinstance(rules := document.get(*where), list) else ():
            if isinstance(written, str) and (found := _read(written, server, bare=len(where) == 1)):
                yield Rule(document, where, written, effect, *found)


def _read(rule: str, server: str, *, bare: bool) -> tuple[str, str] | None:
    """The tool and the form of a rule about this server."""
    if rule.startswith("mcp__"):
        ours, form = claude_name(server), "mcp__{server}__{tool}"
        if rule.startswith(f"{ours}__"):
            return rule[len(ours) + 2 :] or "*", form
        named, _, tool = rule[5:].partition("__")
        return (tool or "*", form) if fnmatchcase(ours[5:], named) else None
    if found := re.fullmatch(r"([^:]+):(.+)" if bare else r"Mcp\(([^:]+):(.+)\)", rule):
        form = "{server}:{tool}" if bare else "Mcp({server}:{tool})"
        return (found[2].strip(), form) if fnmatchcase(server.lower(), found[1].strip().lower()) else None
    return None
