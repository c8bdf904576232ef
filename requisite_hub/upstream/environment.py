"""What the servers and other components of one hub share."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from requisite_hub._runtime import files
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from requisite_hub.core.context import Host
from requisite_hub.core.events import Events
from requisite_hub.upstream.sign_in import SignIn, on_this_machine

ANCESTORS = "REQUISITE_HUB_ANCESTORS"
"""Handed to child processes: the projects of the hubs above them, so that a hub which starts itself can tell."""


@dataclass
class Environment:
    config: Config
    events: Events
    changed: Callable[[str], None] = lambda kind: None
    """Told the kind of list (`tools`, `prompts` or `resources`) that a server has changed."""
    serving: bool = False
    sole_host: Host | None = None
    """On stdio, the host that started the hub. Servers meet it as they would with no hub between."""
    hub_id: str = field(default_factory=lambda: secrets.token_hex(8))
    sign_in: SignIn = on_this_machine
    admit: Callable[[str], Awaitable[None] | None] = lambda server: None
    """Given a server's name before each call to it. Awaiting its answer raises `Unavailable` past the quota."""
    problems: dict[str, str] = field(default_factory=dict)
    """What `hub_status` reports besides servers, by what it concerns."""

    def secret(self) -> str:
        """What the hub derives its keys from."""
        return expand(self.config.settings.secret, self.config.variables, "secret") or files.home_secret()
