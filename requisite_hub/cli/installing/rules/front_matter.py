"""The lists of tools at the top of a subagent's, a skill's or a command's file.

Hosts take text there that YAML would refuse, so it is read by its lines.
"""

import re
from pathlib import Path

from requisite_hub.cli.installing.rules.files import RuleFiles

_NAME = re.compile(r"#.*|([\w*][\w*.:-]*)(?:\([^)]*\))?")


def value_of(text: str, key: str) -> re.Match[str] | None:
    """Returns the match whose first group is all that stands under a key."""
    return re.search(rf"^{re.escape(key)}[ \t]*:(.*(?:\n(?:[ \t#-].*|\r?$))*)", text, re.MULTILINE)


def names_under(files: RuleFiles, path: Path, key: str) -> list[str]:
    """Returns the names in a list, which may be written in YAML's two ways or as text with commas."""
    value = value_of(files.front_matter(path)[1], key)
    return [found[0] for found in _NAME.finditer(value[1]) if found[1]] if value else []


def add_name(files: RuleFiles, path: Path, key: str, beside: str, name: str) -> None:
    """Adds a name to a list, after another one and in the way that this one is written."""
    start, text = files.front_matter(path)
    value = value_of(text, key)
    if value is None or name in names_under(files, path, key):
        return
    found = next(found for found in _NAME.finditer(text, *value.span(1)) if found[0] == beside)
    line_start = text.rfind("\n", 0, found.start()) + 1
    before = text[line_start : found.start()]
    if item := re.fullmatch(r"([ \t]*-[ \t]+)[\"']?", before):
        rest = re.match(r"[^\r\n]*", text[found.end() :])
        assert rest is not None
        files.insert(path, start + found.end() + rest.end(), f"\n{item[1]}{name}")
    elif value[1].lstrip().startswith("[") and before.endswith(('"', "'")):
        files.insert(path, start + found.end() + 1, f", {before[-1]}{name}{before[-1]}")
    else:
        files.insert(path, start + found.end(), f", {name}")
