"""How many files and sockets the process may have open."""

import contextlib
import sys

_WANTED = (65_536, 10_240)
"""Enough for the default limits, and failing that the most that macOS grants."""


def descriptor_limit() -> int:
    if sys.platform == "win32":
        return _WANTED[0]
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _WANTED[0] if soft == resource.RLIM_INFINITY else soft


def raise_descriptor_limit() -> None:
    """The usual soft limit of 1,024 is there for old programs, and is far below what the hub's limits allow."""
    if sys.platform == "win32":
        return
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        if hard != resource.RLIM_INFINITY:
            wanted = min(wanted, hard)
        if descriptor_limit() < wanted:
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
