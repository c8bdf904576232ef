"""Agrees on a protocol era with a server."""

import asyncio

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import HubError, ProtocolError, Unavailable
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.transport import UNSUPPORTED_VERSION, SignInNeeded
from requisite_hub.wire import messages, protocol

_SILENCE = 1.0
"""Some old-era servers ignore a method that they do not know. After this long, the other greeting follows."""
_FIRST_DRAFT = "2024-10-07"
"""Early SDKs answer with this. It differs from 2024-11-05 in nothing that the hub reads."""
_WITH_MODES = "2025-11-25"
"""The version in which capabilities gained fields."""


async def greet(connection: Connection, pinned: str | None, *, old_first: bool) -> None:
    """Raises the old-era greeting's error if neither is accepted, since that says more about most servers."""
    if pinned in protocol.NEW_VERSIONS:
        version, greeting = await _discover(connection)
    elif pinned:
        version, greeting = await _initialize(connection, pinned)
    elif old_first:
        try:
            version, greeting = await _initialize(connection)
        except HubError as error:
            if not _may_be_the_era(error):
                raise
            try:
                version, greeting = await _discover(connection)
            except SignInNeeded:
                raise
            except HubError:
                raise error from error.__cause__
    else:
        version, greeting = await _discover_first(connection)
    greeting["capabilities"] = _mended(greeting.get("capabilities"))
    connection.greeting = greeting
    connection.transport.version = version
    connection.modern = version in protocol.NEW_VERSIONS
    if not connection.modern:
        await connection.transport.deliver(messages.notice("notifications/initialized"))
        connection.transport.listen()


def _mended(capabilities: object) -> Json:
    """Servers write `true` or `[]` for a capability that they have, and `null` or `false` for one that they lack."""
    if not isinstance(capabilities, dict):
        return {}
    offered = {name: value for name, value in capabilities.items() if value is not None and value is not False}
    return {name: value if isinstance(value, dict) else {} for name, value in offered.items()}


def _may_be_the_era(error: BaseException | None) -> bool:
    return error is not None and not isinstance(error, SignInNeeded) and not getattr(error, "retry_after", None)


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
                    connection.has_ignored_discovery = not attempts[0].done()
                    return attempt.result()
            if not (waiting := [attempt for attempt in attempts if not attempt.done()]):
                wanting = [attempt for attempt in attempts if isinstance(attempt.exception(), SignInNeeded)]
                return (wanting or attempts)[-1].result()
            await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await portal.stop(*attempts)
        for attempt in attempts:
            if not attempt.cancelled():
                attempt.exception()  # The loser's refusal is expected.


async def _discover(connection: Connection) -> tuple[str, Json]:
    version = protocol.NEW_VERSIONS[-1]
    try:
        answer = await connection.request("server/discover", {})
    except ProtocolError as error:
        if error.code != UNSUPPORTED_VERSION or version not in _supported(error):
            raise
        answer = await connection.request("server/discover", {})  # One of its replicas may be behind the others.
    greeting = answer.to_dict()
    offered = greeting.get("supportedVersions")
    if not isinstance(offered, list) or version not in offered:
        raise Unavailable(f"it speaks protocol versions {offered}, and the hub speaks none of them")
    return version, greeting


async def _initialize(connection: Connection, pinned: str | None = None) -> tuple[str, Json]:
    """A server should answer with a version that it takes, and overlook what it does not know. Some refuse instead."""
    version = pinned or protocol.OLD_VERSIONS[-1]
    plain = version < _WITH_MODES
    while True:
        capabilities = connection.questions.declared(plain=plain)
        params = {"protocolVersion": version, "capabilities": capabilities, "clientInfo": protocol.INFO}
        try:
            greeting = (await connection.request("initialize", params)).to_dict()
            break
        except HubError as error:
            if not _is_refusal(error):
                raise
            if not pinned and (older := _older_version(version, error)):
                version = older
            elif capabilities == connection.questions.declared(plain=True):
                raise
            plain = True
    agreed = greeting.get("protocolVersion")
    if agreed not in (_FIRST_DRAFT, *protocol.OLD_VERSIONS):
        raise Unavailable(f"it speaks protocol version {agreed}, which the hub does not. Try its `protocol` key.")
    return agreed, greeting


def _is_refusal(error: HubError) -> bool:
    if isinstance(error, ProtocolError):
        return error.code != protocol.METHOD_NOT_FOUND
    return getattr(error, "status", None) in (400, 422, 500)


def _older_version(refused: str, error: HubError) -> str | None:
    """Returns the version to offer next, if it was the version that the server refused."""
    older = [version for version in (_FIRST_DRAFT, *protocol.OLD_VERSIONS) if version < refused]
    said = f"{error} {_supported(error)}"
    if named := [version for version in older if version in said]:
        return named[-1]
    names_only_newer = any(version in said for version in protocol.NEW_VERSIONS)
    if "version" in said.lower() and not names_only_newer and len(older) > 1:
        return older[-1]
    return None


def _supported(error: HubError) -> str:
    """Returns the data of a refusal as text, since servers list their versions there under many keys."""
    data = getattr(error, "data", None)
    if isinstance(data, dict):
        data = [value for key, value in data.items() if key != "requested"]
    return str(data or "")
