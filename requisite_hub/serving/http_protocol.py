"""uvicorn's HTTP protocol, with a response's head and body in one write. Two take a third of a call's time."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class _HeadHolder:
    """A transport that keeps a response's head until its body follows. A stream's head goes out at once."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.expects_head = True
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self.expects_head and b"\r\ncontent-length: " in data:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""
        self.expects_head = False

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._holder = _HeadHolder(transport)
        self.transport = cast(asyncio.Transport, self._holder)

    def on_response_complete(self) -> None:
        self._holder.flush()
        self._holder.expects_head = True
        super().on_response_complete()
