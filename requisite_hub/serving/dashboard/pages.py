"""Routes every path but /mcp, and decides who may have it."""

import asyncio
import functools
from importlib import resources
from urllib.parse import parse_qsl, quote

from starlette.types import Receive, Scope, Send

from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub._runtime.redaction import log, redact, redact_json
from requisite_hub.errors import HubError, LimitError
from requisite_hub.serving.dashboard.api import Api, PageRequest
from requisite_hub.serving.dashboard.board import Backstage, Board
from requisite_hub.serving.gate import Gate, TurnedAway
from requisite_hub.serving.http import headers_of
from requisite_hub.serving.responses import Headers
from requisite_hub.telemetry.observed import Refusals

_TYPES = {"html": b"text/html", "js": b"text/javascript", "css": b"text/css", "svg": b"image/svg+xml"}
_SAFETY = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_CREDENTIALS = frozenset({"authorization", "x-requisite-hub-secret"})
_NOT_FOUND = "Not found. The MCP endpoint is /mcp."

Page = tuple[bytes, bytes]
"""A media type and a body."""


@functools.cache
def _files() -> dict[str, Page]:
    folder = resources.files(__package__) / "static"
    return {
        "/" if file.name == "index.html" else f"/static/{file.name}": (kind, file.read_bytes())
        for file in folder.iterdir()
        if (kind := _TYPES.get(file.name.rpartition(".")[2]))
    }


def _json(value: Json) -> Page:
    return b"application/json", encode(value)


class Pages:
    def __init__(self, gate: Gate, draining: asyncio.Event, backstage: Backstage, board: Board) -> None:
        self._gate = gate
        self._draining = draining
        self._backstage = backstage
        self._board = board
        self._api = Api(backstage, board, draining)
        self._refusals = Refusals(backstage.events)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status, extra = 200, Headers()
        try:
            kind, body = await self._page(scope, receive)
        except HubError as error:
            status = 429 if isinstance(error, LimitError) else 400
            if isinstance(error, TurnedAway):
                status, extra = error.status, error.headers
                if status in (401, 403) and not _CREDENTIALS.isdisjoint(headers_of(scope)):
                    self._refusals.note(status, str(error), scope.get("client"))
            kind, body = _json({"error": redact(str(error))})
        except Exception:
            log.exception("Serving a page failed")
            status, (kind, body) = 500, _json({"error": "The hub failed. Its log says why."})
        headers = [(b"content-type", kind + b"; charset=utf-8"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": [*headers, *_SAFETY, *extra]})
        await send({"type": "http.response.body", "body": b"" if scope["method"] == "HEAD" else body})

    async def _page(self, scope: Scope, receive: Receive) -> Page:
        path, headers = scope["path"].removeprefix(scope.get("root_path", "")), headers_of(scope)
        gate = self._gate
        if path.startswith("/api/") and self._board.enabled:
            return _json(redact_json(await self._data(path.removeprefix("/api/"), scope, headers, receive)))
        if not (path in ("/healthz", "/readyz", "/metrics") or (self._board.enabled and (path or "/") in _files())):
            raise TurnedAway(404, _NOT_FOUND)
        if scope["method"] not in ("GET", "HEAD"):
            raise TurnedAway(405, "This page takes GET. The MCP endpoint is /mcp.", {"allow": "GET, HEAD"})
        if path in ("/healthz", "/readyz"):  # A probe has no token, and names whatever address it knows.
            if path == "/readyz" and self._draining.is_set():
                raise TurnedAway(503, "The hub is stopping.")
            return _json({"status": "ok"})
        if path == "/metrics":
            context = self._backstage.context(await gate.admit(scope, headers))
            if gate.identify and not context.profile.admin:
                raise TurnedAway(403, "The metrics cover every caller, so they need a profile with admin: true.")
            if (page := self._backstage.metrics()) is None:
                raise TurnedAway(404, "The metrics are turned off. Set metrics: true.")
            return b"text/plain; version=0.0.4", page
        gate.check_site(headers)
        if not path:  # The page's links are relative to a folder.
            raise TurnedAway(307, "Add a slash.", {"location": f"./{quote(scope['path'].rpartition('/')[2])}/"})
        return _files()[path]

    async def _data(self, name: str, scope: Scope, headers: dict[str, str], receive: Receive) -> Json:
        # Another site's page, even one on this machine, can add no header without a preflight, and none is granted.
        if "x-requisite-hub" not in headers or headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise TurnedAway(403, "Only the hub's own dashboard may ask for this.")
        gate = self._gate
        context = self._backstage.context(await gate.admit(scope, headers))
        if (handle := self._api.routes.get((scope["method"], name))) is None:
            raise TurnedAway(404, _NOT_FOUND)
        if scope["method"] == "POST":
            given = await self._body(receive)
        else:
            given = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        unlocked = self._board.unlocked_by(headers.get("x-requisite-hub-secret"))
        return await handle(PageRequest(context, given, unlocked, gate.identify is not None, receive))

    async def _body(self, receive: Receive) -> Json:
        body, more, limit = bytearray(), True, self._backstage.largest_request()
        while more:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > limit:
                raise TurnedAway(413, f"The request is larger than {limit} bytes.")
        try:
            value = decode(body)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, dict):
            raise TurnedAway(400, "Send a JSON object.")
        return value
