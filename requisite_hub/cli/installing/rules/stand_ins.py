"""Under `search` and `code` a host sees only the hub's tools, so the hub must keep the host's rules in its place."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from requisite_hub.cli.installing.rules.model import Rule, RuleList
from requisite_hub.config.hosts import KnownHost
from requisite_hub.core.profiles import Profile


@dataclass
class Duties:
    """What a profile must take over from a host, by the tools' names in the hub."""

    approve: set[str] = field(default_factory=set)
    deny: set[str] = field(default_factory=set)
    impossible: dict[str, str] = field(default_factory=dict)
    """For each tool whose rule the hub cannot keep, the reason."""


def stand_ins(profile: Profile) -> list[str]:
    """Returns the hub's tools through which a model of this profile calls others."""
    return [*(("hub_read", "hub_call") if profile.search else ()), *(("hub_code",) if profile.code else ())]


def duties(
    host: KnownHost, lists: Sequence[RuleList], hub: str, tools: Iterable[str], profile: Profile, folder: Path | None
) -> Duties:
    """Returns what it takes for the host's rules about these tools to hold inside the stand-ins."""
    found = Duties()
    callers = stand_ins(profile)
    for tool in tools if callers else ():
        for rules in lists:
            for rule in rules.deciding(hub, tool) if rules.holds_in(folder) else ():
                if _goes_without_saying(rule, rules, hub, callers, profile):
                    continue
                if rule.effect == "ask" and "elicitation" in host.capabilities:
                    found.approve.add(tool)
                elif rule.effect == "deny" and rule.everywhere:
                    found.deny.add(tool)
                else:
                    reason = f"{rule.title} in {rules.path} would not see calls that go through {callers[-1]}"
                    found.impossible.setdefault(tool, reason)
    return found


def _goes_without_saying(rule: Rule, rules: RuleList, hub: str, callers: list[str], profile: Profile) -> bool:
    if rule.effect == "allow" or (rule.effect == "list" and not profile.search):
        return True
    # A hook decides by the tool's name and arguments, and would be given the stand-in's.
    covers_callers = all(rules.says(rule, hub, caller) for caller in callers)
    return covers_callers and rule.effect != "hook"
