"""Finds the hosts that start a hub with a given config."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from requisite_hub._runtime.codec import Json
from requisite_hub.cli.installing.hub_entry import environment_key, option_of
from requisite_hub.config.document import ConfigDocument
from requisite_hub.config.host_entries import is_hub
from requisite_hub.config.hosts import HOST_VARIABLE, HOSTS, KnownHost
from requisite_hub.config.section import Where
from requisite_hub.errors import ConfigError


@dataclass(frozen=True)
class InstalledHub:
    host: KnownHost
    path: Path
    where: Where
    """The keys of its entry in that file."""
    entry: Json
    project: Path | None

    @property
    def profile(self) -> str | None:
        return option_of(self.entry, "--profile")

    @property
    def labels(self) -> str | None:
        """What its entry says of whose it is."""
        env = self.entry.get(environment_key(self.host))
        return env.get(HOST_VARIABLE) if isinstance(env, dict) else None


def installed_hubs(config: Path) -> list[InstalledHub]:
    """Looks in the user's files, and in those of the working folder and of the config's."""
    found = {}
    for host in HOSTS.values():
        for project in (Path.cwd(), config.parent, None):
            path = host.file(project)
            servers = None
            with contextlib.suppress(ConfigError):  # Another host's broken file is not this command's business.
                servers = ConfigDocument.read(path).get(host.key) if path.is_file() else None
            for name, entry in servers.items() if isinstance(servers, dict) else ():
                given = option_of(entry, "--config") if is_hub(entry) else None
                if given and Path(given).expanduser().resolve() == config.resolve():
                    found[path, name] = InstalledHub(host, path, (host.key, name), entry, project)
    return list(found.values())


def labels_of(hosts: Iterable[str], config: Path) -> list[str]:
    """Returns what a server's `hosts` must hold for these hosts to get it, also through a project's entry."""
    labels = list(hosts)
    for installed in installed_hubs(config):
        if installed.host.name in labels and installed.labels:
            labels += installed.labels.split(";")
    return list(dict.fromkeys(labels))
