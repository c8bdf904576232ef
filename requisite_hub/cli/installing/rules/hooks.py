"""Hooks, as Claude Code, Codex and Gemini CLI write them. A hook's script sees a tool's name, so none is rewritten."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from requisite_hub.cli.installing.rules.files import RuleFiles
from requisite_hub.cli.installing.rules.model import Effect, Rule, RuleList
from requisite_hub.config.section import as_list

_TOOL_EVENTS: dict[str, Effect] = {
    **dict.fromkeys(("PreToolUse", "PermissionRequest", "BeforeTool"), "hook"),
    **dict.fromkeys(("PostToolUse", "PostToolUseFailure", "PermissionDenied", "AfterTool"), "observer"),
}
_SERVER_EVENTS = ("Elicitation", "ElicitationResult")
_FOLDER_VARIABLE = re.compile(r"\$\{?\w*(?:PROJECT_DIR|PLUGIN_ROOT)\}?")


@dataclass(frozen=True)
class Naming:
    """How a host names a server's tool."""

    tool: Callable[[str, str], str]
    server: Callable[[str], str]
    """Gives the expression that finds a server's name in a script."""


def hook_lists(files: RuleFiles, path: Path, hooks: Any, naming: Naming, folder: Path | None) -> Iterator[RuleList]:
    """Yields a list for each matcher, and one for the servers that a hook or its script names."""
    if not isinstance(hooks, dict):
        return
    for event, groups in hooks.items():
        for index, group in enumerate(as_list(groups)):
            if isinstance(group, dict) and (event in _TOOL_EVENTS or event in _SERVER_EVENTS):
                rule = _rule(event, str(group.get("matcher") or ""), naming)
                yield RuleList(path, f"hooks.{event}.{index}", [rule], folder)
    text = json.dumps(hooks, default=str)
    scripts = "\n".join(files.source(script) for script in _scripts(text, folder or path.parent.parent))

    def form(server: str) -> str:
        return f'{naming.server(server)}|"server": {re.escape(json.dumps(server))}'

    yield files.naming(path, "a hook", f"{text}\n{scripts}", form, folder)


def _rule(event: str, matcher: str, naming: Naming) -> Rule:
    def matches(server: str, tool: str) -> bool:
        return _matches(matcher, server if event in _SERVER_EVENTS else naming.tool(server, tool), server)

    return Rule(_TOOL_EVENTS.get(event, "observer"), f"the {event} hook for {matcher or 'all tools'}", matches)


def _matches(matcher: str, name: str, server: str) -> bool:
    if matcher in ("", "*"):
        return True
    # Claude Code and Codex compare plain names as they are. Gemini CLI always searches.
    if re.fullmatch(r"[\w|, -]+", matcher) and not re.match(r"mcp_[^_]", name):
        return name in re.split(r"\s*[|,]\s*", matcher)
    try:
        return re.search(matcher, name) is not None
    except re.error:
        return server in matcher  # The host's expressions are not Python's.


def _scripts(text: str, folder: Path) -> set[Path]:
    """Returns the files that the hooks' commands may run."""
    words = re.findall(r"[^\s\"';|&]+", text.replace('\\"', "").replace("\\\\", "/"))
    scripts = set()
    for word in words:
        word = re.sub(r"^(~|\$\{?HOME\}?)/", lambda _: f"{Path.home()}/", word)
        scripts.add(folder / _FOLDER_VARIABLE.sub(".", word))
    return scripts
