"""Writes docs/api.md from the docstrings. Run: python -m tests.support.api_reference"""

import functools
import re
from pathlib import Path

import griffe

import requisite_hub

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "api.md"
INTERNAL = frozenset(
    {
        *("add_route", "answer", "act", "binding", "bound", "changed", "context", "default_binding", "describe"),
        *("describe_definition", "engine", "execute", "lay_out", "layout", "listen", "mapped", "member", "parts"),
        *("read_call", "restored", "scope", "scopes", "templates", "with_options", "check_price"),
        *("kind", "schedule", "tool_definition", "has_fixed_scope"),
    }
)
"""What the hub calls on agents, workflows and steps. These need no underscore between its own modules."""
_HAS_INTERNALS = re.compile(
    r"requisite_hub\.(agents\.(agent|loop|startable)|core\.(runs|tools)|workflows|hub\.handles(?!.*templates))"
)
_OPENING = """# API reference

Every name here can be imported from `requisite_hub`. Anything else is internal, unless a page of this manual shows
its import. A method that begins with `a`, such as `arun`, is the async form of the one without it.

This page is written from the docstrings by `python -m tests.support.api_reference`.
"""


@functools.cache
def _package():
    return griffe.load("requisite_hub", search_paths=[ROOT], allow_inspection=False)


def public(name):
    found = _package()[f"{requisite_hub._HOME_OF[name]}.{name}"]
    return found.final_target if found.is_alias else found


def members(owner):
    """The public members of a class, its own first."""
    for name, member in {**owner.members, **owner.inherited_members}.items():
        target = member.final_target if member.is_alias else member
        if not name.startswith("_") and not (name in INTERNAL and _HAS_INTERNALS.match(target.path)):
            yield name, target


def is_method(member):
    return member.is_function or "property" in member.labels


def docstring(member):
    """A method that overrides another, and says nothing, has that one's."""
    bases = member.parent.mro() if member.parent and member.parent.is_class else []
    for each in (member, *(base.members.get(member.name) for base in bases)):
        if each is not None and each.docstring:
            return each.docstring.value
    return ""


def _signature(name, function):
    function = function.overloads[-1] if function.overloads else function
    written, starred = [], False
    for parameter in function.parameters:
        kind = parameter.kind.name
        if parameter.name in ("self", "cls"):
            continue
        if kind == "keyword_only" and not starred:
            written.append("*")
        starred = starred or kind in ("keyword_only", "var_positional")
        text = {"var_positional": "*", "var_keyword": "**"}.get(kind, "") + parameter.name
        text += f": {parameter.annotation}" if parameter.annotation else ""
        written.append(text + (f" = {parameter.default}" if parameter.default and "var" not in kind else ""))
    returns = f" -> {function.returns}" if function.returns and function.name != "__init__" else ""
    return f"{'async ' * ('async' in function.labels)}{name}({', '.join(written)}){returns}"


def _one_line(text):
    return " ".join(text.split())


def _section(name):
    thing = public(name)
    parts = [f"## {name}"]
    start = thing.all_members.get("__init__") if thing.is_class else thing if thing.is_function else None
    start = start.final_target if start is not None and start.is_alias else start
    if start is not None and (start.lineno or not thing.is_class):
        parts.append(f"`{_signature(name, start)}`")
    elif thing.is_attribute:
        parts.append(f"`{name} = {thing.value}`")
    parts.append(docstring(thing))
    if thing.is_class:
        parts.append(start.docstring.value if start is not None and start.docstring else "")
        if thing.bases and (bases := [str(base) for base in thing.bases if str(base) in requisite_hub.__all__]):
            parts.append(f"It derives from `{bases[0]}`.")
        parts.append("\n".join(_listed(thing)))
    return "\n\n".join(filter(None, parts))


def _listed(owner):
    found = dict(members(owner))
    for name, member in found.items():
        stated_elsewhere = member.parent is not owner and member.parent.name in requisite_hub.__all__
        if stated_elsewhere or (name.startswith("a") and name[1:] in found and member.is_function):
            continue
        if member.is_function:
            twin = f" The async form is `a{name}`." if f"a{name}" in found else ""
            yield f"- `{_signature(name, member)}`: {_one_line(docstring(member))}{twin}"
        elif docstring(member) or ("dataclass" in owner.labels and member.annotation):
            shown = f"{name}: {member.annotation}" if member.annotation else name
            yield f"- `{shown}`: {_one_line(docstring(member))}".removesuffix(": ")


def page():
    return "\n".join([_OPENING, *(f"{_section(name)}\n" for name in sorted(requisite_hub.__all__, key=str.lower))])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
