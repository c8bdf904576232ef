"""Plans the changes that put the hub into one of a host's files, or take it out."""

from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing import receipts
from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.copying import Copier
from requisite_hub.cli.installing.editing import REMOVE, as_written
from requisite_hub.cli.installing.hub_entry import hub_entry, option_of
from requisite_hub.cli.installing.rules import Rules
from requisite_hub.config.document import read_text
from requisite_hub.config.host_entries import HostEntry, HostReader, is_hub
from requisite_hub.config.hosts import CLAUDE_CODE, CODEX, KnownHost
from requisite_hub.config.loading import Config, find_config
from requisite_hub.config.section import as_list
from requisite_hub.errors import ConfigError, did_you_mean


class Installation:
    def __init__(self, host: KnownHost, project: Path | None) -> None:
        if project and not host.project_file:
            raise ConfigError(f"{host.title} has no config for a project. Leave out --project.")
        self.host, self._project, self.path = host, project, host.file(project)
        self.changes, self._receipt = FileChanges(), receipts.Receipt()
        self._reader = HostReader(project or Path.cwd())
        self._hub_files: set[Path] = set()
        document = self.changes.document(self.path)
        if not isinstance(document.data or {}, dict):
            raise ConfigError(document.complaint((), f"this is not a config of {host.title}. Repair or remove it."))
        self.entries = self._reader.scope(host, project)
        written: Json = document.get(host.key) or {}
        # A project's entry would hide the user's of the same name.
        usual = ("hub-project", "project-hub") if project else ("hub", "requisite-hub")
        self.name = next((name for name, entry in written.items() if is_hub(entry)), None) or next(
            (name for name in usual if name not in written), "requisite_hub"
        )
        self._before: Json = written.get(self.name) or {}

    def config_path(self, given: str | None) -> Path:
        """Without --config, a hub that is installed keeps its config."""
        found = given or option_of(self._before, "--config")
        usual = self._project / "hub.yaml" if self._project else find_config(None) or files.config_folder() / "hub.yaml"
        return Path(found or usual).expanduser().absolute()

    def install(self, config_path: Path, profile: str | None, *, move: bool) -> None:
        changes = self.changes
        if config_path.resolve() == self.path.resolve():
            raise ConfigError(f"{config_path} is {self.host.title}'s own file. Give the hub a config of its own.")
        if not config_path.exists():
            changes.write(config_path, "# The hub's config. After a change, run: requisite-hub check\n")
        if (earlier := option_of(self._before, "--config")) and Path(earlier) != config_path:
            changes.notes.append(
                f"{self.host.title} will no longer get what is in {earlier}, such as servers that were moved there. "
                "To move those as well, run uninstall first."
            )
        copier = Copier(changes, config_path)
        tools = self._move(copier) if move else {}
        config = copier.config()
        profile = profile or option_of(self._before, "--profile")
        if profile and profile not in config.settings.profiles:
            hint = did_you_mean(profile, config.settings.profiles) or " Declare it under profiles."
            raise ConfigError(f"There is no profile '{profile}' in {config_path}.{hint}")
        entry = hub_entry(self.host, config, profile, set(copier.saved()), self._before)
        if tools:
            entry["tools"] = entry.get("tools", {}) | tools
        for name in self._receipt.moved:
            changes.put(self.path, (self.host.key, name), REMOVE)
        if not self._before:
            changes.put(self.path, (self.host.key, self.name), entry)
        for key, value in entry.items():
            if self._before and self._before.get(key) != value:
                changes.put(self.path, (self.host.key, self.name, key), value)
        changes.document(self.path)  # Never write what cannot be read back.
        self._hub_files = {config_path, *(config_path.with_name(name) for name in (".env", ".gitignore"))}

    def _move(self, copier: Copier) -> Json:
        """Returns Codex's settings for the tools, under their new names."""
        rules, notes = Rules(self._reader, self.host, self._project, self.name), self.changes.notes
        moved: list[tuple[HostEntry, str]] = []
        for entry in self.entries:
            twin = None if entry.problem else copier.twin(entry)
            if reason := self._reason_to_stay(entry, twin, rules, copier.config()):
                also = f" The hub has the same server as '{twin}', where that does not apply." if twin else ""
                notes.append(f"'{entry.name}' stays in {self.host.title}: {reason.rstrip('.')}.{also}")
            else:
                moved.append((entry, copier.copy(entry)))
        settings = copier.config().settings
        tools: Json = {}
        for entry, name in moved:
            self._receipt.moved.append(entry.name)
            tools |= rules.codex_tools(entry, name, settings)
            if name != entry.name:
                notes.append(f"'{entry.name}' is '{name}' in the hub.")
            if "url" in entry.settings and "headers" not in entry.settings:
                notes.append(f"If '{name}' needs you to sign in, run: requisite-hub login {name}")
            if entry.document.get(*entry.where, "default_tools_approval_mode") == "approve":
                notes.append(f"Approval for all tools of '{entry.name}' is not carried over, so Codex may ask again.")
            for rule in rules.of(entry):
                path, renamed = rule.document.path, rules.renamed(rule, name, settings)
                if rule.effect == "allow" and not renamed:
                    notes.append(
                        f"The allow rule {rule.written} would cover other tools too, so it is not carried over."
                    )
                elif renamed and renamed not in (listed := self.changes.document(path).get(*rule.where)):
                    self.changes.put(path, (*rule.where, len(listed)), renamed)
                    self._receipt.rules.append((str(path), [*map(str, rule.where)], renamed))
        if self.host is CLAUDE_CODE and not self._project:  # `claude mcp add` puts a server here unless told otherwise.
            document = self.changes.document(self.path)
            for folder in document.get("projects") or ():
                if local := document.get("projects", folder, "mcpServers"):
                    notes.append(f"The servers of {folder} alone stay in Claude Code: {', '.join(local)}.")
        if moved and self.host is not CODEX:
            unseen = "an administrator's rules" if self.host is CLAUDE_CODE else "switches set inside the application"
            notes.append(
                f"Tools get new names, and {unseen} cannot be read from here. If one of them blocks a tool, "
                "add it to its server's deny list in the hub's config."
            )
        return tools

    def _reason_to_stay(self, entry: HostEntry, twin: str | None, rules: Rules, config: Config) -> str | None:
        if entry.settings.get("disabled"):
            return "it is disabled"
        if twin and config.settings.servers[twin].disabled:
            return "the hub's config has it disabled"
        return entry.problem or entry.needs_host or rules.obstacle(entry, twin, config.settings)

    def apply_install(self) -> list[Path]:
        """Returns the backups. The receipt is saved first: undoing what was never done is harmless."""
        backups, earlier = receipts.back_up(self.changes), receipts.load(self.path)
        for path in set(self.changes.paths) - self._hub_files:
            backup = str(backups[path]) if path in backups else None
            self._receipt.files[str(path)] = backup, receipts.digest(self.changes.after[path])
        receipts.save(self.path, [*earlier, self._receipt])
        try:
            self.changes.apply()
        except BaseException:
            receipts.save(self.path, earlier)
            raise
        return list(backups.values())

    def uninstall(self) -> None:
        changes = self.changes
        for receipt in reversed(receipts.load(self.path)):
            for written, (backup, digest) in receipt.files.items():
                changes.text(path := Path(written))
                if backup and not Path(backup).exists():
                    changes.notes.append(f"The backup {backup} is gone. The hub's config still has the moved servers.")
                    backup = None
                elif receipts.digest(changes.after.get(path, changes.before[path])) == digest:
                    changes.after[path] = Path(backup).read_bytes() if backup else None
                    continue
                self._undo_among_later_changes(receipt, path, backup)
        if is_hub(changes.document(self.path).get(self.host.key, self.name)):
            changes.put(self.path, (self.host.key, self.name), REMOVE)
        if changes.paths and (config := option_of(self._before, "--config")):
            changes.notes.append(f"{config} and its .env stay as they are, since other hosts may use them.")

    def _undo_among_later_changes(self, receipt: receipts.Receipt, path: Path, backup: str | None) -> None:
        changes = self.changes
        now = changes.document(path)
        for name in receipt.moved if backup and path == self.path else ():
            where = self.host.key, name
            if now.get(*where) is None:
                changes.put(path, where, as_written(path, read_text(Path(str(backup))), where))
            else:
                changes.notes.append(f"{self.host.title} has a new '{name}', which stays. The old one is in {backup}.")
        for file, keys, rule in receipt.rules:
            if file == str(path) and rule in (listed := as_list(changes.document(path).get(*keys))):
                changes.put(path, (*keys, listed.index(rule)), REMOVE)

    def apply_uninstall(self) -> list[Path]:
        backups = receipts.back_up(self.changes)
        self.changes.apply()
        receipts.save(self.path, [])
        return list(backups.values())
