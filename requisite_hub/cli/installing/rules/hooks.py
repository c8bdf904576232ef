"""Hooks, as Claude Code, Codex and Gemini CLI write them. A hook's script sees a tool's name, so none is rewritten."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from requisite_hub.cli.installing.rules.files import RuleFiles
from requisite_hub.cli.installing.rules.hook_scripts import script_text
from requisite_hub.cli.installing.rules.model import Effect, Rule, RuleList
from requisite_hub.config.section import as_list

_TOOL_EVENTS: dict[str, Effect] = {
    **dict.fromkeys(("PreToolUse", "PermissionRequest", "BeforeTool"), "hook"),
    **dict.fromkeys(("PostToolUse", "PostToolUseFailure", "PermissionDenied", "AfterTool"), "observer"),
}
_SERVER_EVENTS = ("Elicitation", "ElicitationResult")
_TAKES_NAMES_APART = re.compile(r"""["'/]__["'/]|-F ?__|[*+)\]]__(?!\w+__)|mcp__[(\[]""")
"""Finds such as `split("__")`, `${name##*__}` and `mcp__.*__delete`, whose outcome a new name may change."""


@dataclass(frozen=True)
class Naming:
    """How a host names a server's tool."""

    tool: Callable[[str, str], str]
    server: Callable[[str], str]
    """Gives the expression that finds a server's name in a script."""


def hook_lists(
    files: RuleFiles, path: Path, hooks: Any, naming: Naming, folder: Path | None, roots: Sequence[Path] = ()
) -> Iterator[RuleList]:
    """Yields a list for each matcher, and those for the servers and tools that a hook or its script names.

    `roots` are further folders that a script's path may start from.
    """
    if not isinstance(hooks, dict):
        return
    # The user's own hooks run in whichever project is open.
    folders = [path.parent, path.parent.parent, *roots, *([folder] if folder else files.folders)]
    texts = [json.dumps(hooks, default=str)]
    for event, groups in hooks.items():
        for index, group in enumerate(as_list(groups)):
            if not isinstance(group, dict):
                continue
            handlers = [handler for handler in as_list(group.get("hooks")) if isinstance(handler, dict)]
            text = "\n".join(_text_of(handler, files, folders) for handler in handlers)
            texts.append(text)
            if event in _TOOL_EVENTS or event in _SERVER_EVENTS:
                rule = _rule(event, str(group.get("matcher") or ""), naming)
                yield RuleList(path, f"hooks.{event}.{index}", [rule], folder)
                if rule.effect == "hook":
                    is_unseen = any(handler.get("type") == "http" for handler in handlers)
                    inside = _script_rule(rule, text, files.hub, is_unseen=is_unseen)
                    yield RuleList(path, f"hooks.{event}.{index}.script", [inside], folder)
    everything = "\n".join(texts)

    def form(server: str) -> str:
        return f'{naming.server(server)}|"server": {re.escape(json.dumps(server))}'

    yield files.naming(path, "a hook", everything, form, folder)


def plugin_hooks(files: RuleFiles, plugin: Path, manifest_folder: str, naming: Naming) -> Iterator[RuleList]:
    """Yields the lists for a plug-in's hooks: those in the usual file, and those that its manifest holds or names."""
    manifest = plugin / manifest_folder / "plugin.json"
    paths = [plugin / "hooks/hooks.json"]
    for item in as_list(files.document(manifest).get("hooks")):
        if isinstance(item, str):
            paths.append(plugin / item)
        elif isinstance(item, dict):
            yield from hook_lists(files, manifest, item.get("hooks", item), naming, None, [plugin])
    for path in dict.fromkeys(paths):
        yield from hook_lists(files, path, files.document(path).get("hooks"), naming, None, [plugin])


def _text_of(handler: dict[str, Any], files: RuleFiles, folders: Sequence[Path]) -> str:
    words = [str(word) for key in ("command", "args", "prompt", "if") for word in as_list(handler.get(key))]
    return "\n".join([*words, *(script_text(word, folders, files.source) for word in words)])


def _script_rule(hook: Rule, text: str, hub: str, *, is_unseen: bool) -> Rule:
    """Returns the rule for a hook that is given a tool's call, and then goes by that tool's name."""
    goes_by_names = is_unseen or _TAKES_NAMES_APART.search(text) is not None

    def matches(server: str, tool: str) -> bool:
        if server == hub or not hook.matches(server, tool):
            return False
        # A name such as "fetch" or "echo" is also a word, so there it counts only in quotes, a pattern or a list.
        name = re.escape(tool)
        form = rf"""(?<=["'|(^_*]){name}(?=["'|)$*])|^[ \t-]*{name}\)?$""" if tool.isalpha() else rf"{name}(?![\w-])"
        return goes_by_names or re.search(form, text, re.MULTILINE) is not None

    what = "the service behind" if is_unseen else "the script of"
    return Rule("hook", f"{what} {hook.title}", matches)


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
