"""Ready-made hooks. They catch a model's mistakes by reading its arguments; they are no sandbox."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from requisite_hub.agents.hooks import Hooks, ToolUse
from requisite_hub.core.patterns import Patterns
from requisite_hub.errors import ToolError
from requisite_hub.tools.confinement import Confinement

_COMMAND_KEYS = Patterns(["*command*", "cmd", "script", "code", "sql", "query", "statement", "args", "argv"])
_PATH_KEYS = ("*path", "*paths", "*file", "*files", "*filename", "*dir", "*directory", "*folder", "cwd", "root")
_MOVE_KEYS = ("source", "destination", "src", "dst", "dest")

# Each is words that must all be in one command, so that a check takes time in step with the text.
_SHELL: dict[str, tuple[str, ...]] = {
    "deletes recursively or by force": (r"(?<![\w-])rm\s", r"\s(-[a-z]{0,8}[rf][a-z]{0,8}|--recursive|--force)(\s|$)"),
    "deletes what it finds": (r"\bfind\s", r"\s-delete\b|\s-exec(dir)?\s{1,9}rm\b"),
    "deletes a folder tree": (r"\brmtree\(|\b(rd|rmdir|del)\s{1,9}/[sq]\b",),
    "deletes a folder tree in PowerShell": (r"\bremove-item\b", r"\s-rec"),
    "wipes a disk or file": (
        r"(^|\bsudo|/)\s{0,9}(mkfs|wipefs|shred|fdisk)\b|(\bof=|>\s{0,9})/dev/(sd|hd|vd|nvme|disk)",
    ),
    "stops the machine": (r"(^|\bsudo|\bsystemctl|bin/)\s{0,9}(shutdown|reboot|poweroff|halt)(\s|$)",),
    "changes the rights of a whole tree": (r"\bch(mod|own)\s", r"\s(-[a-z]{0,3}(?-i:R)|--recursive)"),
    "rewrites a remote's history": (r"\bgit\s", r"\spush\s", r"\s(--force|-f\b|--delete|--mirror|\+\w)"),
    "discards uncommitted work": (r"\bgit\s", r"\s--hard\b|\sclean\s.{0,20}-[a-z]{0,5}f"),
}
_SQL = {
    "drops data": (r"\b(drop\s{1,9}(table|database|schema)|truncate\s{1,9}table)\b",),
    "deletes every row": (r"\bdelete\s{1,9}from\s{1,9}[\w.]{1,200}\s{0,9}$",),
}
_WHOLE_TEXT = {
    "runs a download": (r"\b(curl|wget)\s", r"\|\s{0,9}(sudo\s{1,9})?(ba|z|da)?sh\b"),
    "starts processes without end": (r":\(\)\s{0,9}\{",),
}


def _has_all(patterns: Iterable[str], text: str) -> bool:
    return all(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


def _commands(value: Any, chosen: bool = False) -> list[str]:
    if isinstance(value, dict):
        return [text for key, item in value.items() for text in _commands(item, _COMMAND_KEYS.match(key.lower()))]
    if isinstance(value, list):
        return [text for item in value for text in _commands(item, chosen)]
    return [value] if chosen and isinstance(value, str) else []


class BlockDestructive(Hooks):
    """Denies calls whose `command`, `code` or `sql` looks like `rm -rf`, `git push --force` or `DROP TABLE`."""

    def __init__(self, *, tools: Iterable[str] = ("*",), also: Iterable[str] = (), ask: bool = False) -> None:
        """`also` holds regular expressions of your own. With `ask`, a person decides instead."""
        self._tools = Patterns(tools)
        self._also = [re.compile(pattern) for pattern in also]
        self._ask = ask

    def before_tool(self, call: ToolUse) -> str | None:
        texts = _commands(call.arguments) if self._tools.match(call.name) else []
        # Joined too, for a command that comes as a program and a list of arguments.
        for text in dict.fromkeys([*texts, " ".join(texts)]):
            if harm := self._harm(re.sub(r"""\\\n|["'\\]""", "", text)):
                return "ask" if self._ask else f"It {harm}. Find a safer way, or ask the user to do it."
        return None

    def _harm(self, text: str) -> str | None:
        if any(pattern.search(text) for pattern in self._also):
            return "matches a forbidden pattern"
        for rules, parts in ((_WHOLE_TEXT, [text]), (_SQL, text.split(";")), (_SHELL, re.split(r"[;&|\n`]", text))):
            for part in set(parts):
                for harm, patterns in rules.items():
                    if _has_all(patterns, part):
                        return harm
        return None


class ConfinePaths(Hooks):
    """Denies calls with a path outside `root`, or one named like a secret. The tool gets each path made absolute."""

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        tools: Iterable[str] = ("*",),
        arguments: Iterable[str] = (*_PATH_KEYS, *_MOVE_KEYS),
    ) -> None:
        """`tools` and `arguments` are patterns for the names to look at."""
        self._confinement = Confinement(Path(root).expanduser())
        self._tools = Patterns(tools)
        self._arguments = Patterns(arguments)

    def before_tool(self, call: ToolUse) -> Any:
        return self._confined(call.arguments, is_path=False) if self._tools.match(call.name) else None

    def _confined(self, value: Any, *, is_path: bool) -> Any:
        if isinstance(value, dict):
            return {key: self._confined(item, is_path=self._names_path(key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._confined(item, is_path=is_path) for item in value]
        if not (is_path and isinstance(value, str)):
            return value
        if "://" in value:
            raise ToolError(f"'{value}' is a URL. Give a path inside {self._confinement.root}.")
        # A relative path would otherwise be checked against one folder and used from another.
        return str(self._confinement.resolve(value))

    def _names_path(self, key: str) -> bool:
        return self._arguments.match(key, key.lower()) and not key.lower().endswith(("profile", "xpath", "jsonpath"))
