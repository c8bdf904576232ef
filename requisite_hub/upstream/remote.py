"""What the two transports to a remote server have in common."""

import asyncio
from collections.abc import Awaitable, Callable

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.errors import HubError, OutcomeUnknown, Unavailable, describe
from requisite_hub.upstream import salvage
from requisite_hub.upstream.http_client import BROKEN, Body, Headers, HttpClient
from requisite_hub.upstream.problems import problem_of, quoting
from requisite_hub.upstream.throttle import Throttle
from requisite_hub.upstream.transport import Pending, SessionLost, Transport
from requisite_hub.wire.messages import RpcMessage, Unreadable, on_one_line, parse, pieces

Examine = Callable[[RpcMessage, bytes, Pending], Awaitable[None]]


class RemoteTransport(Transport):
    _client: HttpClient

    def __init__(self, make_client: Callable[[], HttpClient], headers: Headers) -> None:
        self._make_client = make_client
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._tasks: set[asyncio.Task[None]] = set()
        self._throttle = Throttle()
        self._is_open = False

    async def open(self) -> None:
        self._client = self._make_client()
        self._is_open = True

    def _start(self, work: Awaitable[None], pending: Pending | None) -> asyncio.Task[None]:
        """Runs one exchange. However it fails, its request hears of that."""
        task = asyncio.create_task(self._guarded(work, pending))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        if pending:
            pending.task = task
        return task

    async def _guarded(self, work: Awaitable[None], pending: Pending | None) -> None:
        try:
            await work
        except Exception as error:
            if not isinstance(error, (HubError, *BROKEN)):
                log.exception("An exchange with a server failed unexpectedly")
            if pending:
                broken = OutcomeUnknown(quoting("the connection broke", describe(error)))
                pending.fail(error if isinstance(error, HubError) else broken)
            if isinstance(error, SessionLost):
                self.receiver.ended(problem_of(error), renewable=True)
            elif type(error) is Unavailable and error.status is None:
                self.receiver.ended(problem_of(error))

    async def _read_event(self, text: str, pending: Pending | None, examine: Examine | None = None) -> None:
        """`examine` sees an error before `pending` does, and may raise another in its place."""
        data = on_one_line(text.encode())
        try:
            message = parse(data)
        except Unreadable as error:
            found = salvage.messages_in(data, error)
            for message in found:
                self.receiver.received(message, pending)
            if not found:
                self.receiver.unreadable(error, data)
        else:
            if message.error is not None and message.result is None and examine and pending:
                await examine(message, data, pending)
            if self.receiver.received(message, pending):
                return
        if self._throttle.count(len(data)):
            await asyncio.sleep(self._throttle.owed)

    async def close(self) -> None:
        await portal.stop(*self._tasks)
        if self._is_open:
            await self._client.close()


def encoded(message: Json) -> Body:
    parts = pieces(message)
    return bytes(parts[0]) if len(parts) == 1 else parts
