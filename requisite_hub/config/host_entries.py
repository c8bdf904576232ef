"""The servers in a host's file, put into the hub's words."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from requisite_hub._runtime.codec import Json
from requisite_hub.config import host_rules, hosts
from requisite_hub.config.document import ConfigDocument, read_text
from requisite_hub.config.host_formats import host_by_shape, place_of_servers, table, translated
from requisite_hub.config.hosts import CLAUDE_CODE, HOSTS, KnownHost, host_by_path
from requisite_hub.config.section import Fault, Where, as_list, faults_of
from requisite_hub.config.servers import ServerSettings, in_our_words
from requisite_hub.config.variables import expand, literal, names_in, read_dotenv
from requisite_hub.errors import ConfigError

_HOST_ONLY = (
    *("headersHelper", "http_headers_helper", "auth", "authProviderType", "tcp"),
    *("sandboxEnabled", "sandbox", "experimental_environment", "environment_id"),
)
"""Without these the server would not be let in, or would run elsewhere or with fewer bounds."""
_OWN_SIGN_IN = (CLAUDE_CODE, hosts.CODEX, hosts.GEMINI, hosts.OPENCODE, hosts.ZED)
"""Their `oauth` key is about their own sign-in."""
_FILL_IN_NOTHING = (hosts.CLAUDE_DESKTOP, hosts.CODEX, hosts.ZED)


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


def command_line(written: Any) -> list[str]:
    """Returns the words with which a host's entry starts its server."""
    if not isinstance(written, dict):
        return []
    return [str(word) for word in (*as_list(written.get("command")), *as_list(written.get("args")))]


def is_hub(written: Any) -> bool:
    words = command_line(written)
    return "serve" in words and any(re.search(r"(^|[/\\])requisite[-_]hub(\.exe)?$", word) for word in words)


