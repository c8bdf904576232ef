"""HTTP requests to addresses that a model chose. Every hop goes past the guard."""

import asyncio
import ipaddress
import socket
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from requisite_hub import ToolError
from requisite_hub_servers.support.addresses import Address, AddressGuard
from requisite_hub_servers.support.services import USER_AGENT, read_body, trust_for

MOST_REDIRECTS = 10
SECONDS = 30
_FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade"})


@dataclass
class Fetched:
    url: str
    status: int
    content_type: str
    charset: str | None
    headers: dict[str, str]
    body: bytes


class _Checked(AbstractResolver):
    """Gives the client the addresses that passed, and no socket for any other."""

    def __init__(self, addresses: list[Address]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        return [
            ResolveResult(hostname=host, host=str(one), port=port, family=families[one.version], proto=0, flags=0)
            for one in self._addresses
        ]

    def open(self, target: aiohttp.AddrInfoType) -> socket.socket:
        # A host written in digits does not go through `resolve`.
        if ipaddress.ip_address(target[4][0]) not in self._addresses:
            raise OSError("the address is not the one that was checked")
        return socket.socket(*target[:3])

    async def close(self) -> None:
        pass


async def request(
    guard: AddressGuard, method: str, url: str, headers: dict[str, str] | None = None, body: bytes | None = None
) -> Fetched:
    if framing := _FRAMING & {name.lower() for name in headers or ()}:
        raise ToolError(f"The header '{min(framing)}' is set for you. Leave it out.")
    try:
        async with asyncio.timeout(SECONDS):
            return await _follow(guard, method, URL(url.strip()), headers or {}, body)
    except TimeoutError as error:
        raise ToolError(f"There was no full answer within {SECONDS} s.{_may_have_arrived(method)}") from error
    except (aiohttp.ClientError, ValueError) as error:
        unsure = "" if isinstance(error, aiohttp.ClientConnectorError | ValueError) else _may_have_arrived(method)
        raise ToolError(f"The request failed: {error}.{unsure}") from error


def _may_have_arrived(method: str) -> str:
    return " The server may have acted on it: check before you send it again." * (method == "POST")


async def _follow(guard: AddressGuard, method: str, url: URL, headers: dict[str, str], body: bytes | None) -> Fetched:
    cookies = aiohttp.CookieJar()
    for _ in range(MOST_REDIRECTS + 1):
        if url.scheme not in ("http", "https") or not url.raw_host or not url.port:
            raise ToolError(f"'{url}' is not a web address. Start it with https:// or http://.")
        checked = _Checked(await guard.addresses(url.raw_host, url.port))
        connector = aiohttp.TCPConnector(resolver=checked, socket_factory=checked.open, ssl=await trust_for(str(url)))
        async with (
            aiohttp.ClientSession(
                connector=connector, cookie_jar=cookies, headers={"User-Agent": USER_AGENT}
            ) as session,
            session.request(method, url, headers=headers, data=body, allow_redirects=False) as response,
        ):
            if response.status not in (301, 302, 303, 307, 308) or "Location" not in response.headers:
                kind = response.content_type if "Content-Type" in response.headers else ""
                received = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
                return Fetched(str(url), response.status, kind, response.charset, received, await read_body(response))
            following = url.join(URL(response.headers["Location"]))
        if response.status < 307:
            method, body = "GET", None
        # Any header may hold a credential, so none goes on to another site.
        same_site = (following.scheme, following.host, following.port) == (url.scheme, url.host, url.port)
        headers = {
            name: value
            for name, value in headers.items()
            if (body is not None if name.lower() == "content-type" else same_site or name.lower() == "accept")
        }
        url = following
    raise ToolError(f"It redirects more than {MOST_REDIRECTS} times.")
