"""Who wants to hear of changes at one server, kept in force across restarts and in either era."""

import asyncio
import contextlib
from collections.abc import Callable

from requisite_hub._runtime import portal
from requisite_hub._runtime.backoff import Reopening
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import HubError, ProtocolError
from requisite_hub.upstream.connection import Connection
from requisite_hub.wire import protocol

Listener = Callable[[Json], None]
_ACKNOWLEDGED_WITHIN = 3


class Subscriptions:
    def __init__(self) -> None:
        self._listeners: dict[str, list[Listener]] = {}
        self._connection: Connection | None = None
        self._listening: asyncio.Task[None] | None = None
        self._granted: Json = {}
        """What a new-era server has agreed to send on the stream that is open."""
        self._settled = asyncio.Event()
        """Set once the server has acknowledged the latest stream, or refused it."""

    def __bool__(self) -> bool:
        return bool(self._listeners)

    def announces(self, capability: str, connection: Connection) -> bool:
        """Returns whether a change in one of the server's lists would be heard of just now."""
        if connection.modern:
            return self._granted.get(f"{capability}ListChanged") is True
        return connection.transport.hears_notices and bool((connection.offers(capability) or {}).get("listChanged"))

    async def resume(self, connection: Connection) -> None:
        """Subscribes a new connection to everything that is wanted."""
        self._connection = connection
        if connection.modern:
            self._listen(connection)
            return
        for uri in list(self._listeners):
            with contextlib.suppress(ProtocolError):
                await connection.request("resources/subscribe", {"uri": uri})

    async def add(self, uri: str, listener: Listener, connection: Connection) -> None:
        """Raises `ProtocolError` if the server will not send updates of that resource."""
        if uri not in self._listeners and not connection.modern:
            await connection.request("resources/subscribe", {"uri": uri})
        listeners = self._listeners.setdefault(uri, [])
        listeners.append(listener)
        if not connection.modern:
            return
        if len(listeners) == 1:
            self._listen(connection)
        try:
            await self._check_granted(uri)
        except BaseException:
            self.remove(uri, listener)
            raise

    async def _check_granted(self, uri: str) -> None:
        try:
            async with asyncio.timeout(_ACKNOWLEDGED_WITHIN):
                while not self._settled.is_set():  # Another subscriber may have opened a newer stream.
                    await self._settled.wait()
        except TimeoutError:
            return  # It has not refused, and some servers never acknowledge.
        if uri not in (self._granted.get("resourceSubscriptions") or ()):
            raise ProtocolError(protocol.INVALID_PARAMS, f"The server sends no updates of {uri[:500]}.")

    def remove(self, uri: str, listener: Listener) -> None:
        self._listeners[uri].remove(listener)
        if not self._listeners[uri]:
            del self._listeners[uri]
            if (connection := self._connection) and connection.modern:
                self._listen(connection)
            elif connection:
                connection.request_in_background("resources/unsubscribe", {"uri": uri})

    def acknowledged(self, params: Json) -> None:
        granted = params.get("notifications")
        self._granted = granted if isinstance(granted, dict) else {}
        self._settled.set()

    def updated(self, params: Json) -> None:
        """A change may be announced for a part of the resource that was subscribed to."""
        uri = str(params.get("uri"))
        meta = params.pop("_meta", None)
        if isinstance(meta, dict):
            meta.pop(protocol.SUBSCRIPTION_KEY, None)
            if meta:
                params["_meta"] = meta
        for wanted, listeners in list(self._listeners.items()):
            if uri == wanted or uri.startswith(wanted.rstrip("/") + "/"):
                for listener in list(listeners):
                    listener(params)

    def _listen(self, connection: Connection) -> None:
        wanted: Json = {}
        for kind in ("tools", "prompts", "resources"):
            if (connection.offers(kind) or {}).get("listChanged"):
                wanted[f"{kind}ListChanged"] = True
        if self._listeners:
            wanted["resourceSubscriptions"] = list(self._listeners)
        if self._listening:
            self._listening.cancel()
        self._granted = {}
        self._settled.clear()
        self._listening = portal.spawn(self._keep_listening(connection, wanted)) if wanted else None

    async def _keep_listening(self, connection: Connection, wanted: Json) -> None:
        reopening = Reopening()
        while not connection.ending.done():
            reopening.opening()
            asked_wait = None
            try:
                await connection.request("subscriptions/listen", {"notifications": wanted})
            except ProtocolError as error:
                if error.code in (protocol.METHOD_NOT_FOUND, protocol.INVALID_PARAMS):
                    self.acknowledged({})
                    return
            except HubError as error:
                asked_wait = getattr(error, "retry_after", None)
            self._granted = {}
            self._settled.clear()
            await asyncio.wait([connection.ending], timeout=max(reopening.next_pause(), asked_wait or 0))
            if not connection.ending.done():
                # Nothing is replayed. The lists are fetched once the next stream is on its way.
                asyncio.get_running_loop().call_soon(connection.missed_notices)
