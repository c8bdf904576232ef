"""What a connection needs from a way of reaching a server."""

import asyncio
from abc import ABC, abstractmethod
from typing import Protocol

import msgspec

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.errors import Unavailable
from requisite_hub.wire.messages import RpcMessage, Unreadable

HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022


class Pending(msgspec.Struct, eq=False):
    """A request that waits for its reply."""

    context: CallContext | None
    headers: dict[str, str] | None
    id: int = 0
    future: "asyncio.Future[Json]" = msgspec.field(default_factory=lambda: portal.loop().create_future())
    abandoned: bool = False
    task: "asyncio.Task[None] | None" = None
    """The HTTP exchange that carries it."""

    def fail(self, error: Exception) -> None:
        if not self.future.done():
            self.future.set_exception(error)


class SessionLost(Unavailable):
    """The server no longer knows our session, or no longer speaks our era, so it did not run the request."""


class HeadersRefused(Unavailable):
    """The server wants other arguments repeated in headers than its tool list said, so it did not run the call."""


class SignInNeeded(Unavailable):
    """The server wants an OAuth token that only a person can get."""


class Receiver(Protocol):
    def received(self, message: RpcMessage, pending: Pending | None = None) -> bool:
        """Takes a message, and returns whether it was a reply that somebody waited for.

        `pending` is the request on whose response the message came, where the transport knows.
        """

    def missed_notices(self) -> None:
        """Is told that there was a gap in which the server could not be heard."""

    def unreadable(self, error: Unreadable, data: bytes) -> None: ...

    def ended(self, reason: str, *, renewable: bool = False) -> None:
        """Is told that the connection is of no more use. If it is `renewable`, the server itself is well."""


class Transport(ABC):
    receiver: Receiver
    version: str | None = None
    """The protocol version, once agreed."""
    has_exchanges = False
    """Whether each request has a response stream of its own, which shows whose call a server's question is about."""
    hears_notices = True
    """Whether what an old-era server sends outside any request can arrive just now."""
    has_session = True
    """Whether the server may keep something for this connection from one request to the next."""

    @abstractmethod
    async def open(self) -> None:
        """Raises `Unavailable`."""

    @abstractmethod
    def send(self, message: Json, pending: Pending | None = None) -> None:
        """Never waits. A failure is raised as `Unavailable`, or set on `pending` later."""

    async def deliver(self, message: Json) -> None:
        """Send a notice that must arrive before whatever is sent next."""
        self.send(message)

    def listen(self) -> None:  # noqa: B027 - most transports always listen
        """Start to receive what an old-era server sends outside any request."""

    @abstractmethod
    async def close(self) -> None: ...
