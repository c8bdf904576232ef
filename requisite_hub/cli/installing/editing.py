"""Changes one key of a JSON, TOML or YAML text, and leaves the rest as its owner wrote it."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from requisite_hub.config import jsonc
from requisite_hub.config.document import format_of
from requisite_hub.config.section import Where

REMOVE: Any = object()


class _Written(str):
    """JSON text to put in as it is."""


def edited(path: Path, text: str, where: Where, value: Any) -> str:
    """The text with this value at `where`, or with `REMOVE`, without it. An index at a list's end appends."""
    crlf = "\r\n" in text
    text = re.sub(r"\r+\n?", "\n", text)
    if format_of(path) == "json":
        text = _json_without(text, where) if value is REMOVE else _json_with(text, where, value)
    elif format_of(path) == "toml":
        text = _toml_with(text, where, value)
    else:
        text = _yaml_with(path, text, where, value)
    return text.replace("\n", "\r\n") if crlf else text


def as_written(path: Path, text: str, where: Where) -> Any:
    """A value of a host's file with the comments inside it, for `edited` to put back."""
    text = re.sub(r"\r+\n?", "\n", text)
    if format_of(path) == "json":
        member = jsonc.trail(jsonc.strict(text), where)[-1]
        return _Written(text[member.value : member.end])
    import tomlkit

    value: Any = tomlkit.parse(text)
    for key in where:
        value = value[key]
    return value


def _nested(where: Where, value: Any) -> Any:
    for key in reversed(where):
        value = [value] if isinstance(key, int) else {key: value}
    return value


def _set(data: Any, where: Where, value: Any) -> None:
    key, *rest = where
    if rest and data.get(key) is not None:
        _set(data[key], tuple(rest), value)
    elif value is REMOVE:
        data.pop(key, None)
    else:
        data[key] = _nested(tuple(rest), value)


def _toml_with(text: str, where: Where, value: Any) -> str:
    """tomlkit counts the comments above a table as the end of the one before, so whole tables go by lines."""
    import tomllib

    import tomlkit

    document = tomlkit.parse(text)
    _set(document, where, value)
    by_library = tomlkit.dumps(document)
    if value is REMOVE:
        header = r"[ \t]*\.[ \t]*".join(rf"""["']?{re.escape(str(key))}["']?""" for key in where)
        body = r"(?:(?:[ \t]*+(?:#.*)?\n)*+[ \t]*+[^\[#\n].*\n?)*+"
        by_lines = re.sub(rf"^[ \t]*\[[ \t]*{header}[ \t]*[.\]].*\n?{body}(?:[ \t]*\n)?", "", text, flags=re.MULTILINE)
    else:
        by_lines = f"{text.rstrip()}\n\n{tomlkit.dumps(_nested(where, value))}".lstrip("\n")
    with contextlib.suppress(tomllib.TOMLDecodeError):
        if tomllib.loads(by_lines) == tomllib.loads(by_library):
            return by_lines
    return by_library


def _yaml_with(path: Path, text: str, where: Where, value: Any) -> str:
    """The library writes the whole file anew and drops the comments below a removed key, so it is the last resort."""
    from requisite_hub.cli.installing import yaml_editing
    from requisite_hub.config import yaml_text

    text = yaml_text.untabbed(path, text)
    if yaml_text.load(path, text) is None:
        return yaml_editing.appended(text, _nested(where, value)) if value is not REMOVE else text
    text = yaml_editing.unshared(text, where)
    expected = yaml_text.load(path, text)
    _set(expected, where, value)
    changed = yaml_editing.in_place(path, text, where, value, expected, remove=value is REMOVE)
    if changed is not None:
        return changed
    yaml = yaml_editing.library_for(text)
    data = yaml.load(text)
    _set(data, where, value)
    return yaml_editing.dumped(yaml, data)


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip())]


def _json_with(text: str, where: Where, value: Any) -> str:
    if not jsonc.strict(text).strip():
        text = f"{text.rstrip()}\n{{}}\n".lstrip()
    plain = jsonc.strict(text)
    step = found[1] if (found := re.search(r'^([ \t]+)"', plain, re.MULTILINE)) else "  "
    parent = (trail := jsonc.trail(plain, where))[-1]
    missing, outer = where[len(trail) - 1 :], _indent_at(plain, parent.start)

    def written(keys: Where, indent: str) -> str:
        if isinstance(value, _Written):
            return json.dumps(_nested(keys, "\0")).replace('"\\u0000"', value)
        return json.dumps(_nested(keys, value), indent=step, ensure_ascii=False).replace("\n", f"\n{indent}")

    if not missing or plain[parent.value] not in "{[":
        return text[: parent.value] + written(missing, outer) + text[parent.end :]
    siblings = list(jsonc.members(plain, parent))
    inline = bool(siblings) and "\n" not in plain[parent.value : parent.end]
    indent = _indent_at(plain, siblings[-1].start) if siblings and not inline else outer + step
    label = f"{json.dumps(missing[0], ensure_ascii=False)}: " if isinstance(missing[0], str) else ""
    new = (" " if inline else f"\n{indent}") + label + written(missing[1:], indent)
    last = siblings[-1].end if siblings else parent.value + 1
    between = text[last : parent.end - 1]
    has_comma = "," in jsonc.without_comments(between)
    kept = between.rstrip()
    closing = between[len(kept) :] if inline or "\n" in between[len(kept) :] else f"\n{outer}"
    comma = "," if siblings and not has_comma else ""
    return text[:last] + comma + kept + new + ("," if has_comma else "") + closing + text[parent.end - 1 :]


def _json_without(text: str, where: Where) -> str:
    plain = jsonc.strict(text)
    if len(trail := jsonc.trail(plain, where)) <= len(where):
        return text
    for start, end in sorted(_spans(jsonc.without_comments(text), trail[-1]), reverse=True):
        before, after = text[:start].rstrip(" \t"), text[end:].lstrip(" \t")
        alone = before.endswith("\n") and after.startswith("\n")
        text = before + after[1:] if alone else text[:start] + text[end:]
    return text


def _spans(bare: str, member: jsonc.JsonMember) -> Iterator[tuple[int, int]]:
    """The member, and the comma after it or else the one before it."""
    yield member.start, member.end
    after = len(bare) - len(bare[member.end :].lstrip())
    before = len(bare[: member.start].rstrip()) - 1
    if (comma := next((at for at in (after, before) if bare[at] == ","), None)) is not None:
        yield comma, comma + 1
