"""YAML in, as people type it."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from requisite_hub.config.section import Where
from requisite_hub.errors import ConfigError

_TAG = "tag:yaml.org,2002:"
_SPACING_TAB = re.compile(r"^[ \t]+|(?<=[:,-])[ \t]+|(?<![ \t])[ \t]++(?=#|\r?$)", re.MULTILINE)
_ADVICE = (
    (r"[\[{][^\"']*\$\{", 'Inside [ ] or { }, put a variable in quotes: "${NAME}".'),
    (r'"[^"]*\\', "Inside double quotes a backslash starts an escape. Use single quotes, or /."),
    (r"[-:\[,]\s*[*@%`]", "Put quotes around a value that starts with *, @, % or `."),
    (r":\s+\{\w+\}\s*[^\s,}]", 'Put a template in quotes: "{city}, Norway".'),
    (r"[“”‘’]", "Replace the curly quotes with straight ones."),
    (r"^\s*[\w-]+:\s+[^\"'{\[]*: ", "Put quotes around a value that has a colon in it."),
    (r"^\s*[\w-]+:[^\s/]", "Put a space after the colon."),
)


def untabbed(path: Path, text: str) -> str:
    """YAML refuses tabs as spacing. Text that it accepts stays as it is."""
    if "\t" not in text:
        return text
    try:
        YAML(typ="safe", pure=True).compose(text)
    except YAMLError:
        tabbed = re.search(r"^ *\t[ \t]*+[^\s#]", text, re.MULTILINE)
        if tabbed and re.search(r"^ [ \t]*+[^\s#]", text, re.MULTILINE):
            line = text.count("\n", 0, tabbed.start()) + 1
            message = "this line is indented with a tab and others with spaces, so its depth is unclear. Use spaces."
            raise ConfigError(f"{path}:{line}: {message}") from None
        return _SPACING_TAB.sub(lambda found: found[0].replace("\t", "  "), text)
    return text


def load(path: Path, text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    try:
        if (root := yaml.compose(text)) is None:
            return None
        _keep_as_written(root, (), set())
        return yaml.constructor.construct_document(root)
    except (YAMLError, ValueError, TypeError) as error:
        raise ConfigError(f"{path}:{_explained(error, text)}") from error


def _explained(error: Exception, text: str) -> str:
    marks = [mark for name in ("problem_mark", "context_mark") if (mark := getattr(error, name, None))]
    line = marks[0].line if marks else text.count("\n", 0, getattr(error, "position", 0))
    # The rest of the message would show the values, which may be secrets.
    problem = re.sub(r" with value .*|\n.*", "", str(getattr(error, "problem", None) or error), flags=re.DOTALL)
    if isinstance(error, DuplicateKeyError):
        return f"{line + 1}: {problem}. Keep one of the two, or rename it."
    if problem == "but found another document":
        return f"{line + 1}: a second YAML document starts here. Remove the ---."
    lines = text.split("\n")
    for suspect in (mark.line for mark in marks if mark.line < len(lines)):
        for pattern, advice in _ADVICE:
            if re.search(pattern, lines[suspect][:500]):
                return f"{suspect + 1}: this is not YAML: {problem}. {advice}"
    return f"{line + 1}: this is not YAML: {problem}. Check the indentation, quotes and brackets here and just above."


def _keep_as_written(node: Node, where: Where, seen: set[tuple[int, bool]], *, is_key: bool = False) -> None:
    """Keys, dates and what goes to a server's process are text: `1.10` and `007` must not become 1.1 and 7."""
    verbatim = len(where) == 4 and where[0] in ("mcpServers", "servers") and where[2] in ("args", "env", "headers")
    if (id(node), verbatim) in seen:
        return
    seen.add((id(node), verbatim))
    if isinstance(node, ScalarNode):
        kind = str(node.tag).removeprefix(_TAG)
        if kind in ("timestamp", "value") or (kind in ("int", "float", "bool") and (is_key or verbatim)):
            node.tag = f"{_TAG}str"
        elif verbatim and node.value == "~":  # The home folder, which YAML takes for null.
            node.tag = f"{_TAG}str" if where[2] == "args" else node.tag
    elif isinstance(node, SequenceNode):
        for index, item in enumerate(node.value):
            _keep_as_written(item, (*where, index), seen)
    elif isinstance(node, MappingNode):
        for key, value in node.value:
            _keep_as_written(key, (), seen, is_key=True)
            _keep_as_written(value, (*where, key.value), seen)


def line_of(text: str, where: Where) -> int:
    node, line = YAML(typ="safe", pure=True).compose(text), 0
    for key in where:
        children = node.value if node and isinstance(node.value, list) else []
        for index, child in enumerate(children):
            label, value = child if isinstance(child, tuple) else (child, child)
            if (label.value if label is not value else index) == key:
                node, line = value, label.start_mark.line
                break
        else:
            break
    return line + 1
