"""Finds the config and turns it into checked settings."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from requisite_hub._runtime import files
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.project_id import project_id
from requisite_hub.config.section import Where, dotted, faults_of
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

    @classmethod
    def empty(cls, folder: Path | None = None) -> "Config":
        """With no config beside it, the folder's `.env` may be another program's, so its faults stop nothing."""
        folder = folder or Path.cwd()
        faults: list[str] = []
        variables = read_variables(folder, faults)
        notes = tuple(f"{fault} Until then it is passed over." for fault in faults)
        for note in notes:
            warnings.warn(note, stacklevel=1)
        return cls(Settings(), folder, variables, warnings=notes)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Config":
        path = Path(path).expanduser().absolute()
        if not path.is_file():
            what = "this is a folder" if path.is_dir() else "there is no such file"
            raise ConfigError(f"{path}: {what}. Pass the config's path with --config, or make one: requisite-hub init")
        return cls.of(ConfigDocument.read(path), read_variables(path.parent))

    @classmethod
    def of(cls, document: ConfigDocument, variables: Mapping[str, str]) -> "Config":
        data = document.data
        imported: tuple[Path, ...] = ()
        notes: tuple[str, ...] = ()
        if document.get("import"):
            from requisite_hub.config.importing import with_imports

            data, imported, notes = with_imports(document, variables)
        try:
            settings = Settings.model_validate(data)
        except ValidationError as error:
            raise ConfigError("\n".join(document.complaint(*fault) for fault in faults_of(error))) from error
        return cls(settings, document.path.parent, variables, document, imported, notes)

    @property
    def path(self) -> Path | None:
        return self.document.path if self.document else None

    @cached_property
    def project(self) -> str:
        """What runs and memory are scoped to: the `name` that replicas share, or else this config, wherever it goes."""
        if self.settings.name:
            return files.fingerprint("name", self.settings.name)
        return project_id(self.path) if self.path else files.fingerprint(self.folder.resolve())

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

    def error(self, where: Where, message: str) -> ConfigError:
        """For a fault that shows only when the settings are put to use."""
        return ConfigError(self.document.complaint(where, message) if self.document else f"{dotted(where)}: {message}")


def find_config(given: str | None, *, trust_working_folder: bool = True) -> Path | None:
    """`serve` on stdio does not trust the working folder: a host may start it in a stranger's repository."""
    if chosen := given or os.environ.get("REQUISITE_HUB_CONFIG"):
        return Path(chosen)
    places = [Path("hub.yaml")] if trust_working_folder else []
    return next((path for path in (*places, files.config_folder() / "hub.yaml") if path.is_file()), None)
