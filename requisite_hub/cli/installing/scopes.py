"""The places in a host's files that list servers: the user's, a project's, and Claude Code's for one folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from requisite_hub._runtime.codec import Json
from requisite_hub.config import host_rules, hosts
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.host_entries import HostEntry, HostReader, is_hub
from requisite_hub.config.hosts import CLAUDE_CODE, KnownHost
from requisite_hub.config.section import Where
from requisite_hub.errors import ConfigError

_DEPTH = 3
"""How far below a repository's root its parts' settings are looked for."""


def _subfolders_with(marks: set[str], root: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        if not marks.isdisjoint([*folders, *files]):
            yield Path(parent)
        is_last = len(Path(parent).parts) - len(root.parts) >= _DEPTH
        folders[:] = [] if is_last else sorted(name for name in folders if name[0] != "." and name != "node_modules")


@dataclass(frozen=True, eq=False)
class HostScope:
    where: Where
    """The keys under which the host's file lists these servers."""
    entries: list[HostEntry]
    folder: Path | None = None
    """The one project that has them."""
    is_local: bool = False
    """Claude Code keeps them in the user's file, and lays them over the user's own."""


class HostFiles:
    """The servers of the host's file that `install` works on, and the projects that may treat them differently."""

    def __init__(self, host: KnownHost, project: Path | None) -> None:
        if project and not host.project_file:
            raise ConfigError(f"{host.title} has no config for a project. Leave out --project.")
        self.host = host
        self.project = project
        self.path = host.file(project)
        # opencode's agents may allow what its config denies, so its rules stay its own.
        self._with_denials = host is not hosts.OPENCODE
        self._reader = HostReader(project or Path.cwd(), with_denials=self._with_denials)
        self.document = self._read(self.path)
        if not isinstance(self.document.data or {}, dict):
            raise ConfigError(
                self.document.complaint((), f"this is not a config of {host.title}. Repair or remove it.")
            )
        self.main = HostScope((host.key,), self._reader.scope(host, project), project)
        self.scopes = [self.main, *self._local_scopes()]
        self.folders = self._with_subfolders([project] if project else self._known_folders())
        """The projects whose rules are read."""
        written: Json = self.document.get(host.key) or {}
        # A project's entry would hide the user's of the same name.
        usual = ("hub-project", "project-hub") if project else ("hub", "requisite-hub")
        existing = [name for name, entry in written.items() if is_hub(entry)]
        self.hub: str = [*existing, *(name for name in usual if name not in written), "requisite_hub"][0]
        """The name of the hub's entry."""

    def _read(self, path: Path) -> ConfigDocument:
        return self._reader.document(path) or ConfigDocument(path, "", None)

    def _projects(self) -> Json:
        projects = self._read(self.host.file()).get("projects")
        return projects if isinstance(projects, dict) else {}

    def hub_entry(self, scope: HostScope) -> Json:
        """Returns the hub's entry as it stands there, which is empty before the first `install`."""
        written = self.document.get(*scope.where, self.hub)
        return written if is_hub(written) else {}

    def _local_scopes(self) -> list[HostScope]:
        scopes = []
        for folder in self._projects() if self.host is CLAUDE_CODE and not self.project else ():
            where = "projects", folder, "mcpServers"
            if self.document.get(*where):
                reader = HostReader(Path(folder))
                reader.files[self.path] = self.document
                scopes.append(HostScope(where, reader.local(folder), Path(folder), is_local=True))
        return scopes

    def _known_folders(self) -> list[Path]:
        known = list(self._projects())
        if self.host is hosts.GEMINI:
            known += self._read(self.path.with_name("projects.json")).get("projects") or ()
        here = Path.cwd()
        root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
        folders = dict.fromkeys(
            [here, *(folder for folder in here.parents if folder.is_relative_to(root)), *map(Path, known)]
        )
        # In the home folder, a project's files are the user's own.
        return [folder for folder in folders if folder != Path.home() or self.host is CLAUDE_CODE]

    def _with_subfolders(self, projects: list[Path]) -> list[Path]:
        """A host may be started in a part of a repository that has settings of its own, and records only the whole."""
        marks = {path.parts[0] for path in (self.host.file(Path()), *self.host.rule_files(Path())) if not path.anchor}
        found = list(projects)
        for project in projects:
            if marks and os.path.exists(project / ".git") and project != Path.home():  # noqa: PTH110
                found += _subfolders_with(marks, project)
        return list(dict.fromkeys(found))

    def obstacle(self, scope: HostScope, entry: HostEntry) -> str | None:
        """Returns why a server cannot leave its host, whatever its tools are."""
        if entry.settings.get("disabled"):
            return "it is disabled"
        if scope.is_local and scope.folder and not scope.folder.is_dir():
            return "its folder is not there"
        if ";" in str(scope.folder):
            return "the hub's entry cannot name a folder that has a semicolon in it"
        if scope.is_local and self.document.get(*scope.where, self.hub) and not self.hub_entry(scope):
            return f"its folder has a server that is called {self.hub}"
        return entry.problem or entry.needs_host or self._namesake(scope, entry) or self._switched_off(scope, entry)

    def _namesake(self, scope: HostScope, entry: HostEntry) -> str | None:
        """Of two entries with one name, one hides the other. Moving either would bring both into view."""
        folders = [scope.folder] if scope.folder else self.folders
        places: list[tuple[Path, Where]] = []
        for folder in (None, *folders):
            paths = self.host.rule_files(folder) if self.host is hosts.OPENCODE else [self.host.file(folder)]
            places += [(path, (self.host.key,)) for path in paths]
            if folder and self.host is CLAUDE_CODE:
                places.append((self.host.file(), ("projects", folder.as_posix(), "mcpServers")))
        for path, where in places:
            if (path, where) != (self.path, scope.where) and self._read(path).get(*where, entry.name) is not None:
                place = f"for {where[1]} in {path}" if len(where) > 1 else f"in {path}"
                return f"there is another '{entry.name}' {place}, and one takes the other's place"
        return None

    def _switched_off(self, scope: HostScope, entry: HostEntry) -> str | None:
        for folder in [scope.folder] if scope.folder else self.folders:
            documents = [self._read(path) for path in self.host.rule_files(folder)]
            saved = self._projects().get(folder.as_posix())
            saved = saved if isinstance(saved, dict) else {}
            if host_rules.is_switched_off(self.host, entry.name, documents, saved, in_project=True):
                return f"it is switched off for {folder}"
            if self.host is hosts.GEMINI and folder != self.project and documents[0].get("mcp", "allowed"):
                return f"{documents[0].path} lists the servers that may run there"
        return None
