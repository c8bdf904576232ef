"""One edit of the config and its `.env`: checked as a whole, and then written in one step for each file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from filelock import FileLock

from requisite_hub._runtime import files
from requisite_hub.cli.common import plain
from requisite_hub.cli.installing.changes import FileChanges
from requisite_hub.cli.installing.copying import Copier, set_variable
from requisite_hub.config import keychain
from requisite_hub.config.host_formats import host_by_shape
from requisite_hub.config.hosts import host_by_path
from requisite_hub.config.loading import find_config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.errors import ConfigError, did_you_mean


def config_path(given: str | None) -> Path:
    """Returns the config that the commands work on, which may not exist yet."""
    return (find_config(given) or files.config_folder() / "hub.yaml").expanduser().absolute()


class ConfigEdit:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self.changes = FileChanges()
        if not path.exists() and not create:
            raise ConfigError(f"There is no config at {path}. Pass --config, or add a server: requisite-hub add")
        if not path.exists():
            self.changes.write(path, "")
        host = host_by_path(path)[0] or host_by_shape(self.changes.document(path))
        if host and host.general_file:
            raise ConfigError(f"{path} is {host.title}'s own file. Give the hub a config that imports it.")
        self.servers = Copier(self.changes, path)

    def server(self, name: str) -> ServerSettings:
        """Returns a server of the config, its own or an imported one. Raises `ConfigError`."""
        servers = self.servers.config().settings.servers
        if name not in servers:
            hint = did_you_mean(name, servers) or f" It has: {', '.join(servers) or 'none'}."
            raise ConfigError(f"{self.path} has no server '{name}'.{hint}")
        return servers[name]

    def put(self, name: str, key: str, value: Any) -> None:
        """Sets one key of a server."""
        self.changes.put(self.path, (*self.servers.place_of(name), key), value)

    def keep_secret(self, name: str, value: str) -> str:
        """Saves a secret in the keychain, or else in the `.env`. Returns the text that stands for it in the config."""
        env = self.path.with_name(".env")
        try:
            if not keychain.available():
                raise keychain.NoKeychain("This system has no keychain.")
            keychain.save(name, value)
        except keychain.NoKeychain as error:
            click.echo(plain(f"{error} So {name} goes into {env}, which only you can read."))
            set_variable(self.changes, env, name, value)
        else:
            click.echo(f"{name} is in the system's keychain.")
            set_variable(self.changes, env, name, None)
        return f"${{keyring:{name}}}"


@contextlib.contextmanager
def editing(given: str | None, *, create: bool = False) -> Iterator[ConfigEdit]:
    """Gives an edit, and writes it if the config is still sound. Commands that run at once take turns."""
    path = config_path(given)
    with FileLock(files.private_folder(files.state_folder() / "edits") / f"{files.fingerprint(path.resolve())}.lock"):
        edit = ConfigEdit(path, create=create)
        yield edit
        try:
            edit.servers.config()
        except ConfigError as error:
            raise ConfigError(f"Nothing was changed, as the config would then have a fault:\n{error}") from error
        edit.changes.apply()
