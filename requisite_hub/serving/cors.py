"""Lets the web pages named in `allowed_origins` call the hub from a browser."""

from starlette.types import Message, Send

from requisite_hub.serving.responses import Headers

_READABLE = b"mcp-session-id, mcp-protocol-version, www-authenticate, retry-after"


def preflight(headers: dict[str, str]) -> Headers:
    """Returns the answer to a browser's question. A tool may want any `Mcp-Param-*` header, so all are allowed."""
    return [
        (b"access-control-allow-methods", b"GET, POST, DELETE"),
        (b"access-control-allow-headers", headers.get("access-control-request-headers", "").encode("latin-1")),
        (b"access-control-allow-private-network", b"true"),
        (b"access-control-max-age", b"600"),
    ]


def shared_with(origin: str, send: Send) -> Send:
    """Returns a `send` whose response that origin may read."""
    granted = [
        (b"access-control-allow-origin", origin.encode("latin-1")),
        (b"access-control-expose-headers", _READABLE),
        (b"vary", b"origin"),
    ]

    async def send_shared(message: Message) -> None:
        if message["type"] == "http.response.start":
            message = {**message, "headers": [*message["headers"], *granted]}
        await send(message)

    return send_shared
