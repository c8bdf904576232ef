"""Closes HTTP connections that only hold a descriptor."""

import asyncio
from collections.abc import Collection
from time import monotonic
from typing import TYPE_CHECKING

from requisite_hub._runtime.descriptors import descriptor_limit

if TYPE_CHECKING:
    from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

TIMEOUTS = {"head": 20, "body": 120, "unread": 30, "kept": 75}
"""Seconds that a connection may wait for a request's head, for its body, for its host to read any more, and for the
next request. The last is longer than clients and proxies keep theirs, so that no request meets it as it closes."""
_INTERVAL = 1


def _state(connection: "HttpToolsProtocol") -> tuple[str, object]:
    """Returns what the connection is waiting for, and something that changes when it makes headway."""
    cycle = connection.cycle
    if unread := connection.transport.get_write_buffer_size():
        return "unread", unread
    if cycle is None or cycle.response_complete:
        return ("kept" if cycle and cycle.scope is connection.scope else "head"), cycle
    return ("body" if cycle.more_body else "busy"), cycle


async def sweep(connections: "Collection[HttpToolsProtocol]") -> None:
    """Runs until it is cancelled. `connections` is the listener's own set."""
    seen: dict[HttpToolsProtocol, tuple[tuple[str, object], float]] = {}
    room = descriptor_limit() // 2
    while True:
        await asyncio.sleep(_INTERVAL)
        now = monotonic()
        before = seen
        seen = {}
        idle: list[tuple[bool, float, HttpToolsProtocol]] = []
        for connection in list(connections):
            state = _state(connection)
            last_state, since = before.get(connection, (None, now))
            if state != last_state:
                since = now
            seen[connection] = state, since
            if now - since >= TIMEOUTS.get(state[0], float("inf")):
                connection.transport.abort()
            elif state[0] in ("head", "kept") and since < now:
                idle.append((state[0] == "kept", since, connection))
        if (excess := len(seen) - room) > 0:
            # Those that have said nothing go first, and then those that have been idle for longest.
            for _, _, connection in sorted(idle, key=lambda entry: entry[:2])[:excess]:
                connection.transport.abort()
