"""A YAML or JSON file, with the line on which each key stands."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from requisite_hub.config.section import Where, dotted
from requisite_hub.core.errors import ConfigError


@dataclass(frozen=True)
class Document:
    path: Path
    text: str
    data: Any

    @classmethod
    def read(cls, path: Path) -> "Document":
        try:
            text = path.read_text("utf-8-sig")
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}. Pass the config's path with --config.") from error
        except UnicodeDecodeError as error:
            raise ConfigError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from error
        return cls(path, text, _json(path, text) if path.suffix == ".json" else _yaml(path, text))

    def complaint(self, where: Where, message: str) -> str:
        return ": ".join(filter(None, (f"{self.path}:{self._line(where)}", dotted(where), message)))

    def _line(self, where: Where) -> int:
        """The line of the deepest part of `where` that the file has."""
        from ruamel.yaml import YAML

        node, line = YAML().compose(self.text.replace("\t", " ")), 0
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


def _json(path: Path, text: str) -> Any:
    try:
        return json.loads(text) if text.strip() else None
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}:{error.lineno}: this is not JSON: {error.msg}.") from error


def _yaml(path: Path, text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = re.sub(r" with value .*", "", str(getattr(error, "problem", error)), flags=re.DOTALL)
        raise ConfigError(f"{path}:{mark.line + 1 if mark else 1}: this is not YAML: {problem}.") from error
