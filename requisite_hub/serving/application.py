"""The hub as an ASGI application, and the listener that `serve --http` puts it behind."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

from starlette.types import ASGIApp, Receive, Scope, Send

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.errors import ConfigError
from requisite_hub.serving import connections, cors
from requisite_hub.serving.gate import Gate
from requisite_hub.serving.http import McpEndpoint, headers_of
from requisite_hub.serving.responses import respond

DRAIN = 30
"""Seconds that calls in flight get to finish when the hub is told to stop."""


class Application:
    def __init__(
        self,
        endpoint: McpEndpoint,
        gate: Gate,
        *,
        routes: Mapping[str, ASGIApp],
        pages: ASGIApp,
        draining: asyncio.Event,
        start: Callable[[], Awaitable[None]],
    ) -> None:
        """`pages` serves every path that is no route. `draining` is set when the hub is about to stop."""
        self.endpoint = endpoint
        self.gate = gate
        self._routes: dict[str, ASGIApp] = {"/mcp": endpoint, "/mcp/": endpoint, **routes}
        self._pages = pages
        self._draining = draining
        self._start = start

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if not portal.on_loop():
            origin = asyncio.get_running_loop()
            # The connection belongs to the loop of the application that the hub is mounted in.
            await portal.hop(
                self(scope, lambda: portal.cross(receive(), origin), lambda sent: portal.cross(send(sent), origin))
            )
            return
        await self._start()
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        route = self._routes.get("/oauth" if path.startswith("/oauth/") else path, self._pages)
        if route is not self.endpoint:
            await self.endpoint.pacing.pace_brief(route)  # A flood of pages must not hold up a health check.
        if self.gate.lists_origins and route is not self._pages:
            headers = headers_of(scope)
            if self.gate.lists_origin(origin_header := headers.get("origin", "")):
                send = cors.shared_with(origin_header, send)
                if scope["method"] == "OPTIONS":
                    await respond(send, 204, None, cors.preflight(headers))
                    return
        await route(scope, receive, send)

    def drain(self) -> None:
        self._draining.set()
        self.endpoint.end_streams()


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Cannot listen on {host}:{port}: {error}. Choose another with --host and --port.") from error


async def listen(application: Application, listener: socket.socket, stop: asyncio.Event, **options: Any) -> None:
    import uvicorn

    from requisite_hub.serving.http_protocol import HttpProtocol

    logging.getLogger("uvicorn.error").filters = list(log.filters)
    config = uvicorn.Config(
        application,
        http=HttpProtocol,
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=DRAIN,
        **options,
    )
    server = uvicorn.Server(config)

    async def stop_when_told() -> None:
        await stop.wait()
        application.drain()
        # A proxy that has just connected is about to send its request, and could not retry it elsewhere if cut off.
        for listening in getattr(server, "servers", ()):
            listening.close()
        await asyncio.sleep(0.1)
        server.should_exit = True

    stopping = asyncio.create_task(stop_when_told())
    sweeping = portal.spawn(connections.sweep(cast(Any, server.server_state.connections)))
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()
        sweeping.cancel()
        application.endpoint.close()
