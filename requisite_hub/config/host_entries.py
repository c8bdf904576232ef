"""The servers in a host's file, put into the hub's words."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from requisite_hub._runtime.codec import Json
from requisite_hub.config.document import SERVER_KEYS, ConfigDocument
from requisite_hub.config.host_rules import rules_for
from requisite_hub.config.hosts import CLAUDE_CODE, CLAUDE_DESKTOP, CODEX, CURSOR, HOSTS, KnownHost
from requisite_hub.config.section import Fault, Where, as_list, faults_of
from requisite_hub.config.servers import ServerSettings, in_our_words
from requisite_hub.config.variables import expand, names_in, read_dotenv
from requisite_hub.errors import ConfigError

_HOST_ONLY = ("headersHelper", "http_headers_helper", "sandboxEnabled", "sandbox", "auth")
"""Without these the server would not be let in, or would run with fewer bounds."""


@dataclass
class HostEntry:
    name: str
    document: ConfigDocument
    where: Where
    origin: str
    """A word for the host or file, to tell two servers of one name apart."""
    settings: Json = field(default_factory=dict)
    problem: str | None = None
    """Why it cannot work, with its file and line."""
    needs_host: str | None = None
    """What only its host can give it. It may work behind the hub, but not as it did."""


def is_hub(written: Any) -> bool:
    if not isinstance(written, dict) or not isinstance(args := written.get("args"), list):
        return False
    words = [str(word) for word in (written.get("command"), *args)]
    return "serve" in words and any(re.search(r"(^|[/\\])requisite[-_]hub(\.exe)?$", word) for word in words)


def identity(settings: Json, variables: Mapping[str, str]) -> Json:
    """Equal for two entries that reach the same server with the same credentials."""
    keys = ("command", "args", "env", "cwd", "url", "headers", "builtin", "root")
    found = {key: settings[key] for key in keys if settings.get(key)}
    unset = {name: f"${{{name}}}" for name in names_in(found, needed=True)}
    return dict(expand(found, {**unset, **variables}))


def narrowed(kept: Json, other: Json) -> Json:
    """The keys that change when two entries become one: whatever either held back stays held back."""
    changes: Json = {}
    for key in ("deny", "dangerous"):
        if added := [name for name in as_list(other.get(key)) if name not in as_list(kept.get(key))]:
            changes[key] = [*as_list(kept.get(key)), *added]
    if (allow := other.get("allow")) is not None and allow != kept.get("allow"):
        changes["allow"] = [name for name in as_list(allow) if kept.get("allow") is None or name in kept["allow"]]
    return changes


class HostReader:
    """Reads hosts' files on behalf of a config in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[Path, ConfigDocument | None] = {}
        """All that it looked for, whether or not they exist."""

    def document(self, path: Path) -> ConfigDocument | None:
        if self.files.setdefault(path, None) is None and path.exists():
            self.files[path] = ConfigDocument.read(path)
        return self.files[path]

    def host(self, host: KnownHost) -> list[HostEntry]:
        """What the host would run in the folder: a project's entry hides the user's of the same name."""
        entries = self.scope(host, None)
        if host.project_file and host.file(self._folder) != host.file():
            entries += self.scope(host, self._folder)
        if host is CLAUDE_CODE and (document := self.document(host.file())):
            where = "projects", self._folder.as_posix(), "mcpServers"
            entries += self._entries(document, where, host, self._folder)
        if not any(self.files.get(path) for path in (host.file(), host.file(self._folder))):
            raise ConfigError(f"{host.title} has no config at {host.file()}. Check that it is installed.")
        entries = list({entry.name: entry for entry in entries}.values())
        for entry in entries:
            self._apply_rules(entry, host, self._folder)
        return entries

    def scope(self, host: KnownHost, project: Path | None) -> list[HostEntry]:
        """The user's servers, or a project's."""
        document = self.document(host.file(project))
        return self._entries(document, (host.key,), host, project) if document else []

    def file(self, path: Path) -> list[HostEntry]:
        if (document := self.document(path)) is None:
            raise ConfigError(f"there is no file {path}. Name a file or one of: {', '.join(HOSTS)}.")
        if (key := next((key for key in SERVER_KEYS if key in (document.data or ())), None)) is None:
            raise ConfigError(f"{path} lists no servers under {', '.join(SERVER_KEYS)}.")
        for host in HOSTS.values():
            if path == host.file() or path.name == host.file().name == "claude_desktop_config.json":
                return self._entries(document, (key,), host, None)
            if host.project_file and path.match(host.project_file):
                return self._entries(document, (key,), host, path.parents[host.project_file.count("/")])
        return self._entries(document, (key,), CODEX if key == CODEX.key else None, path.parent)

    def _entries(
        self, document: ConfigDocument, where: Where, host: KnownHost | None, project: Path | None
    ) -> list[HostEntry]:
        servers = document.get(*where) or {}
        if not isinstance(servers, dict):
            raise ConfigError(document.complaint(where, 'write each server under its name, as in {"name": {...}}.'))
        entries = []
        for name, written in servers.items():
            if is_hub(written):
                continue
            entry = HostEntry(name, document, (*where, name), host.name if host else document.path.stem.lstrip("."))
            entries.append(entry)
            try:
                entry.settings = self._settings(entry, written, host, project)
            except ValidationError as error:
                inner, message = faults_of(error)[0]
                entry.problem = document.complaint((*entry.where, *inner), message)
            except Fault as fault:
                entry.problem = document.complaint((*entry.where, *fault.where), str(fault))
            else:
                self._apply_rules(entry, host, project)
        return entries

    def _settings(self, entry: HostEntry, written: Any, host: KnownHost | None, project: Path | None) -> Json:
        if not isinstance(written, dict):
            raise Fault("write keys with values here, such as command or url.")
        for key in _HOST_ONLY:
            if written.get(key):
                raise Fault(f"only its host can do what {key} asks.", key)
        if host is CLAUDE_CODE and written.get("oauth"):
            entry.needs_host = "its oauth settings are its host's own, and the hub's take another form"
        if host is CURSOR:
            written = _from_cursor(written)
        data = _map_text(written, lambda text: self._in_our_syntax(text, entry, host, project))
        if host is CODEX:
            data = _from_codex(data)
        elif host is CLAUDE_CODE and isinstance(data.get("timeout"), int | float):
            data["timeout"] /= 1000
        if env_file := data.pop("envFile", None):
            data["env"] = {
                **self._env_file((project or self._folder) / Path(str(env_file)).expanduser()),
                **_table(data, "env"),
            }
        if project and data.get("command") and (project != self._folder or data.get("cwd")):
            cwd = str(data.get("cwd") or ".")
            data["cwd"] = cwd if cwd.startswith(("~", "$")) else str(project / cwd)
        data = in_our_words(data)
        if host:  # A host's own keys may look like misspellings of ours.
            data = {key: value for key, value in data.items() if key in ServerSettings.model_fields}
        checked = ServerSettings.model_validate(data).model_dump(mode="json", by_alias=True, exclude_defaults=True)
        return {key: checked[key] for key in data if key in checked and checked[key] != "stdio"}

    def _env_file(self, path: Path) -> dict[str, str]:
        self.files.setdefault(path, None)
        try:
            return {name: value.replace("${", "$${") for name, value in read_dotenv(path).items()}
        except ConfigError as error:
            raise Fault(str(error), "envFile") from error

    def _in_our_syntax(self, text: str, entry: HostEntry, host: KnownHost | None, project: Path | None) -> str:
        if host in (CLAUDE_DESKTOP, CODEX):  # They fill in nothing, so the server is meant to see this as it is.
            return text.replace("${", "$${")
        workspace = project or self._folder
        known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        known |= {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}

        def translate(found: re.Match[str]) -> str:
            kind, _, name = found[1].partition(":")
            if kind.startswith("workspaceFolder") and project is None:
                entry.needs_host = f"its {found[0]} changes with the folder that is open"
            if kind == "input":
                name = variable_name(name)
                entry.needs_host = f"only its host knows {found[0]}, which the hub would read from {name} in .env"
            if kind in ("command", "config"):
                raise Fault(f"only its host can fill in {found[0]}. Write the value, or a ${{VARIABLE}}.")
            return f"${{{name}}}" if kind in ("env", "input") else known.get(found[1], found[0])

        return re.sub(r"\$\{([^{}]+)\}", translate, text)

    def _apply_rules(self, entry: HostEntry, host: KnownHost | None, project: Path | None) -> None:
        """Behind the hub a tool has another name, which the host's own deny rule would miss."""
        if host is None or entry.problem:
            return
        paths = [*host.rule_files(), *(host.rule_files(project) if project else ())]
        documents = [document for path in paths if (document := self.document(path))]
        denied = [rule.tool for file in documents for rule in rules_for(entry.name, file) if rule.effect == "deny"]
        entry.settings |= narrowed(entry.settings, {"deny": list(dict.fromkeys(denied))})
        if host is CLAUDE_CODE and project and (user := self.document(host.file())):
            lists = [
                user.get("projects", project.as_posix(), key)
                for key in ("disabledMcpServers", "disabledMcpjsonServers")
            ]
            lists += [document.get("disabledMcpjsonServers") for document in documents]
            if any(entry.name in as_list(names) for names in lists):
                entry.settings["disabled"] = True


