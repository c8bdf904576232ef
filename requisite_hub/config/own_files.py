"""The hub's own files, which no tool may reach."""

from pathlib import Path

from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from requisite_hub.core import files


def own_files(config: Config) -> tuple[Path, ...]:
    settings = config.settings
    # A script's hub has no config, but the next command in its folder would run what a tool wrote as hub.yaml.
    written = ["hub.yaml", *settings.modules]
    if settings.audit and settings.audit.path:
        written.append(settings.audit.path)
    if (store := expand(settings.store, config.variables)) and store.startswith("sqlite"):
        written += [store.partition(":///")[2] + ending for ending in ("", "-wal", "-shm", "-journal")]
    folders = files.config_folder(), files.state_folder(), files.cache_folder()
    return (*filter(None, [config.path]), *config.imported, *map(config.resolve, written), *folders)
