"""Finds the config and turns it into checked settings."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from requisite_hub._runtime import files
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.host_formats import host_by_shape, looks_like_server
from requisite_hub.config.hosts import HOST_VARIABLE, host_by_path
from requisite_hub.config.project_id import project_id
from requisite_hub.config.section import Where, as_list, dotted, faults_of
from requisite_hub.config.settings import Settings
from requisite_hub.config.variables import expand, read_variables
from requisite_hub.errors import ConfigError


@dataclass(frozen=True)
class Config:
    settings: Settings
    folder: Path
    """What relative paths start from."""
    variables: Mapping[str, str]
    document: ConfigDocument | None = None
    imported: tuple[Path, ...] = ()
    """Other files that the settings were read from."""
    warnings: tuple[str, ...] = ()
    """What was passed over without making the config unusable."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Top-level keys that Python gave. They lie over the file's, also after a reload."""

    @classmethod
    def empty(cls, folder: Path | None = None, overrides: Mapping[str, Any] | None = None) -> "Config":
        """With no config beside it, the folder's `.env` may be another program's, so its faults stop nothing."""
        folder = folder or Path.cwd()
        faults: list[str] = []
        variables = read_variables(folder, faults)
        notes = tuple(f"{fault} Until then it is passed over." for fault in faults)
        for note in notes:
            warnings.warn(note, stacklevel=1)
        settings = Settings.from_python("Hub", dict(overrides or {}))
        return cls(settings, folder, variables, warnings=notes, overrides=overrides or {})

    @classmethod
    def load(cls, path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> "Config":
        """Reads a config file and the `.env` beside it. Raises `ConfigError`."""
        path = Path(path).expanduser().absolute()
        if not path.is_file():
            what = "this is a folder" if path.is_dir() else "there is no such file"
            raise ConfigError(f"{path}: {what}. Pass the config's path with --config, or make one: requisite-hub init")
        return cls.of(ConfigDocument.read(path), read_variables(path.parent), overrides)

    @classmethod
    def of(
        cls, document: ConfigDocument, variables: Mapping[str, str], overrides: Mapping[str, Any] | None = None
    ) -> "Config":
        """Checks a file that has been read, with what it imports. Raises `ConfigError`."""
        data, imported, notes = with_hosts_servers(document, variables)
        overrides = overrides or {}
        try:
            settings = Settings.model_validate(_overridden(data, overrides))
        except ValidationError as error:
            lines = [_complaint(document, overrides, *fault) for fault in faults_of(error)]
            raise ConfigError("\n".join(lines)) from error
        notes += _unread_servers(document, settings)
        settings = settings.for_host(variables.get(HOST_VARIABLE))
        return cls(settings, document.path.parent, variables, document, imported, notes, overrides)

    @property
    def path(self) -> Path | None:
        return self.document.path if self.document else None

    @cached_property
    def project(self) -> str:
        """What runs and memory are scoped to: the `name` that replicas share, or else this config or folder."""
        if self.settings.name:
            return files.fingerprint("name", self.settings.name)
        return project_id(self.path or self.folder)

    @property
    def state(self) -> Path:
        """The folder for this project's lasting data. It may not exist yet."""
        return files.state_folder() / "projects" / self.project

    def resolve(self, written: str) -> Path:
        return self.folder / Path(written).expanduser()

    def store_url(self, written: str | None = None) -> str:
        """Returns this address, or the `store`, with variables filled in and a SQLite file found beside the config."""
        written = written or self.settings.store
        if written is None:
            return f"sqlite:///{self.state / 'hub.db'}"
        url: str = expand(written, self.variables, "store")
        path = url.removeprefix("sqlite:///")
        return url if path in (url, ":memory:") else f"sqlite:///{self.resolve(path)}"

    def postgres_url(self) -> str | None:
        """Returns the `store` if replicas can share it."""
        if not self.settings.store:
            return None
        url = self.store_url()
        return None if url.startswith("sqlite") else url

    def error(self, where: Where, message: str) -> ConfigError:
        """For a fault that shows only when the settings are put to use."""
        return ConfigError(self.document.complaint(where, message) if self.document else f"{dotted(where)}: {message}")


def with_hosts_servers(
    document: ConfigDocument, variables: Mapping[str, str]
) -> tuple[Any, tuple[Path, ...], tuple[str, ...]]:
    """Returns the config's data, the other files that were read for it, and what was passed over."""
    host = host_by_path(document.path)[0] or host_by_shape(document)
    if not host and not document.get("import"):
        return document.data, (), ()
    from requisite_hub.config import importing

    read: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    if host:
        document, read, notes = importing.as_hubs_own(document, host)
    if not document.get("import"):
        return document.data, read, notes
    data, imported, passed_over = importing.with_imports(document, variables)
    return data, read + imported, notes + passed_over


def _overridden(data: Any, overrides: Mapping[str, Any]) -> Any:
    if not overrides or not isinstance(data, dict | None):
        return data
    data = data or {}
    merged = {**data, **overrides}
    if isinstance(data.get("profiles"), dict) and isinstance(overrides.get("profiles"), Mapping):
        merged["profiles"] = {**data["profiles"], **overrides["profiles"]}
    return merged


def _complaint(document: ConfigDocument, overrides: Mapping[str, Any], where: Where, message: str) -> str:
    given = overrides.get(str(where[0])) if where else None
    from_python = given is not None and (where[0] != "profiles" or len(where) < 2 or where[1] in given)
    return f"Hub: {dotted(where)}: {message}" if from_python else document.complaint(where, message)


def _unread_servers(document: ConfigDocument, settings: Settings) -> tuple[str, ...]:
    """Other programs' keys are tolerated, so a file of an unknown host would pass for an empty config."""
    foreign = {key: value for key, value in (settings.model_extra or {}).items() if not Settings.takes(key, {})}
    for key, value in foreign.items():
        items = value.values() if isinstance(value, dict) else as_list(value)
        if any(map(looks_like_server, items)):
            return (document.complaint((key,), "the hub reads no servers here. Put them under mcpServers."),)
    is_foreign = bool(foreign) or host_by_path(document.path)[0] is not None
    if is_foreign and not any(getattr(settings, key) for key in settings.model_fields_set - set(foreign)):
        return (document.complaint((), "no server was found in this file. Put servers under mcpServers."),)
    return ()


def find_config(given: str | None, *, trust_working_folder: bool = True) -> Path | None:
    """`serve` on stdio does not trust the working folder: a host may start it in a stranger's repository."""
    if chosen := given or os.environ.get("REQUISITE_HUB_CONFIG"):
        return Path(chosen)
    places = [Path("hub.yaml")] if trust_working_folder else []
    return next((path for path in (*places, files.config_folder() / "hub.yaml") if path.is_file()), None)


def required_config(given: str | None) -> Path:
    """Returns the config for a command that can do nothing without one. Raises `ConfigError`."""
    path = find_config(given)
    if path is None:
        raise ConfigError("No config was found. Pass --config, or make one: requisite-hub init")
    return path
