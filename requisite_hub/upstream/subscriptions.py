"""Who wants to hear of changes at one server, kept in force across restarts and in either era."""

import asyncio
import contextlib
from collections.abc import Callable

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import HubError, ProtocolError
from requisite_hub.upstream.connection import Connection
from requisite_hub.wire import protocol
from requisite_hub.wire.messages import RpcMessage

Listener = Callable[[Json], None]


class Subscriptions:
    def __init__(self) -> None:
        self._listeners: dict[str, list[Listener]] = {}
        self._connection: Connection | None = None
        self._listening: asyncio.Task[None] | None = None

    def __bool__(self) -> bool:
        return bool(self._listeners)

    async def resume(self, connection: Connection) -> None:
        """Subscribe a new connection to everything that is wanted."""
        self._connection = connection
        if connection.modern:
            self._listen(connection)
            return
        for uri in list(self._listeners):
            with contextlib.suppress(ProtocolError):
                await connection.request("resources/subscribe", {"uri": uri})

    async def add(self, uri: str, listener: Listener, connection: Connection) -> None:
        if uri not in self._listeners and not connection.modern:
            await connection.request("resources/subscribe", {"uri": uri})
        listeners = self._listeners.setdefault(uri, [])
        listeners.append(listener)
        if connection.modern and len(listeners) == 1:
            self._listen(connection)
            await connection.request("server/discover", {})  # By its answer, the stream is almost surely open.

    def remove(self, uri: str, listener: Listener) -> None:
        self._listeners[uri].remove(listener)
        if not self._listeners[uri]:
            del self._listeners[uri]
            if (connection := self._connection) and connection.modern:
                self._listen(connection)
            elif connection:
                connection.request_in_background("resources/unsubscribe", {"uri": uri})

    def updated(self, params: Json) -> None:
        """A change may be announced for a part of the resource that was subscribed to."""
        uri = str(params.get("uri"))
        meta = {
            key: value for key, value in (params.pop("_meta", None) or {}).items() if key != protocol.SUBSCRIPTION_KEY
        }
        for wanted, listeners in list(self._listeners.items()):
            if uri == wanted or uri.startswith(wanted.rstrip("/") + "/"):
                for listener in list(listeners):
                    listener({**params, "_meta": meta} if meta else params)

    def _listen(self, connection: Connection) -> None:
        kinds = [
            kind for kind in ("tools", "prompts", "resources") if (connection.offers(kind) or {}).get("listChanged")
        ]
        wanted: Json = {f"{kind}ListChanged": True for kind in kinds}
        if self._listeners:
            wanted["resourceSubscriptions"] = list(self._listeners)
        if self._listening:
            self._listening.cancel()
        self._listening = portal.spawn(_keep_listening(connection, wanted)) if wanted else None


async def _keep_listening(connection: Connection, wanted: Json) -> None:
    while not connection.ending.done():
        try:
            await connection.request("subscriptions/listen", {"notifications": wanted})
        except ProtocolError:
            return
        except HubError:
            pass
        await asyncio.wait([connection.ending], timeout=1)
        # Nothing is replayed, so whatever changed in the gap has to be looked up.
        connection.received(RpcMessage(method="notifications/tools/list_changed"))
