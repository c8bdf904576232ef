"""Tells whether the other end of a loopback connection belongs to the hub's own operating-system user."""

import contextlib
import os
import socket
import struct
import sys
from typing import Any

from requisite_hub._runtime import portal

Address = tuple[str, int]
_REMEMBERED = 16_384
_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_ANY = 0xFFFFFFFF
_UID_AND_INODE = 80
"""Where those lie in the kernel's answer: after the netlink header, the socket's id and three counters."""


class Owner:
    def __init__(self) -> None:
        self._verdicts: dict[int, tuple[Address, bool]] = {}

    async def holds(self, client: Address, server: Address) -> bool:
        """Looks once for each connection.

        A connection is known by its very `client` tuple, which the listener makes once. An equal one will not do, since
        another user may get the same port later.
        """
        known = self._verdicts.get(id(client))
        if known is None:
            if len(self._verdicts) >= _REMEMBERED:
                self._verdicts.clear()
            known = self._verdicts[id(client)] = client, await _is_ours(client, server)
        return known[1]


async def can_tell(host: str) -> bool:
    """Tries it on a connection of the hub's own."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as listener:
        server: Any = listener.getsockname()[:2]
        with socket.create_connection(server) as connection:
            return await _is_ours(connection.getsockname()[:2], server)


async def _is_ours(client: Address, server: Address) -> bool:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # Some sandboxes have no netlink.
            return _uid_of(client, server) == os.geteuid()
    return await portal.in_thread(_is_among_own_processes, client, server)


def _uid_of(client: Address, server: Address) -> int | None:
    """Asks Linux about that one socket, which takes microseconds however many there are. See sock_diag(7)."""
    if sys.platform != "linux":
        raise OSError("only Linux has netlink")
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    ends = struct.pack(
        "!HH16s16s", client[1], server[1], socket.inet_pton(family, client[0]), socket.inet_pton(family, server[0])
    )
    request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, _ANY) + ends + struct.pack("=III", 0, _ANY, _ANY)
    header = struct.pack("=IHHII", 16 + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + request)
        answer = kernel.recv(4096)
    if struct.unpack_from("=H", answer, 4)[0] != _SOCK_DIAG_BY_FAMILY:
        raise OSError("the kernel does not say")
    # With no such connection, the kernel describes a listener on that port, whose other end is port 0.
    if answer[20:24] != ends[:4]:
        return None
    uid, inode = struct.unpack_from("=II", answer, _UID_AND_INODE)
    return int(uid) if inode else None  # A socket that has been closed has no inode, and reads as root's.


def _is_among_own_processes(client: Address, server: Address) -> bool:
    """The list of the whole system's connections would be slower, and needs root on macOS."""
    import psutil

    user = psutil.Process().username()
    for process in psutil.process_iter(["username"]):
        if process.info["username"] != user:
            continue
        try:
            connections = process.net_connections("tcp")
        except psutil.Error:
            continue
        if any(_plain(one.laddr) == client and _plain(one.raddr) == server for one in connections):
            return True
    return False


def _plain(address: Any) -> Address | None:
    """Java and others reach an IPv4 address through an IPv6 socket."""
    return (address.ip.removeprefix("::ffff:"), address.port) if address else None
