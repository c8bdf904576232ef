"""Decides whether an HTTP request may come in, and as whom."""

import ipaddress
import secrets
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import urlsplit

from starlette.types import Scope

from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.errors import HubError
from requisite_hub.serving.owner import Owner

Identify = Callable[[Scope, dict[str, str]], Awaitable[Caller]]
"""Takes the request's scope and its headers. Raises `TurnedAway`."""
_FORWARDED = frozenset({"forwarded", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "via"})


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
        self,
        identify: Identify | None = None,
        allowed_hosts: Sequence[str] = (),
        allowed_origins: Sequence[str] = (),
        *,
        listens: bool = False,
    ) -> None:
        """`listens` is True if the hub has the listener to itself, and False if an application has mounted it."""
        self.identify = identify
        self.owner_token = secrets.token_urlsafe(24)
        """Admits the hub's own user where the system cannot say whose a connection is."""
        self._given = allowed_hosts, allowed_origins
        self._owner = Owner() if listens else None
        self.configure((), (), None, anyone=False)

    def configure(self, hosts: Sequence[str], origins: Sequence[str], url: str | None, *, anyone: bool) -> None:
        """Adds what the config allows to what was given. `anyone` is `auth: none`."""
        self._anyone = anyone
        self._hosts = {host.lower() for host in (*self._given[0], *hosts, *([_hostname(url)] if url else ()))}
        self._origins = {origin.lower().rstrip("/") for origin in (*self._given[1], *origins)}
        if url:
            self._origins.add("/".join(url.lower().split("/")[:3]))
        self.lists_origins = bool(self._origins)
        self._admitted_host: str | None = None

    async def admit(self, scope: Scope, headers: dict[str, str]) -> Caller:
        self.check_site(headers)
        if self.identify:
            return await self.identify(scope, headers)
        if self._owner and not self._anyone:
            return await self._admit_owner(self._owner, scope, headers)
        if not self._hosts:
            # Mounted in an application that listens widely, the Host header alone is the sender's to choose.
            client = scope.get("client")
            if client and client[0] != "127.0.0.1" and _is_elsewhere(client[0]):
                raise TurnedAway(
                    403, "The hub asks nobody who they are, so it serves this machine only. Pass identify=."
                )
            if not self._anyone and not _FORWARDED.isdisjoint(headers):
                advice = "Pass identify= or allowed_hosts=."
                raise TurnedAway(401, f"A proxy has forwarded this, and the hub asks nobody who they are. {advice}")
        return LOCAL

    async def _admit_owner(self, owner: Owner, scope: Scope, headers: dict[str, str]) -> Caller:
        if not _FORWARDED.isdisjoint(headers):
            problem = "A proxy has forwarded this request"
        elif scope.get("client") and await owner.holds(scope["client"], scope["server"]):
            return LOCAL
        else:
            problem = "This connection is not from the user who runs the hub"
        token = headers.get("authorization", "").partition(" ")[2].strip()
        if secrets.compare_digest(token.encode("latin-1"), self.owner_token.encode()):
            return LOCAL
        advice = "Add auth.tokens to the config, or `auth: none` to serve everyone on this machine."
        raise TurnedAway(
            401, f"{problem}, and the hub serves only its own user. {advice}", {"www-authenticate": "Bearer"}
        )

    def lists_origin(self, origin: str) -> bool:
        """Whether a page of this origin may read the hub's answers."""
        return origin.lower() in self._origins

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
