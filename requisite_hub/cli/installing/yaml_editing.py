"""Changes one key of a YAML text. Every line that the change does not touch stays as its owner wrote it."""

import contextlib
import io
import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.tokens import AliasToken

from requisite_hub.config import yaml_text
from requisite_hub.config.section import Where
from requisite_hub.errors import ConfigError


def library_for(text: str) -> YAML:
    """Returns a reader and writer that keeps comments, and indents as this text does."""
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 10_000
    step = _step(text)
    yaml.indent(mapping=step, sequence=step + 2, offset=step)
    return yaml


def _step(text: str) -> int:
    return min((len(found) for found in re.findall(r"^( +)[^\s#]", text, re.MULTILINE)), default=2)


def in_place(path: Path, text: str, where: Where, value: Any, expected: Any, *, remove: bool) -> str | None:
    """Returns the changed text, or None unless it then reads as `expected`, as when an anchor is in the way."""
    node = YAML(typ="safe", pure=True).compose(text)
    for depth, key in enumerate(where):
        if not isinstance(node, MappingNode):
            return None
        index = next((index for index, (name, _) in enumerate(node.value) if name.value == key), None)
        is_last = depth == len(where) - 1
        if (
            index is not None
            and not is_last
            and isinstance(node.value[index][1], MappingNode)
            and node.value[index][1].value
        ):
            node = node.value[index][1]
            continue
        if remove and index is None and is_last:
            return text  # It comes from a merged mapping, which is not this entry's to change.
        if remove:
            changed = text if index is None else _without(text, node, index)
        else:
            changed = _with(text, node, index, where[depth:], value)
        with contextlib.suppress(ConfigError):
            if _without_empty(yaml_text.load(path, changed)) == _without_empty(expected):
                return changed
        break
    return None


def unshared(text: str, where: Where) -> str:
    """Returns the text with each alias written out that would spread a change at `where`, or be left dangling by it."""
    yaml = YAML(typ="safe", pure=True)
    aliases = [token for token in yaml.scan(text) if isinstance(token, AliasToken)] if "*" in text else []
    if not aliases:
        return text
    root = node = yaml.compose(text)
    touched = []
    for key in where:
        pairs = node.value if isinstance(node, MappingNode) else []
        node = next((value for name, value in pairs if name.value == key), None)
        touched.append(node)
    touched += _within(node)
    anchored = sorted((node for node in _within(root) if node.anchor), key=lambda node: node.start_mark.index)
    for alias in reversed(aliases):
        start, end = alias.start_mark.index, alias.end_mark.index
        meant = [node for node in anchored if node.anchor == alias.value and node.start_mark.index < start][-1]
        if any(meant is node for node in touched):
            text = text[:start] + _written_out(meant) + text[end:]
    return text


def _within(root: Node | None) -> list[Node]:
    """Returns a node and all that it holds, each once."""
    found: dict[int, Node] = {}
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node is not None and id(node) not in found:
            found[id(node)] = node
            if isinstance(node, MappingNode):
                waiting += [part for pair in node.value for part in pair]
            elif isinstance(node, SequenceNode):
                waiting += node.value
    return list(found.values())


def _written_out(node: Node) -> str:
    if isinstance(node, MappingNode):
        return "{" + ", ".join(f"{_written_out(key)}: {_written_out(value)}" for key, value in node.value) + "}"
    if isinstance(node, SequenceNode):
        return "[" + ", ".join(map(_written_out, node.value)) + "]"
    return _inline(node.value) if str(node.tag).endswith(":str") else str(node.value or "null")


def appended(text: str, data: dict[str, Any]) -> str:
    """Returns a text of comments alone with its first keys."""
    lines = [_block(text, key, value, 0) for key, value in data.items()]
    return "\n".join(filter(None, [text.rstrip(), *lines])) + "\n"


def _without_empty(data: Any) -> Any:
    """Returns data in which an empty mapping is None, as a key with nothing under it reads."""
    return ({key: _without_empty(item) for key, item in data.items()} or None) if isinstance(data, dict) else data


def _end(text: str, node: Node) -> int:
    """Returns where a value's own text ends. A block's end mark lies past the comments that follow it."""
    if isinstance(node, MappingNode) and not node.flow_style:
        key, value = node.value[-1]
        return _pair_end(text, key, value)
    if isinstance(node, SequenceNode) and not node.flow_style:
        return _end(text, node.value[-1])
    return len(text[: node.end_mark.index].rstrip())


def _pair_end(text: str, key: Node, value: Node) -> int:
    return int(key.end_mark.index) + 1 if value.start_mark.index == value.end_mark.index else _end(text, value)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _without(text: str, mapping: MappingNode, index: int) -> str:
    key, value = mapping.value[index]
    start, end = key.start_mark.index, _pair_end(text, key, value)
    if not mapping.flow_style:
        return text[: start - key.start_mark.column] + text[_line_end(text, end) + 1 :]
    if comma := re.match(r"\s*,[ \t]*", text[end:]):
        return text[:start] + text[end + comma.end() :]
    return re.sub(r",\s*\Z", "", text[:start]) + text[end:]


def _with(text: str, mapping: MappingNode, index: int | None, keys: Where, value: Any) -> str:
    for key in reversed(keys[1:]):
        value = {key: value}
    if index is None and mapping.flow_style:
        end = _pair_end(text, *mapping.value[-1]) if mapping.value else mapping.start_mark.index + 1
        comma = ", " if mapping.value else ""
        return f"{text[:end]}{comma}{_inline(keys[0])}: {_inline(value)}{text[end:]}"
    if index is None:
        end = _line_end(text, _end(text, mapping))
        indent = mapping.value[0][0].start_mark.column
        return f"{text[:end]}\n{_block(text, keys[0], value, indent)}{text[end:]}"
    name, old = mapping.value[index]
    start, end = name.start_mark.index, _pair_end(text, name, old)
    if mapping.flow_style or not isinstance(value, dict):
        return f"{text[: name.end_mark.index]}: {_inline(value)}{text[end:]}"
    first, newline, rest = _block(text, keys[0], value, name.start_mark.column).lstrip().partition("\n")
    line_end = _line_end(text, end)
    return text[:start] + first + text[end:line_end] + newline + rest + text[line_end:]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w.-]*", value)
    if is_word and value.lower() not in ("true", "false", "null"):
        return str(value)
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def _block(text: str, key: str | int, value: Any, indent: int) -> str:
    """Returns a key with its value: a mapping with a line for each key, and anything else on the one line."""
    start = f"{' ' * indent}{_inline(key)}:"
    if not isinstance(value, dict) or not value:
        return f"{start} {_inline(value)}"
    inner = indent + _step(text)
    return "\n".join([start, *(_block(text, name, item, inner) for name, item in value.items())])


def dumped(yaml: YAML, data: Any) -> str:
    out = io.StringIO()
    yaml.dump(data, out)
    return out.getvalue()
