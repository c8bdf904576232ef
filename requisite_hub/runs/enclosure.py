"""What holds around a `Map` in its run, in a form from which another hub puts it around an item.

Policies and budgets are data, and are stored. Hooks are code, so an item names the agents that have them.
"""

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

from requisite_hub._runtime.codec import Json
from requisite_hub.core.ledger import Ledger
from requisite_hub.core.patterns import Patterns
from requisite_hub.core.profiles import Profile, narrowed
from requisite_hub.core.questions import RunError
from requisite_hub.core.runs import Run, Runnable
from requisite_hub.runs.definitions import fingerprint
from requisite_hub.runs.needs import RunNeeds

_PATTERNS = ("allow", "deny", "approve")


def _inside(whole: Runnable) -> Iterator[Runnable]:
    """Yields it and all that it is made of, in the same order on every hub."""
    found = {id(whole): whole}
    unvisited = [whole]
    while unvisited:
        yield (part := unvisited.pop())
        for inner in (*(member for _, member in part.members()), *part.mapped()):
            if id(inner) not in found:
                found[id(inner)] = inner
                unvisited.append(inner)


def _published(needs: RunNeeds) -> dict[str, Runnable]:
    tools = needs.local.tools
    return {name: runnable for name, tool in tools.items() if (runnable := getattr(tool, "runnable", None))}


def _namesakes(whole: Runnable | None, name: str, definition: str) -> list[Runnable]:
    """Returns the parts with this name and definition. After an edit, the only one of its name stands in."""
    named = [part for part in _inside(whole) if part.name == name] if whole else []
    return named if len(named) == 1 else [part for part in named if fingerprint(part) == definition]


def _address(wanted: Runnable, root: Runnable, needs: RunNeeds) -> Json | None:
    """Says where any hub of the project finds it: in the run's own definition, or in a published tool's."""
    unbound = {**vars(wanted), "binding": None}  # Each caller has a copy of what the hub publishes.
    definition = fingerprint(wanted)
    for tool, whole in ((None, root), *_published(needs).items()):
        for nth, namesake in enumerate(_namesakes(whole, wanted.name, definition)):
            if {**vars(namesake), "binding": None} == unbound:
                return {"tool": tool, "name": wanted.name, "definition": definition, "nth": nth}
    return None


def _at(address: Json, root: Runnable, needs: RunNeeds) -> Runnable:
    whole = _published(needs).get(address["tool"]) if address["tool"] else root
    namesakes = _namesakes(whole, address["name"], address["definition"])
    if address["nth"] >= len(namesakes):
        raise RunError(f"this one has no such '{address['name']}' in '{address['tool'] or root.name}'.")
    return namesakes[int(address["nth"])]


def _policies(profile: Profile) -> list[Profile]:
    """Returns what a profile is made of, its caller's own first."""
    return [policy for part in profile.parts for policy in _policies(part)] if profile.parts else [profile]


def _policy_to_text(policy: Profile) -> str:
    values = {field.name: getattr(policy, field.name) for field in fields(policy)}
    return json.dumps(values, default=lambda patterns: patterns.written)


@functools.lru_cache(1024)  # Views are kept by a profile's identity.
def _policy_of_text(text: str) -> Profile:
    values = json.loads(text)
    return Profile(**values | {key: Patterns(values[key]) for key in _PATTERNS if values[key] is not None})


def to_json(item: Runnable, run: Run, root: Runnable, needs: RunNeeds) -> Json | None:
    """Returns None if the item, or an agent whose hooks hold for it, is known to this process alone."""
    addresses = [_address(part, root, needs) for part in (item, *run.guards)]
    if None in addresses:
        return None
    budgeted = [ledger for ledger in run.ledger.outward() if ledger.budget_usd is not None]
    return {
        "item": addresses[0],
        "guards": addresses[1:],
        "policies": list(dict.fromkeys(map(_policy_to_text, _policies(run.context.profile)[1:]))),
        "budgets": [[ledger.key, ledger.name, ledger.budget_usd] for ledger in reversed(budgeted)],
        "session_id": run.session_id,
    }


@dataclass(frozen=True)
class Enclosure:
    """What `to_json` gave, with this hub's own objects."""

    item: Runnable
    guards: Sequence[Runnable]
    stored: Json

    @classmethod
    def found(cls, stored: Json, root: Runnable, needs: RunNeeds) -> "Enclosure":
        """Raises `RunError` if this hub lacks a part of it."""
        return cls(_at(stored["item"], root, needs), [_at(guard, root, needs) for guard in stored["guards"]], stored)

    def around(self, run: Run) -> Run:
        """Returns an item's run as it would be inside its parent's."""
        run.session_id = self.stored["session_id"]
        for key, name, budget in self.stored["budgets"]:
            run.ledger.parent = Ledger(name, run.ledger.parent, budget, key=key, shared_usd=0.0)
        for policy in self.stored["policies"]:
            run.context.profile = narrowed(run.context.profile, _policy_of_text(policy))
        for guard in self.guards:
            run = guard.around(run)
        return run
