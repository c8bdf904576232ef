"""Copies hosts' servers into the hub's config, and their credentials into the `.env` beside it."""

import os
from pathlib import Path
from typing import Any

from requisite_hub._runtime import redaction
from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.secret_values import without_secrets
from requisite_hub.config import dotenv_file
from requisite_hub.config.host_entries import HostEntry, identity, narrowed, variable_name
from requisite_hub.config.importing import WAYS_IN, Servers, overlaid
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import in_our_words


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
        return self.saved() | {name: value for name, value in os.environ.items() if value}

    def _own(self) -> dict[str, Json]:
        written = self._changes.document(self._path).get(self._key) or {}
        return {name: in_our_words(settings or {}) for name, settings in written.items()}

    def twin(self, entry: HostEntry) -> str | None:
        """The name under which the config already has this server."""
        return Servers(self._variables(), self._own()).twin(entry.settings)

    def copy(self, entry: HostEntry) -> str:
        """The server's name in the hub."""
        own, variables = self._own(), self._variables()
        if name := self.twin(entry):
            for key, value in narrowed(own[name], entry.settings).items():
                self._changes.put(self._path, (self._key, name, key), value)
            return name
        if entry.name in own and not WAYS_IN & own[entry.name].keys():  # It adds to an imported server.
            name, settings = entry.name, overlaid(self._without_secrets(entry.name, entry.settings), own[entry.name])
        else:
            imported = {name: server.definition for name, server in self.config().settings.servers.items()}
            wanted = identity(entry.settings, variables)
            others = {name: found for name, found in imported.items() if identity(found, variables) != wanted}
            name = Servers(variables, others | own).add(entry)
            settings = self._without_secrets(name, entry.settings)
        self._changes.put(self._path, (self._key, name), settings)
        return name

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
            self._ignore_in_git()
            self._changes.append(self._env, dotenv_file.assignment(name, value))
        return name

    def _ignore_in_git(self) -> None:
        ignore = self._env.with_name(".gitignore")
        if (
            any((folder / ".git").exists() for folder in self._env.parents)
            and ".env" not in self._changes.text(ignore).split()
        ):
            self._changes.append(ignore, ".env\n")
