"""Decides whether an HTTP request may come in, and as whom."""

import ipaddress
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import urlsplit

from starlette.types import Scope

from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.errors import HubError

Identify = Callable[[Scope, dict[str, str]], Awaitable[Caller]]
"""Takes the request's scope and its headers. Raises `TurnedAway`."""


class TurnedAway(HubError):
    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = [(name.encode(), value.encode()) for name, value in (headers or {}).items()]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_elsewhere(address: str) -> bool:
    try:
        return not ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return False  # No network address: a Unix socket, or a test client.


def _hostname(address: str) -> str:
    try:
        return urlsplit(address).hostname or ""
    except ValueError:
        return ""


class Gate:
    def __init__(
        self, identify: Identify | None = None, allowed_hosts: Sequence[str] = (), allowed_origins: Sequence[str] = ()
    ) -> None:
        self.identify = identify
        self._given = allowed_hosts, allowed_origins
        self.configure((), (), None)

    def configure(self, hosts: Sequence[str], origins: Sequence[str], url: str | None) -> None:
        """Add what the config allows to what was given."""
        self._hosts = {host.lower() for host in (*self._given[0], *hosts, *([_hostname(url)] if url else ()))}
        self._origins = {origin.lower().rstrip("/") for origin in (*self._given[1], *origins)}
        if url:
            self._origins.add("/".join(url.lower().split("/")[:3]))
        self._admitted_host: str | None = None

    async def admit(self, scope: Scope, headers: dict[str, str]) -> Caller:
        self.check_site(headers)
        if self.identify:
            return await self.identify(scope, headers)
        # Mounted in an application that listens widely, the Host header alone is the sender's to choose.
        if (
            not self._hosts
            and (client := scope.get("client"))
            and client[0] != "127.0.0.1"
            and _is_elsewhere(client[0])
        ):
            raise TurnedAway(403, "The hub asks nobody who they are, so it serves this machine only. Pass identify=.")
        return LOCAL

    def check_site(self, headers: dict[str, str]) -> None:
        """A web page must not reach the hub through its visitor's browser, even by pointing its own name at us."""
        host = headers.get("host", "").lower()
        if host != self._admitted_host:
            name = _hostname(f"//{host}")
            # With authentication, a page that rebinds its name still has no credentials.
            if not (
                is_loopback(name) or name in self._hosts or host in self._hosts or (self.identify and not self._hosts)
            ):
                raise TurnedAway(
                    421, "This Host header is not allowed. Use a loopback address, or list the name in allowed_hosts."
                )
            self._admitted_host = host
        if (origin := headers.get("origin")) is not None:
            origin = origin.lower()
            local = is_loopback(_hostname(origin)) and is_loopback(_hostname(f"//{host}"))
            if not (local or origin in self._origins or origin.partition("://")[2] == host):
                raise TurnedAway(403, "This Origin is not allowed. List it in allowed_origins.")
