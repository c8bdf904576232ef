"""Serves a hub's side of the page to one `requisite-hub dashboard`, for as long as that command keeps asking."""

import asyncio
import contextlib
import socket
from time import monotonic

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from requisite_hub._runtime import portal
from requisite_hub.core.context import LOCAL, Caller
from requisite_hub.serving.dashboard.board import Backstage, Secret
from requisite_hub.serving.dashboard.pages import Pages
from requisite_hub.serving.gate import Gate, TurnedAway

IDLE = 60
"""Seconds without a request after which the port is closed."""


async def serve_until(app: ASGIApp, listener: socket.socket, stop: asyncio.Event) -> None:
    """Serves an application until `stop` is set. A request that is still going a second later is cancelled."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    stopping = asyncio.ensure_future(stop.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()


class PrivatePort:
    """The command chose the token, and passed it through a folder that only the hub's owner can enter.

    It stands for the secret too: the command sends it as such only once its own visitor has given theirs.
    """

    def __init__(self, hub: Backstage, token: str) -> None:
        self._token = Secret(token)
        self._stop = asyncio.Event()
        self._pages = Pages(Gate(self._identify), self._stop, hub, self._token, owner_only=lambda: True)
        self._used_at = monotonic()
        self._in_flight = 0
        listener = socket.create_server(("127.0.0.1", 0))
        self.number: int = listener.getsockname()[1]
        self.serving = portal.spawn(self._serve(listener))

    async def close(self) -> None:
        self._stop.set()
        await self.serving

    async def _identify(self, scope: Scope, headers: dict[str, str]) -> Caller:
        if not self._token.matches(headers.get("authorization", "").removeprefix("Bearer ")):
            raise TurnedAway(401, "This port is for `requisite-hub dashboard` alone. Run that to see the page.")
        self._used_at = monotonic()
        return LOCAL

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._in_flight += 1
        try:
            await self._pages(scope, receive, send)
        finally:
            self._in_flight -= 1

    async def _serve(self, listener: socket.socket) -> None:
        with listener:
            await asyncio.gather(serve_until(self._app, listener, self._stop), self._stop_when_idle())

    async def _stop_when_idle(self) -> None:
        while not self._stop.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), IDLE / 4)
            if not self._in_flight and monotonic() - self._used_at > IDLE:
                self._stop.set()
