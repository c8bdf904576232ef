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


def claude_patterns(rule: str, server: str) -> list[str]:
    """Returns the same for a rule with stars anywhere, such as `*__git__push`, which may mean several patterns."""
    if "*" not in rule or "(" in rule:
        return []
    start = f"mcp__{plain_name(server)}__"
    patterns = []
    for cut in range(1, len(rule) + 1):
        if fnmatchcase(start, rule[:cut]):
            # A star at the cut may go on into the tool's name.
            patterns.append(rule[cut - 1 :] if rule[cut - 1] == "*" else rule[cut:])
    return [pattern for pattern in dict.fromkeys(patterns) if pattern and "__" not in pattern]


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
    if host is hosts.ZED:
        return _zed_filter(server, documents)
    denied: list[str | None] = []
    for document in documents:
        if host is hosts.GEMINI:
            denied += _gemini_denials(server, document)
        elif host is hosts.CONTINUE:  # Its command line knows a tool by the server's own name for it.
            denied += [rule.removesuffix("(*)") for rule in texts(document.get("exclude")) if _is_whole_tool(rule)]
        else:
            for rule in texts(document.get("permissions", "deny")):
                if host is hosts.CURSOR:
                    denied.append(cursor_tools(rule, server))
                else:
                    tools = claude_tools(rule, server)
                    denied += [tools] if tools else claude_patterns(rule, server)
    return {"deny": list(dict.fromkeys(filter(None, denied)))}


def _is_whole_tool(rule: str) -> bool:
    return "(" not in rule.removesuffix("(*)")


def _zed_filter(server: str, documents: Sequence[ConfigDocument]) -> Json:
    """A tool is off if the profile that Zed starts with has it off, or if its permission is `deny`."""

    def last(*where: str) -> Any:
        values = [document.get("agent", *where) for document in documents]
        return next((value for value in reversed(values) if value is not None), None)

    def merged(*where: str) -> Json:
        tables = [document.get("agent", *where) for document in documents]
        return {key: value for table in tables if isinstance(table, dict) for key, value in table.items()}

    profile = str(last("default_profile") or "write")
    switches = merged("profiles", profile, "context_servers", server, "tools")
    others_are_on = last("profiles", profile, "enable_all_context_servers")
    if others_are_on is None:
        others_are_on = profile == "write"
    allow = None if others_are_on else [tool for tool, is_on in switches.items() if is_on]
    deny = [tool for tool, is_on in switches.items() if not is_on]
    start = f"mcp:{server}:"
    decisions = {
        name.removeprefix(start): rules.get("default")
        for name, rules in merged("tool_permissions", "tools").items()
        if name.startswith(start) and isinstance(rules, dict)
    }
    deny += [tool for tool, decision in decisions.items() if decision == "deny"]
    if last("tool_permissions", "default") == "deny":
        allow = [tool for tool, decision in decisions.items() if decision and (allow is None or tool in allow)]
    return {"allow": allow, "deny": list(dict.fromkeys(deny))}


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
