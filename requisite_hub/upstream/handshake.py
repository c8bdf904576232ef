"""Agrees on a protocol era with a server."""

import asyncio

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import HubError, Unavailable
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.transport import SignInNeeded
from requisite_hub.wire import messages, protocol

_SILENCE = 1.0
"""Some old-era servers ignore a method that they do not know. After this long, the other greeting follows."""


async def greet(connection: Connection, pinned: str | None, *, old_first: bool) -> None:
    """Raises the old-era greeting's error if neither is accepted, since that says more about most servers."""
    if pinned:
        version, greeting = await (
            _discover(connection) if pinned in protocol.NEW_VERSIONS else _initialize(connection, pinned)
        )
    elif old_first:
        try:
            version, greeting = await _initialize(connection)
        except HubError as error:
            if not _may_be_the_era(error):
                raise
            try:
                version, greeting = await _discover(connection)
            except HubError:
                raise error from error.__cause__
    else:
        version, greeting = await _discover_first(connection)
    if not isinstance(greeting.get("capabilities"), dict):
        greeting["capabilities"] = {}
    connection.greeting, connection.transport.version = greeting, version
    connection.modern = version in protocol.NEW_VERSIONS
    if not connection.modern:
        await connection.transport.deliver(messages.notice("notifications/initialized"))
        connection.transport.listen()


def _may_be_the_era(error: BaseException | None) -> bool:
    return error is not None and not isinstance(error, SignInNeeded)


async def _discover_first(connection: Connection) -> tuple[str, Json]:
    attempts = [asyncio.create_task(_discover(connection))]
    try:
        await asyncio.wait(attempts, timeout=_SILENCE)
        if not attempts[0].done() or _may_be_the_era(attempts[0].exception()):
            # A server that was only slow answers both in order, and keeps to the era of the first it accepts.
            attempts.append(asyncio.create_task(_initialize(connection)))
        while True:
            for attempt in attempts:
                if attempt.done() and not attempt.exception():
                    return attempt.result()
            if not (waiting := [attempt for attempt in attempts if not attempt.done()]):
                return attempts[-1].result()
            await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await portal.stop(*attempts)
        for attempt in attempts:
            _ = attempt.cancelled() or attempt.exception()  # The loser's refusal is expected.


async def _discover(connection: Connection) -> tuple[str, Json]:
    greeting = (await connection.request("server/discover", {})).to_dict()
    offered = greeting.get("supportedVersions")
    if not isinstance(offered, list) or protocol.NEW_VERSIONS[-1] not in offered:
        raise Unavailable(f"it speaks protocol versions {offered}, and the hub speaks none of them")
    return protocol.NEW_VERSIONS[-1], greeting


async def _initialize(connection: Connection, version: str = protocol.OLD_VERSIONS[-1]) -> tuple[str, Json]:
    params = {"protocolVersion": version, "capabilities": connection.questions.declared(), "clientInfo": protocol.INFO}
    greeting = (await connection.request("initialize", params)).to_dict()
    if greeting.get("protocolVersion") not in protocol.OLD_VERSIONS:
        raise Unavailable(f"it speaks protocol version {greeting.get('protocolVersion')}, which the hub does not")
    return greeting["protocolVersion"], greeting