def variable_name(text: str) -> str:
    name = re.sub(r"[^A-Z0-9]+", "_", text.upper()).strip("_")
    return name if name[:1].isalpha() else f"MCP_{name}"


def _map_text(value: Any, change: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _table(data: Json, key: str) -> Json:
    if not isinstance(table := data.get(key) or {}, dict):
        raise Fault("write names with values here.", key)
    return table


def _from_cursor(data: Json) -> Json:
    """Cursor takes a whole command line as the command."""
    if not isinstance(line := data.get("command"), str) or not re.match(r"[\w.-]+\s", line):
        return data
    try:
        command, *args = shlex.split(line.replace("\\", "\\\\") if os.name == "nt" else line)
    except ValueError as error:
        raise Fault("a quote is not closed. Put the arguments under args.", "command") from error
    return data | {"command": command, "args": [*args, *as_list(data.get("args"))]}


def _from_codex(data: Json) -> Json:
    """Codex names the variables to pass on, where others write them into values."""
    passed = [item.get("name") if isinstance(item, dict) else item for item in as_list(data.get("env_vars"))]
    headers = _table(data, "http_headers") | {
        key: f"${{{name}}}" for key, name in _table(data, "env_http_headers").items()
    }
    if token := data.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    ours = {
        "env": {name: f"${{{name}:-}}" for name in passed} | _table(data, "env"),
        "headers": headers,
        "timeout": data.get("tool_timeout_sec"),
        "start_timeout": data.get("startup_timeout_sec"),
    }
    return data | {key: value for key, value in ours.items() if value}
