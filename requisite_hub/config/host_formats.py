"""Where each host's file lists its servers, and how that host spells an entry's keys and units."""

import os
import re
import shlex
from collections.abc import Callable
from typing import Any

from requisite_hub._runtime.codec import Json
from requisite_hub.config import hosts
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.hosts import KnownHost
from requisite_hub.config.section import Fault, Where, as_list

_ADDRESS_KEYS = ("command", "url", "serverUrl", "httpUrl")


def looks_like_server(value: Any) -> bool:
    """Returns whether this is an entry for a server, in any host's words."""
    return isinstance(value, dict) and any(key in value for key in _ADDRESS_KEYS)


def _holds_servers(value: Any) -> bool:
    return isinstance(value, dict) and any(map(looks_like_server, value.values()))


def host_by_shape(document: ConfigDocument) -> KnownHost | None:
    """Returns the host whose form a file has, for one that is not in a place that tells."""
    listed = document.get("mcpServers")
    if isinstance(listed, list) and all(isinstance(item, dict) and item.keys() & {"name", "uses"} for item in listed):
        return hosts.CONTINUE if listed else None
    if document.get("mcp", "excluded") or document.get("mcp", "allowed"):
        return hosts.GEMINI
    if listed or document.get("servers"):
        is_vscode = document.get("servers") and re.search(r"\$\{(input:|workspaceFolder)", document.text)
        return hosts.VSCODE if is_vscode else None
    if _holds_servers(document.get("mcp", "servers")):
        return hosts.VSCODE
    return next(
        (host for host in (hosts.CODEX, hosts.OPENCODE, hosts.ZED) if _holds_servers(document.get(host.key))), None
    )


def place_of_servers(document: ConfigDocument, host: KnownHost | None) -> Where | None:
    """Returns the keys under which a file lists its servers. A plug-in's `.mcp.json` lists them at the top."""
    places: list[Where] = [(host.key,)] if host else []
    places += [("mcpServers",), ("servers",), ("mcp", "servers")]
    for where in places:
        if document.get(*where) is not None:
            return where
    return () if _holds_servers(document.data) else None


def translated(written: Json, host: KnownHost | None) -> Json:
    """Returns an entry with the hub's keys and units added in place of the host's. Raises `Fault`."""
    translate = _TRANSLATORS.get(host.name) if host else None
    return translate(dict(written)) if translate else dict(written)


def table(data: Json, key: str) -> Json:
    """Returns the names and values under a key, which may be absent."""
    found = data.get(key) or {}
    if not isinstance(found, dict):
        raise Fault("write names with values here.", key)
    return found


def _in_seconds(data: Json, theirs: str, ours: str) -> Json:
    if data.get(theirs) is None:
        return data
    try:
        data[ours] = float(data.pop(theirs)) / 1000
    except (TypeError, ValueError):
        raise Fault("write a number of milliseconds here.", theirs) from None
    return data


def _from_milliseconds(data: Json) -> Json:
    return _in_seconds(data, "timeout", "timeout")


def _from_cursor(data: Json) -> Json:
    """Cursor takes a whole command line as the command."""
    line = data.get("command")
    if not isinstance(line, str) or not re.match(r"[\w.-]+\s", line):
        return data
    try:
        command, *args = shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError as error:
        raise Fault("a quote is not closed. Put the arguments under args.", "command") from error
    return data | {"command": command, "args": [*args, *as_list(data.get("args"))]}


def _from_codex(data: Json) -> Json:
    """Codex names the variables to pass on, where others write them into values."""
    passed = [item.get("name") if isinstance(item, dict) else item for item in as_list(data.get("env_vars"))]
    headers = dict(table(data, "http_headers"))
    for header, name in table(data, "env_http_headers").items():
        headers[header] = f"${{{name}}}"
    if token := data.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    ours = {
        "env": {name: f"${{{name}:-}}" for name in passed} | table(data, "env"),
        "headers": headers,
        "timeout": data.get("tool_timeout_sec"),
        "start_timeout": data.get("startup_timeout_sec"),
    }
    data = _in_seconds(data, "startup_timeout_ms", "start_timeout")
    return data | {key: value for key, value in ours.items() if value}


def _from_opencode(data: Json) -> Json:
    if isinstance(data.get("command"), list) and data["command"]:
        data["command"], *data["args"] = data["command"]
    if "environment" in data:
        data["env"] = table(data, "environment")
    if data.get("type") == "remote":
        del data["type"]
    return _from_milliseconds(data)


def _from_zed(data: Json) -> Json:
    command = data.get("command")
    if isinstance(command, dict):
        data |= {**command, "command": command.get("path")}
    if not looks_like_server(data):
        raise Fault("one of Zed's extensions runs this server. Add it to the hub with its command.")
    # Zed counted in milliseconds before it counted in seconds.
    is_old = isinstance(data.get("timeout"), int | float) and data["timeout"] >= 1000
    return _from_milliseconds(data) if is_old else data


def _from_continue(data: Json) -> Json:
    if "uses" in data:
        raise Fault("only Continue can fetch this block. Add the server to the hub with its command.", "uses")
    headers = dict(table(table(data, "requestOptions"), "headers"))
    if data.get("apiKey"):
        headers.setdefault("Authorization", f"Bearer {data['apiKey']}")
    if headers:
        data["headers"] = headers
    return _in_seconds(data, "connectionTimeout", "start_timeout")


_TRANSLATORS: dict[str, Callable[[Json], Json]] = {
    hosts.CLAUDE_CODE.name: _from_milliseconds,
    hosts.CURSOR.name: _from_cursor,
    hosts.CODEX.name: _from_codex,
    hosts.GEMINI.name: _from_milliseconds,
    hosts.OPENCODE.name: _from_opencode,
    hosts.ZED.name: _from_zed,
    hosts.CONTINUE.name: _from_continue,
}
