"""Which servers and tools a host's own settings switch off. An imported server keeps them off."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from requisite_hub._runtime.codec import Json
from requisite_hub.config import hosts
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.hosts import KnownHost
from requisite_hub.config.section import as_list

_GEMINI_CONDITIONS = frozenset({"argsPattern", "modes", "subagent", "interactive", "toolAnnotations"})


def plain_name(name: str) -> str:
    """Returns a server's or a tool's name as Claude Code and opencode write it."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def texts(value: Any) -> list[str]:
    """Returns the strings of a list in a host's file, whatever else it holds."""
    return [item for item in as_list(value) if isinstance(item, str)]


def claude_tools(rule: str, server: str) -> str | None:
    """Returns the tool, or the pattern of tools, that one of Claude Code's rules means on this server."""
    if not rule.startswith("mcp__") or "(" in rule:
        return None
    start = f"mcp__{plain_name(server)}__"
    if rule.startswith(start):
        return rule.removeprefix(start) or "*"
    named, _, tool = rule.removeprefix("mcp__").partition("__")
    return (tool or "*") if fnmatchcase(plain_name(server), named) else None


def cursor_tools(rule: str, server: str) -> str | None:
    """Returns the same for Cursor's `server:tool`, which its command line writes as `Mcp(server:tool)`."""
    found = re.fullmatch(r"Mcp\(([^:]+):(.+)\)|([^:(]+):(.+)", rule)
    if not found:
        return None
    named, tool = (part.strip() for part in found.groups() if part)
    return tool if fnmatchcase(server.lower(), named.lower()) else None


def gemini_tools(name: str, server: str, only_on: str | None = None) -> str | None:
    """Returns the same for a tool's name in Gemini CLI. `only_on` is a policy rule's `mcpName`."""
    if only_on not in (None, "*", server):
        return None
    if name in ("*", "mcp_*"):
        return "*"
    if name.startswith(f"mcp_{server}_"):
        tool = name.removeprefix(f"mcp_{server}_")
        return tool if tool == "*" or "*" not in tool else None
    return name if only_on and not name.startswith("mcp_") else None


def opencode_tools(key: str, server: str) -> str | None:
    """Returns the same for a key under opencode's `tools` or `permission`, where a tool is `server_tool`."""
    start = f"{plain_name(server)}_"
    if key.startswith(start):
        return key.removeprefix(start)
    return "*" if key.endswith("*") and fnmatchcase(start, key) else None


def gemini_policy_files() -> list[Path]:
    return sorted(hosts.GEMINI.file().with_name("policies").glob("*.toml"))


def gemini_switches_file() -> Path:
    """Returns the file in which `gemini mcp disable` notes a server."""
    return hosts.GEMINI.file().with_name("mcp-server-enablement.json")


def is_conditional(rule: Json) -> bool:
    """Returns whether a policy rule of Gemini CLI holds only for some calls of its tools."""
    return not _GEMINI_CONDITIONS.isdisjoint(rule)


def opencode_actions(section: Json) -> Iterator[tuple[str, str, Any]]:
    """Yields each rule of a config or an agent as its table, its key and its value. The last that matches wins."""
    for name in ("tools", "permission"):
        if isinstance(section.get(name), dict):
            for key, value in section[name].items():
                yield name, str(key), value


def opencode_effect(value: Any) -> Literal["allow", "ask", "deny"]:
    """Returns allow, ask or deny for a value under opencode's `tools` or `permission`."""
    if isinstance(value, dict):
        value = value.get("*", "ask")
    if value in (True, "allow"):
        return "allow"
    return "deny" if value in (False, "deny") else "ask"


def tool_filter(host: KnownHost, server: str, documents: Sequence[ConfigDocument]) -> Json:
    """Returns the `allow` and `deny` that hold back what these files of a host deny to a server."""
    if host is hosts.OPENCODE:
        return _opencode_filter(server, documents)
    denied: list[str | None] = []
    for document in documents:
        if host is hosts.GEMINI:
            denied += _gemini_denials(server, document)
        else:
            read = cursor_tools if host is hosts.CURSOR else claude_tools
            denied += [read(rule, server) for rule in texts(document.get("permissions", "deny"))]
    return {"deny": list(dict.fromkeys(filter(None, denied)))}


def _gemini_denials(server: str, document: ConfigDocument) -> list[str | None]:
    denied = [gemini_tools(name, server) for name in texts(document.get("tools", "exclude"))]
    for rule in as_list(document.get("rule")):
        if isinstance(rule, dict) and rule.get("decision") == "deny" and not is_conditional(rule):
            denied += [gemini_tools(name, server, rule.get("mcpName")) for name in texts(rule.get("toolName", "*"))]
    return denied


def _opencode_filter(server: str, documents: Sequence[ConfigDocument]) -> Json:
    allow: list[str] | None = None
    deny: list[str] = []
    sections = [document.data for document in documents if isinstance(document.data, dict)]
    for _, key, value in (action for section in sections for action in opencode_actions(section)):
        tools = opencode_tools(key, server) or (key if key.startswith("*") else None)
        denies = opencode_effect(value) == "deny"
        if tools == "*":
            allow, deny = ([] if denies else None), []
        elif tools and denies:
            deny.append(tools)
        elif tools:
            deny = [pattern for pattern in deny if pattern != tools]
            allow = None if allow is None else [*allow, tools]
    return {"allow": allow, "deny": deny}


def is_switched_off(
    host: KnownHost, server: str, documents: Sequence[ConfigDocument], saved: Json, *, in_project: bool
) -> bool:
    """Returns whether the host would not start a server. `saved` is Claude Code's record of the project."""
    if host is hosts.CLAUDE_CODE and in_project:
        lists = [saved.get("disabledMcpServers"), saved.get("disabledMcpjsonServers")]
        lists += [document.get("disabledMcpjsonServers") for document in documents]
        return any(server in texts(names) for names in lists)
    if host is hosts.GEMINI:
        return any(_gemini_switches_off(server, document) for document in documents)
    return False


def _gemini_switches_off(server: str, document: ConfigDocument) -> bool:
    if document.path == gemini_switches_file():
        return document.get(server.lower(), "enabled") is False
    names = {server.lower(), "*"}
    allowed = [name.lower() for name in texts(document.get("mcp", "allowed"))]
    excluded = [name.lower() for name in texts(document.get("mcp", "excluded"))]
    return not names.isdisjoint(excluded) or (bool(allowed) and names.isdisjoint(allowed))
