"""The hub's own files, which no tool may reach."""

import contextlib
from pathlib import Path

from requisite_hub._runtime import files
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import Unset, expand


def own_files(config: Config) -> tuple[Path, ...]:
    settings = config.settings
    # A script's hub has no config, but the next command in its folder would run what a tool wrote as hub.yaml.
    written = ["hub.yaml", *settings.modules]
    if settings.audit and settings.audit.path:
        written.append(settings.audit.path)
    urls = [settings.store, *(agent.memory for agent in settings.agents.values())]
    urls += [f"sqlite:///{base.store.path}" for base in settings.knowledge.values() if base.store.path]
    for url in filter(None, urls):
        with contextlib.suppress(Unset):  # Then no such file is in use.
            scheme, _, file = expand(url, config.variables).partition(":///")
            if scheme.startswith("sqlite") and file:
                written += [file + ending for ending in ("", "-wal", "-shm", "-journal", "-memory")]
    folders = files.config_folder(), files.state_folder(), files.cache_folder()
    return (*filter(None, [config.path]), *config.imported, *map(config.resolve, written), *folders)
