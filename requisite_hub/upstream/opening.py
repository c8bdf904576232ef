"""Opens a connection to a server, by whichever transport and greeting it takes."""

import asyncio
from collections.abc import Awaitable, Callable

from requisite_hub._runtime import portal
from requisite_hub.errors import HubError, ProtocolError, Unavailable
from requisite_hub.upstream.address import Address
from requisite_hub.upstream.catalog import SavedCatalog
from requisite_hub.upstream.connection import Connection
from requisite_hub.upstream.handshake import greet
from requisite_hub.upstream.problems import Detailed, problem_of
from requisite_hub.upstream.server import Server
from requisite_hub.upstream.transport import SignInNeeded, Transport

_NOT_THE_TRANSPORT = frozenset({401, 403, 407, 408, 429, 502, 503, 504})
"""Statuses that the other transport would get too."""


class Opener:
    def __init__(
        self,
        server: Server,
        address: Address,
        *,
        wrap: Callable[[Transport], Connection],
        prepare: Callable[[Connection], Awaitable[None]],
    ) -> None:
        """`prepare` makes a connection that has been greeted ready for calls."""
        self._server = server
        self._address = address
        self._wrap = wrap
        self._prepare = prepare
        self._saved = SavedCatalog(address.key)
        self._chokes_on_discovery = False
        """Some old servers die of a greeting that they do not know, or hang."""
        self.will_try_otherwise = False
        """Whether the attempt that has just failed has taught it something for the next."""

    async def open(self, *, old_first: bool) -> Connection:
        """Raises `SignInNeeded` or `Unavailable`."""
        settings = self._server.settings
        old_first = old_first or self._chokes_on_discovery or self._saved.chokes_on_discovery
        may_choke = bool(settings.command) and not old_first and not settings.protocol
        self.will_try_otherwise = False
        try:
            async with asyncio.timeout(settings.start_timeout):
                connection = await self._greeted(old_first=old_first, may_choke=may_choke)
                has_choked = self._chokes_on_discovery or (may_choke and connection.has_ignored_discovery)
                if has_choked and not connection.modern:
                    self._saved.note_choking()  # Finding that out again would slow down every first call.
                may_choke = False
                try:
                    await self._prepare(connection)
                except BaseException:
                    await _discard(connection)
                    raise
                return connection
        except TimeoutError:
            self.will_try_otherwise = may_choke
            self._chokes_on_discovery |= may_choke
            advice = "If it needs longer, raise its start_timeout."
            raise Unavailable(f"it did not start within {settings.start_timeout:g} s. {advice}") from None
        except SignInNeeded:
            raise
        except HubError as error:
            failure = Unavailable(Detailed(problem_of(error), "it could not start"))
            failure.retry_after = getattr(error, "retry_after", None)
            raise failure from error

    async def _greeted(self, *, old_first: bool, may_choke: bool) -> Connection:
        refusals: list[HubError] = []
        for transport in self._address.transports(self._server.log):
            connection = self._wrap(transport)
            try:
                await transport.open()
                await greet(connection, self._server.settings.protocol, old_first=old_first)
                return connection
            except BaseException as error:
                has_died = connection.ending.done()
                await _discard(connection)
                if isinstance(error, SignInNeeded) or not isinstance(error, HubError):
                    raise
                if has_died and may_choke:
                    self._chokes_on_discovery = True
                    return await self._greeted(old_first=True, may_choke=False)
                refusals.append(error)
                if not _may_be_the_transport(error):
                    break
        raise refusals[0]


def _may_be_the_transport(error: HubError) -> bool:
    status = getattr(error, "status", None)
    return isinstance(error, ProtocolError) or (status is not None and status not in _NOT_THE_TRANSPORT)


async def _discard(connection: Connection) -> None:
    await asyncio.shield(portal.spawn(connection.close()))
