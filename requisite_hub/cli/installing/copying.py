"""Copies hosts' servers into the hub's config, and their credentials into the `.env` beside it."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from requisite_hub._runtime import redaction
from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.secret_values import without_secrets
from requisite_hub.config import dotenv_file
from requisite_hub.config.host_entries import HostEntry, identity, narrowed, variable_name
from requisite_hub.config.hosts import HOST_VARIABLE
from requisite_hub.config.importing import Servers, free_name, overlaid
from requisite_hub.config.limits import Limits
from requisite_hub.config.loading import Config
from requisite_hub.config.section import Where, as_list
from requisite_hub.config.servers import WAYS_IN, ServerSettings, in_our_words

_FILTERS = ("allow", "deny", "read_only", "mutating", "dangerous", "disabled")


def _serving_both(kept: Json, other: Json, label: str | None) -> Json:
    """Returns the keys that change when an entry also serves another host's entry of the same server."""
    changes = narrowed(kept, other)
    if label and kept.get("hosts") is not None and label not in as_list(kept["hosts"]):
        changes["hosts"] = [*as_list(kept["hosts"]), label]
    for key in ("required", "always_load", "inherit_env"):
        if other.get(key) and key not in kept:
            changes[key] = True
    for key, usual in (
        ("timeout", Limits().timeout),
        ("start_timeout", ServerSettings.model_fields["start_timeout"].default),
    ):
        if other.get(key, 0) > (kept.get(key) or usual):
            changes[key] = other[key]
    return changes


class Copier:
    def __init__(self, changes: FileChanges, path: Path) -> None:
        self._changes, self._path, self._env = changes, path, path.parent / ".env"
        self.config()  # A config with a fault is reported, not added to.
        document = changes.document(path)
        self._key = "servers" if document.get("servers") and not document.get("mcpServers") else "mcpServers"

    def config(self) -> Config:
        """As it will be."""
        return Config.of(self._changes.document(self._path), self._variables())

    def saved(self) -> dict[str, str]:
        return dotenv_file.parse(self._env, self._changes.text(self._env))

    def _variables(self) -> dict[str, str]:
        # The config is wanted whole, whichever host's label this shell has.
        return self.saved() | {name: value for name, value in os.environ.items() if value and name != HOST_VARIABLE}

    def own(self) -> dict[str, Json]:
        """Returns the entries that the config itself has, as opposed to those that it imports."""
        written = self._changes.document(self._path).get(self._key) or {}
        return {name: in_our_words(settings or {}) for name, settings in written.items()}

    def place_of(self, name: str) -> Where:
        """Returns the keys of a server's entry in the config."""
        return self._key, name

    def add_to(self, where: Where, names: Sequence[str]) -> None:
        """Adds names to a list in the config."""
        listed = as_list(self._changes.document(self._path).get(*where))
        if added := [name for name in names if name not in listed]:
            self._changes.put(self._path, where, [*listed, *added])

    def twin(self, entry: HostEntry, label: str | None = None, taken: Collection[str] = ()) -> str | None:
        """Returns the name under which the config already has this server.

        Another host's entry counts only if it offers the same tools, as neither host may gain or lose one.
        """
        own = {name: settings for name, settings in self.own().items() if name not in taken}
        for name, settings in list(own.items()):
            is_others = label and settings.get("hosts") is not None and label not in as_list(settings["hosts"])
            if is_others and any(settings.get(key) != entry.settings.get(key) for key in _FILTERS):
                del own[name]
        return Servers(self._variables(), own).twin(entry.settings)

    def copy(self, entry: HostEntry, label: str | None = None, taken: Collection[str] = ()) -> str:
        """Returns the server's name in the hub. With a `label`, a new entry is for that host alone."""
        own, variables = self.own(), self._variables()
        if name := self.twin(entry, label, taken):
            for key, value in _serving_both(own[name], entry.settings, label).items():
                self._changes.put(self._path, (self._key, name, key), value)
            return name
        if entry.name in own and not own[entry.name].keys() & WAYS_IN:  # It adds to an imported server.
            name, settings = entry.name, overlaid(self._without_secrets(entry.name, entry.settings), own[entry.name])
        else:
            imported = {name: server.definition for name, server in self.config().settings.servers.items()}
            wanted = identity(entry.settings, variables)
            others = {name: found for name, found in imported.items() if identity(found, variables) != wanted}
            name = free_name(entry, others | own)
            settings = self._without_secrets(name, entry.settings)
            was_imported = any(name not in own and name not in others for name in imported)
            if label and not was_imported:  # An imported server is every host's already.
                settings["hosts"] = [label]
        self._changes.put(self._path, (self._key, name), settings)
        return name

    def add(self, name: str, settings: Json) -> None:
        """Adds a server under a name that is free."""
        self._changes.put(self._path, (self._key, name), self._without_secrets(name, settings))

    def _without_secrets(self, server: str, settings: Json) -> Json:
        def moved(label: str, value: Any) -> Any:
            if not isinstance(value, str):
                return value
            return without_secrets(label, value, lambda secret: f"${{{self._save(f'{server} {label}', secret)}}}")

        settings = dict(settings)
        for key in ("env", "headers", "oauth"):
            if isinstance(settings.get(key), dict):
                settings[key] = {name: moved(name, value) for name, value in settings[key].items()}
        for key in settings.keys() & {"url", "command"}:
            settings[key] = moved(key, settings[key])
        if args := settings.get("args"):
            flags = [flag if flag.startswith("-") and "=" not in flag else "arg" for flag in ("", *args)]
            settings["args"] = [moved(flag, value) for flag, value in zip(flags, args, strict=False)]
        return settings

    def _save(self, label: str, value: str) -> str:
        # The name starts with the server's, as the environment would win over a usual one such as GITHUB_TOKEN.
        base = variable_name(label if redaction.looks_secret(label) else f"{label} secret")
        name, number, taken = base, 1, self._variables()
        while taken.get(name, value) != value:
            name, number = f"{base}_{number + 1}", number + 1
        if name not in self.saved():
            set_variable(self._changes, self._env, name, value)
        return name


def set_variable(changes: FileChanges, path: Path, name: str, value: str | None) -> None:
    """Sets a variable in a `.env`, or with None removes it, and keeps that file out of git."""
    text = changes.text(path)
    if (others := dotenv_file.without(text, name)) != text:
        changes.write(path, others)
    if value is None:
        return
    ignore = path.with_name(".gitignore")
    if any((folder / ".git").exists() for folder in path.parents) and ".env" not in changes.text(ignore).split():
        changes.append(ignore, ".env\n")
    changes.append(path, dotenv_file.assignment(name, value))
