"""The bubblewrap command line that shows a program one folder, less its secrets, and the system's programs."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from requisite_hub import Confinement, ToolError

MOST_MOUNTS = 2500
"""Bubblewrap takes 9,000 arguments."""

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
)
# Without --cap-drop, a hub that runs as root could unmount what hides the secrets.
_APART = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent")


def bubblewrap(
    program: str, root: Confinement, readable: Sequence[Confinement], scratch: str, *, write: bool, network: bool
) -> list[str]:
    mounts = [("--ro-bind-try", path, path) for path in _SYSTEM]
    words = [program, *_APART, *["--share-net"] * network, "--proc", "/proc", "--dev", "/dev"]
    words += ["--bind", scratch, "/tmp"]
    shown = [*((folder, "--ro-bind") for folder in readable), (root, "--bind" if write else "--ro-bind")]
    # In order of depth, so that an outer mount does not cover an inner one.
    binds = sorted([(folder.root, bind) for folder, bind in shown] + list(_pins(root) if write else ()))
    covers = sorted({path for folder, _ in shown for path in folder.hidden()})
    if len(covers) > MOST_MOUNTS:
        raise ToolError(f"More than {MOST_MOUNTS} files under the root look like secrets. Choose a narrower root.")
    mounts += [(bind, str(path), str(path)) for path, bind in binds]
    words += [word for mount in mounts for word in mount]
    for path in covers:
        if path.name == ".git":
            # Git works, but nobody can plant a hook for it to run outside.
            words += ["--ro-bind", str(path), str(path)]
        else:
            words += ["--perms", "0", "--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    return [*words, "--chdir", str(root.root), "--"]


def _pins(root: Confinement) -> Iterator[tuple[Path, str]]:
    """A mount point cannot be renamed, so these keep a protected path from being moved to where it is not."""
    for protected in root.protected:
        for folder in protected.parents:
            if folder != root.root and root.allows(folder) and folder.is_dir():
                yield folder, "--bind"
