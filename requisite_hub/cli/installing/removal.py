"""Works out the changes that take the hub out of a host and give back its servers, and makes them."""

import re
from pathlib import Path

from requisite_hub.cli.installing import receipts
from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.editing import REMOVE, as_written
from requisite_hub.cli.installing.hub_entry import option_of
from requisite_hub.cli.installing.rules.carrying import read_rules
from requisite_hub.cli.installing.rules.files import RuleFiles
from requisite_hub.cli.installing.scopes import HostFiles
from requisite_hub.config.document import read_text
from requisite_hub.config.host_entries import is_hub
from requisite_hub.config.hosts import HOST_VARIABLE, KnownHost
from requisite_hub.config.section import as_list
from requisite_hub.errors import ConfigError


class Removal:
    def __init__(self, host: KnownHost, project: Path | None) -> None:
        self._host = host
        self._files = files = HostFiles(host, project)
        self.changes = changes = FileChanges()
        for receipt in reversed(receipts.load(files.path)):
            for path, (backup, digest) in receipt.files.items():
                self._undo(receipt, Path(path), backup, digest)
        for scope in files.scopes:
            entry = changes.document(files.path).get(*scope.where, files.hub)
            if is_hub(entry) and (not scope.is_local or HOST_VARIABLE in (entry.get("env") or ())):
                changes.put(files.path, (*scope.where, files.hub), REMOVE)
        if changes.paths:
            changes.notes += self._rules_left_behind()
        if changes.paths and (config := option_of(files.hub_entry(files.main), "--config")):
            changes.notes.append(f"{config} and its .env stay as they are, since other hosts may use them.")

    def _rules_left_behind(self) -> list[str]:
        """A restriction that was added for a tool's name in the hub does not hold for its name in the host."""
        hub = self._files.hub
        try:
            lists = read_rules(self._host, RuleFiles(self.changes, receipts.Receipt(), hub), self._files.folders)
        except ConfigError:
            return []  # A broken file of some project must not keep the servers from coming back.
        return [
            f"Note that {rule.title} in {rules.path} names the hub. Repeat it for the tool's old name."
            for rules in lists
            for rule in rules.rules
            if rule.restricts and rule.tools_of(hub) and not rule.tools_of(f"not-{hub}")
        ]

    def _undo(self, receipt: receipts.Receipt, path: Path, backup: str | None, digest: str) -> None:
        changes = self.changes
        changes.text(path)
        if backup and not Path(backup).exists():
            changes.notes.append(f"The backup {backup} is gone. The hub's config still has the moved servers.")
            backup = None
        elif receipts.digest(changes.after.get(path, changes.before[path])) == digest:
            changes.after[path] = Path(backup).read_bytes() if backup else None
            return
        if backup and path == self._files.path:
            self._give_back_servers(receipt, path, Path(backup))
        self._remove_rules(receipt, path)

    def _give_back_servers(self, receipt: receipts.Receipt, path: Path, backup: Path) -> None:
        places = [(self._host.key, name) for name in receipt.moved]
        for where in (*places, *map(tuple, receipt.moved_from_folders)):
            if self.changes.document(path).get(*where) is None:
                self.changes.put(path, where, as_written(path, read_text(backup), where))
            else:
                note = f"{self._host.title} has a new '{where[-1]}', which stays. The old one is in {backup}."
                self.changes.notes.append(note)

    def _remove_rules(self, receipt: receipts.Receipt, path: Path) -> None:
        changes = self.changes
        for file, keys, rule in receipt.rules:
            if file == str(path) and rule in (listed := as_list(changes.document(path).get(*keys))):
                changes.put(path, (*keys, listed.index(rule)), REMOVE)
        for file, keys in receipt.keys:
            if file == str(path) and changes.document(path).get(*keys) is not None:
                changes.put(path, tuple(keys), REMOVE)
        for file, added in reversed(receipt.texts):
            if file == str(path) and added in changes.text(path):
                # One tool's name may be the start of another's.
                changes.write(path, re.sub(re.escape(added) + r"(?![\w*-])", "", changes.text(path), count=1))

    def apply(self) -> list[Path]:
        """Returns the backups."""
        backups = receipts.back_up(self.changes)
        self.changes.apply()
        receipts.save(self._files.path, [])
        return list(backups.values())
