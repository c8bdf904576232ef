"""What the hub hands to a built-in server."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class BuiltinSetup:
    """The first argument of a function registered under the entry point `requisite_hub.servers`.

    That function takes the server's options as keywords and returns its tools.
    """

    name: str
    """The server's name in this hub."""
    folder: Path
    """What relative paths in the options start from."""
    state: Path
    """Where this project's lasting data goes. The folder may not exist yet."""
    protected: tuple[Path, ...]
    """The hub's own config, code and state, which no tool may reach."""
    serving: bool
    """True under `serve`, where the working folder is the host's choice and so is no default for anything."""
    variables: Mapping[str, str]
    """The environment, with the project's `.env`."""
    project: str = ""
    """What keeps this project's data apart in a shared store. Replicas have the same."""
    store: Callable[[], str | None] = lambda: None
    """Gives the config's `store` URL. An unset variable in it costs only the servers that ask."""

    def path(self, written: str | Path) -> Path:
        return self.folder / Path(written).expanduser()