def identity(settings: Json, variables: Mapping[str, str]) -> Json:
    """Equal for two entries that reach the same server with the same credentials."""
    keys = ("command", "args", "env", "cwd", "url", "headers", "openapi", "base_url", "builtin", "root")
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

    def __init__(self, folder: Path, *, with_denials: bool = True) -> None:
        """`with_denials` puts the tools that a host denies everywhere into their server's `deny`."""
        self._folder = folder
        self._with_denials = with_denials
        self.files: dict[Path, ConfigDocument | None] = {}
        """All that it looked for, whether or not they exist."""

    def document(self, path: Path) -> ConfigDocument | None:
        if self.files.setdefault(path, None) is None and path.exists():
            self.files[path] = ConfigDocument.read(path)
        return self.files[path]

    def host(self, host: KnownHost) -> list[HostEntry]:
        """Returns what the host would run in the folder: a project's entry hides the user's of the same name."""
        entries = self.scope(host, None)
        looked_at = [host.file(), host.file(self._folder)]
        if host.project_file and host.file(self._folder) != host.file():
            entries += self.scope(host, self._folder)
        if host is CLAUDE_CODE:
            entries += self.local(self._folder.as_posix())
        if host is hosts.CONTINUE:
            for path in _continue_files(self._folder):
                looked_at.append(path)
                entries += self.file(path)
        if not any(self.files.get(path) for path in looked_at):
            raise ConfigError(f"{host.title} has no config at {host.file()}. Check that it is installed.")
        entries = list({entry.name: entry for entry in entries}.values())
        for entry in entries:
            self._apply_rules(entry, host, self._folder)
        return entries

    def scope(self, host: KnownHost, project: Path | None) -> list[HostEntry]:
        """Returns the user's servers, or a project's."""
        document = self.document(host.file(project))
        return self._entries(document, (host.key,), host, project) if document else []

    def local(self, folder: str) -> list[HostEntry]:
        """Returns the servers that Claude Code keeps, in the user's file, for one folder alone."""
        document = self.document(CLAUDE_CODE.file())
        where = "projects", folder, "mcpServers"
        return self._entries(document, where, CLAUDE_CODE, Path(folder)) if document else []

    def file(self, path: Path) -> list[HostEntry]:
        """Returns a file's servers, read in the way of the host that its place or its form points to."""
        if (document := self.document(path)) is None:
            raise ConfigError(f"there is no file {path}. Name a file or one of: {', '.join(HOSTS)}.")
        host, project = host_by_path(path)
        if host is None:
            host = host_by_shape(document)
            project = path.parent
        where = place_of_servers(document, host)
        return [] if where is None else self._entries(document, where, host, project)

    def _entries(
        self, document: ConfigDocument, where: Where, host: KnownHost | None, project: Path | None
    ) -> list[HostEntry]:
        entries = []
        for name, key, written in _listed(document, where, host):
            if is_hub(written):
                continue
            entry = HostEntry(name, document, (*where, key), host.name if host else document.path.stem.lstrip("."))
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
            if written.get(key) and written[key] not in ("local", "dynamic_discovery"):
                raise Fault(f"only its host can do what {key} asks.", key)
        written = dict(written)
        if host in _OWN_SIGN_IN and _is_foreign_sign_in(written):
            entry.needs_host = "its oauth settings are its host's own, and the hub's take another form"
            written.pop("oauth", None)
        if host is hosts.CODEX and written.get("omit_tools_from"):
            entry.needs_host = "Codex takes omit_tools_from for a whole server, and the hub is one"
        data = translated(_map_text(written, lambda text: self._in_our_syntax(text, entry, host, project)), host)
        if env_file := data.pop("envFile", None):
            saved = self._env_file((project or self._folder) / Path(str(env_file)).expanduser())
            data["env"] = saved | table(data, "env")
        if project and data.get("command") and (project != self._folder or data.get("cwd")):
            cwd = str(data.get("cwd") or ".")
            data["cwd"] = cwd if cwd.startswith(("~", "$")) else str(project / cwd)
        data = in_our_words(data)
        if host and "builtin" not in data:  # A host's own keys may look like misspellings of ours.
            data = {key: value for key, value in data.items() if key in ServerSettings.model_fields}
        checked = ServerSettings.model_validate(data).model_dump(mode="json", by_alias=True, exclude_defaults=True)
        return {key: checked[key] for key in data if key in checked and checked[key] != "stdio"}

    def _env_file(self, path: Path) -> dict[str, str]:
        self.files.setdefault(path, None)
        try:
            return {name: literal(value) for name, value in read_dotenv(path).items()}
        except ConfigError as error:
            raise Fault(str(error), "envFile") from error

    def _in_our_syntax(self, text: str, entry: HostEntry, host: KnownHost | None, project: Path | None) -> str:
        if host in _FILL_IN_NOTHING:
            return literal(text)
        if host is hosts.GEMINI:  # To it, and to opencode, a variable that is not set is empty.
            text = text.replace("${extensionPath}", str(entry.document.path.parent)).replace("${/}", os.sep)
            return re.sub(r"\$(?:([A-Za-z_]\w*)|\{(\w+)\})", lambda found: f"${{{found[1] or found[2]}:-}}", text)
        if host is hosts.OPENCODE:
            return re.sub(r"\{(env|file):([^}]+)\}", lambda found: self._for_opencode(found, entry), literal(text))
        if host is hosts.CONTINUE:
            return re.sub(r"\$\{\{\s*\w+\.(\w+)\s*\}\}", r"${\1}", text)
        workspace = project or self._folder
        known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
        known |= {"workspaceFolder": str(workspace), "workspaceFolderBasename": workspace.name}
        known["CLAUDE_PLUGIN_ROOT"] = str(entry.document.path.parent)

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

    def _for_opencode(self, found: re.Match[str], entry: HostEntry) -> str:
        if found[1] == "env":
            return f"${{{found[2]}:-}}"
        entry.needs_host = f"it reads {found[0]} at each start, and a copy would go out of date"
        try:
            return literal(read_text(entry.document.path.parent / Path(found[2]).expanduser()).strip())
        except ConfigError as error:
            raise Fault(str(error)) from error

    def _apply_rules(self, entry: HostEntry, host: KnownHost | None, project: Path | None) -> None:
        """Behind the hub a tool has another name, which the host's own deny rule would miss."""
        if host is None or entry.problem:
            return
        paths = [*host.rule_files(), *(host.rule_files(project) if project else ())]
        if host.general_file:
            paths = list(dict.fromkeys([*paths, entry.document.path]))
        if host is hosts.GEMINI:
            paths += [*host_rules.gemini_policy_files(), host_rules.gemini_switches_file()]
        documents = [document for path in paths if (document := self.document(path))]
        if self._with_denials:
            entry.settings |= narrowed(entry.settings, host_rules.tool_filter(host, entry.name, documents))
        user = self.document(host.file()) if host is CLAUDE_CODE else None
        saved = user.get("projects", project.as_posix()) if user and project else None
        if host_rules.is_switched_off(host, entry.name, documents, saved or {}, in_project=project is not None):
            entry.settings["disabled"] = True


def _listed(document: ConfigDocument, where: Where, host: KnownHost | None) -> list[tuple[str, str | int, Any]]:
    """Returns each server's name, its key in the file, and its entry."""
    servers = document.get(*where) or {}
    if host is hosts.CONTINUE and isinstance(servers, list) and all(isinstance(item, dict) for item in servers):
        return [(str(item.get("name") or item.get("uses")), index, item) for index, item in enumerate(servers)]
    if not isinstance(servers, dict):
        raise ConfigError(document.complaint(where, 'write each server under its name, as in {"name": {...}}.'))
    return [(name, name, written) for name, written in servers.items() if name != "$schema"]


def _continue_files(project: Path) -> list[Path]:
    folders = [folder / ".continue/mcpServers" for folder in dict.fromkeys([Path.home(), project])]
    return [
        path for folder in folders for path in sorted(folder.glob("*")) if path.suffix in (".yaml", ".yml", ".json")
    ]


def _is_foreign_sign_in(written: Json) -> bool:
    oauth = written.get("oauth")
    is_ours = isinstance(oauth, dict) and bool(oauth.keys() & {"issuer", "per_caller", "grant"})
    return (isinstance(oauth, dict) and bool(oauth) and not is_ours) or bool(
        written.keys() & {"scopes", "oauth_resource"}
    )


def variable_name(text: str) -> str:
    name = re.sub(r"[^A-Z0-9]+", "_", text.upper()).strip("_")
    return name if name[:1].isalpha() else f"MCP_{name}"


def _map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
