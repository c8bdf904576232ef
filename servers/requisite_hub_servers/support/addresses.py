"""Which network addresses a model may reach."""

import asyncio
import ipaddress
import socket
from collections.abc import Iterable

from requisite_hub import ConfigError, ToolError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Python calls these global, in some versions or in all. The last is Azure's address for its own host agent.
_NOT_PUBLIC = tuple(map(ipaddress.ip_network, ("192.0.0.0/24", "fec0::/10", "2002::/16", "168.63.129.16/32")))


def _unwrapped(address: Address) -> Address:
    """An IPv6 address may be only a way to write an IPv4 one."""
    if isinstance(address, ipaddress.IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return ipaddress.IPv4Address(address.packed[-4:])
    return address


def is_public(address: Address) -> bool:
    address = _unwrapped(address)
    special = address.is_multicast or address.is_reserved or any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not special


class AddressGuard:
    """Public addresses, and those allowed as `host`, `host:port` or a network."""

    def __init__(self, allowed: Iterable[str]) -> None:
        self._hosts: set[str] = set()
        self._networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network] = []
        for entry in allowed:
            try:
                self._networks.append(ipaddress.ip_network(entry, strict=False))
            except ValueError as error:
                if "/" in entry or "*" in entry:
                    raise ConfigError(
                        f"'{entry}' under allow_private is not like wiki.lan, localhost:8080 or 10.0.0.0/8."
                    ) from error
                self._hosts.add(entry.lower().replace("[", "").replace("]", ""))

    async def addresses(self, host: str, port: int) -> list[Address]:
        """Where a host is. Connect to these and do not look it up again, since the next answer may differ."""
        try:
            found = await asyncio.to_thread(socket.getaddrinfo, host, port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ToolError(f"The host '{host}' cannot be found. Check its spelling, and the network.") from error
        addresses = list(dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found))
        if not self._hosts & {host, f"{host}:{port}"} and not all(map(self._allows, addresses)):
            raise ToolError(
                f"'{host}' is a loopback, private or link-local address, so it is refused. "
                "The hub's owner can list it under allow_private."
            )
        return addresses

    def _allows(self, address: Address) -> bool:
        return is_public(address) or any(_unwrapped(address) in network for network in self._networks)
