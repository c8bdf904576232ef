"""The kept-alive sockets to one address, which all its clients share. Cookies and credentials stay each client's."""

import asyncio

import aiohttp


class Sockets:
    def __init__(self, key: tuple[asyncio.AbstractEventLoop, str]) -> None:
        self._key = key
        self._clients = 0
        # Idle sockets go before the 5 s at which Node and uvicorn drop them: a request that meets one as it closes has
        # an unknown outcome. aiohttp keeps those apart that differ in their proxy or trusted certificates.
        self.connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)

    @classmethod
    def join(cls, url: str) -> "Sockets":
        key = asyncio.get_running_loop(), url
        if key not in _open:
            _open[key] = cls(key)
        _open[key]._clients += 1
        return _open[key]

    async def leave(self) -> None:
        """The last client to leave closes them."""
        self._clients -= 1
        if not self._clients:
            del _open[self._key]
            await self.connector.close()


_open: dict[tuple[asyncio.AbstractEventLoop, str], Sockets] = {}
