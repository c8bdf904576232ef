"""What every application that serves the page shares: its files, its headers, and how requests are read and fail."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from importlib import resources
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from requisite_hub._runtime import portal
from requisite_hub._runtime.bodies import read_at_most
from requisite_hub._runtime.codec import Json, encode
from requisite_hub._runtime.redaction import log, redact
from requisite_hub.errors import HubError, LimitError
from requisite_hub.serving.gate import TurnedAway
from requisite_hub.store.errors import StoreOutage

T = TypeVar("T")

PACE = 0.75
"""Seconds between a page's updates. The hub does the waiting, as a browser stalls the timers of a hidden tab."""
SECRET_HEADER = "x-requisite-hub-secret"
NOT_FOUND = "Not found. The MCP endpoint is /mcp."
_OWN_PAGE_ONLY = "Only the hub's own dashboard may ask for this."
_WRONG_METHOD = "This page does not take that method. The MCP endpoint is /mcp."
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_SAFETY = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        b"media-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def application(routes: Sequence[BaseRoute]) -> ASGIApp:
    """Returns an application of these routes, whose failures are JSON."""
    app = Starlette(
        routes=[*routes, Route("/api/{name}", _refuse_preflight, methods=["OPTIONS"])],
        middleware=[Middleware(_with_safety_headers)],
        exception_handlers={HubError: _refuse, HTTPException: _refuse, ClientDisconnect: _refuse},
    )
    app.router.redirect_slashes = False  # Behind a proxy, the hub does not know its own address.
    return app


def file_routes(check: Callable[[Request], None]) -> list[Route]:
    """Returns a route for each of the page's files. `check` raises `TurnedAway` for a request that may not have it."""

    def route(name: str, body: bytes) -> Route:
        async def serve(request: Request) -> Response:
            check(request)
            return Response(body, media_type=_TYPES[name.rpartition(".")[2]])

        return Route("/" if name == "index.html" else f"/static/{name}", serve)

    folder = resources.files(__package__) / "static"
    return [route(file.name, file.read_bytes()) for file in folder.iterdir() if file.name.endswith(tuple(_TYPES))]


def json_response(value: Json, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json; charset=utf-8")


def require_own_page(request: Request) -> None:
    """Another site's page, even one on this machine, can add no header without a preflight, and none is granted."""
    if "x-requisite-hub" not in request.headers or request.headers.get("sec-fetch-site") not in (None, "same-origin"):
        raise TurnedAway(403, _OWN_PAGE_ONLY)


async def _refuse_preflight(request: Request) -> Response:
    raise TurnedAway(403, _OWN_PAGE_ONLY)


async def body_of(request: Request, limit: int) -> bytes:
    body = await read_at_most(limit, request.stream())
    if body is None:
        raise TurnedAway(413, f"The request is larger than {limit} bytes.")
    return body


async def pace(request: Request, stopping: asyncio.Event) -> None:
    """Holds a page's request for its next update."""
    if "wait" in request.query_params:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), PACE)
    if stopping.is_set():
        raise TurnedAway(503, "The hub is stopping.")


async def while_visitor_stays(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Cancels the work if the browser gives up. The request's body must have been read."""
    working = asyncio.ensure_future(work)
    leaving = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        await portal.stop(working, leaving)
    if working.cancelled():
        raise TurnedAway(400, "The call was cancelled.")
    return working.result()


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = NOT_FOUND if error.status_code == 404 else _WRONG_METHOD
        response = json_response({"error": message}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    response = json_response({"error": redact(str(error))}, _status_of(error))
    if isinstance(error, TurnedAway):
        response.raw_headers.extend(error.headers)
    return response


def _status_of(error: Exception) -> int:
    if isinstance(error, TurnedAway):
        return error.status
    if isinstance(error, StoreOutage):
        return 503
    return 429 if isinstance(error, LimitError) else 400


def _with_safety_headers(app: ASGIApp) -> Callable[[Scope, Receive, Send], Awaitable[None]]:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SAFETY]
            await send(message)

        try:
            await app(scope, receive, send_safely)
        except Exception:
            log.exception("Serving a page failed")
            await json_response({"error": "The hub failed. Its log says why."}, 500)(scope, receive, send_safely)

    return serve
