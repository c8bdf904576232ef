"""What a connection needs from a way of reaching a server."""

import asyncio
from abc import ABC, abstractmethod
from typing import Protocol

from requisite_hub._runtime.codec import Json
from requisite_hub.core.context import CallContext
from requisite_hub.errors import Unavailable
from requisite_hub.wire.messages import RpcMessage, Unreadable


class Pending:
    """A request that waits for its reply."""

    __slots__ = ("abandoned", "context", "future", "headers", "task")

    def __init__(self, context: CallContext | None, headers: dict[str, str] | None) -> None:
        self.context, self.headers = context, headers
        self.future: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.abandoned = False
        self.task: asyncio.Task[None] | None = None
        """The HTTP exchange that carries it."""

    def fail(self, error: Exception) -> None:
        if not self.future.done():
            self.future.set_exception(error)


class SessionLost(Unavailable):
    """The server no longer knows our session, so it did not run the request."""


class SignInNeeded(Unavailable):
    """The server wants an OAuth token that only a person can get."""


class Receiver(Protocol):
    def received(self, message: RpcMessage, pending: Pending | None = None) -> None:
        """`pending` is the request on whose response the message came, where the transport knows."""

    def unreadable(self, error: Unreadable, data: bytes) -> None: ...

    def ended(self, reason: str) -> None: ...


class Transport(ABC):
    receiver: Receiver
    version: str | None = None
    """The protocol version, once agreed."""
    has_exchanges = False
    """Whether each request has a response stream of its own, which shows whose call a server's question is about."""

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
