"""A YAML, JSON or TOML file, with the line on which each key stands."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from requisite_hub.config import jsonc
from requisite_hub.config.section import Where, dotted
from requisite_hub.errors import ConfigError

SERVER_KEYS = ("mcpServers", "servers", "mcp_servers", "context_servers")
"""Where the various hosts list their servers."""
_JSON_ADVICE = {
    "\\": "Write each backslash twice, or use /.",
    "'": "Use double quotes.",
    "“": "Replace the curly quotes with straight ones.",
    "#": "Start a comment with //.",
}
_PASTED = (
    (re.compile(r"\A\s*```"), "this is a Markdown fence. Remove the ``` lines."),
    (
        re.compile(r"^[ \t]*+(?:-|[\w\"-]++[ \t]*+[:=]|[\w\"-]++(?=\xa0[:=]))?[ \t]*+\xa0", re.MULTILINE),
        "this line has no-break spaces, as text from a web page does. Replace them with plain ones.",
    ),
)


def format_of(path: Path) -> Literal["json", "toml", "yaml"]:
    suffix = path.suffix.lower()
    return "json" if suffix in (".json", ".jsonc") else "toml" if suffix == ".toml" else "yaml"


def read_text(path: Path) -> str:
    """UTF-8, or the UTF-16 that PowerShell writes. Line ends stay as they are."""
    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Check the path, and that you may read the file.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text. Save it as UTF-8.") from error


@dataclass(frozen=True)
class ConfigDocument:
    path: Path
    text: str
    data: Any

    @classmethod
    def read(cls, path: Path) -> "ConfigDocument":
        return cls.parse(path, read_text(path))

    @classmethod
    def parse(cls, path: Path, text: str) -> "ConfigDocument":
        text = re.sub(r"\r+\n?", "\n", text)
        for pattern, message in _PASTED:
            if ("\xa0" in text or "```" in text) and (found := pattern.search(text)):
                line = text.count("\n", 0, found.end()) + 1
                raise ConfigError(f"{path}:{line}: {message}")
        try:
            if format_of(path) == "yaml":
                from requisite_hub.config import yaml_text

                text = yaml_text.untabbed(path, text)
                return cls(path, text, yaml_text.load(path, text))
            return cls(path, text, _with_numbers_as_written(_json if format_of(path) == "json" else _toml, path, text))
        except RecursionError:
            raise ConfigError(f"{path}: this is nested hundreds of levels deep, which no config is.") from None

    def get(self, *where: str | int) -> Any:
        """None if the file has nothing there."""
        value = self.data
        for key in where:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def complaint(self, where: Where, message: str) -> str:
        return ": ".join(filter(None, (f"{self.path}:{self._line(where)}", dotted(where), message)))

    def _line(self, where: Where) -> int:
        """The line of the deepest part of `where` that the file has."""
        if format_of(self.path) == "json":
            return self.text.count("\n", 0, jsonc.trail(jsonc.strict(self.text), where)[-1].start) + 1
        if format_of(self.path) == "toml":
            return _toml_line(self.text, where)
        from requisite_hub.config import yaml_text

        return yaml_text.line_of(self.text, where)


def _with_numbers_as_written(parse: Callable[[Path, str, Callable[[str], Any]], Any], path: Path, text: str) -> Any:
    """A server that is given the version 1.10 must not get 1.1."""
    altered = []

    def number(written: str) -> float:
        if str(value := float(written)) != written:
            altered.append(written)
        return value

    data = parse(path, text, number)
    if altered:
        written = ConfigDocument(path, text, parse(path, text, str))
        for section in SERVER_KEYS:
            for name in servers if isinstance(servers := written.get(section), dict) else ():
                for key in ("args", "env", "headers"):
                    if value := written.get(section, name, key):
                        data[section][name][key] = value
    return data


def _json(path: Path, text: str, number: Callable[[str], Any]) -> Any:
    text = jsonc.strict(text)
    repeats = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        pairs = [pair for pair in pairs if not jsonc.is_remark(pair[0])]
        if len(made := dict(pairs)) < len(pairs):
            repeats.append(made)
        return made

    try:
        data = json.loads(text, object_pairs_hook=mapping, parse_float=number) if text.strip() else None
    except json.JSONDecodeError as error:
        advice = next((advice for mark, advice in _JSON_ADVICE.items() if mark in text[error.pos :][:2]), None)
        if "escape" in error.msg:
            advice = _JSON_ADVICE["\\"]
        advice = advice or "Look for a missing comma, quote or bracket here or just above."
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise ConfigError(f"{path}:{error.lineno}: this is not JSON: {problem}. {advice}") from error
    except ValueError as error:
        raise ConfigError(f"{path}: a number in it is thousands of digits long. Put it in quotes.") from error
    if repeats and (again := jsonc.repeated(text, jsonc.trail(text, ())[0])):
        line = text.count("\n", 0, again.start) + 1
        raise ConfigError(f'{path}:{line}: found duplicate key "{again.key}". Keep one of the two, or rename it.')
    return data


def _toml(path: Path, text: str, number: Callable[[str], Any]) -> Any:
    import tomllib

    try:
        return tomllib.loads(text, parse_float=number)
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        line = found[0] if (found := re.search(r"\d+", place)) else text.count("\n") + 1
        advice = "Check the quotes and brackets."
        if "overwrite" in problem or "twice" in problem:
            advice = "That is a duplicate key: keep one of the two."
        elif "\\" in problem or "hex" in problem:
            advice = "Put a path with backslashes in single quotes."
        raise ConfigError(f"{path}:{line}: this is not TOML: {problem}. {advice}") from error


def _toml_line(text: str, where: Where) -> int:
    table: list[str] = []
    depth, best = 0, 1
    for number, line in enumerate(text.split("\n"), 1):
        if found := re.match(r"\s*(?:\[+([^\]]+)\]|([^=#]+)=)", line):
            keys = [key.strip("\"'") for key in re.findall(r"\"[^\"]*\"|'[^']*'|[\w-]+", found[1] or found[2])]
            table, keys = (keys, keys) if found[1] else (table, table + keys)
            shared = min(len(keys), len(where))
            if shared > depth and tuple(keys[:shared]) == where[:shared]:
                depth, best = shared, number
    return best
