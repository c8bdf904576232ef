"""The bubblewrap command line that shows a program one folder, less its secrets, and the system's programs."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

from requisite_hub import ConfigError, Confinement, ToolError
from requisite_hub_servers.support.covers import CoverWatch
from requisite_hub_servers.support.placeholders import Placeholders

MOST_MOUNTS = 1800
"""Bubblewrap takes 9,000 arguments, and a mount takes up to five."""

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"),
)
# Without --cap-drop, a hub that runs as root could unmount what hides the secrets.
_APART = ("--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent")
_PACKAGES = frozenset({"node_modules", "site-packages"})
"""Installers move the folders in these about, and what looks secret in them is public."""


class Bubblewrap:
    def __init__(
        self, root: Confinement, readable: Sequence[Confinement], *, write: bool, network: bool, git: bool
    ) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise ConfigError(
                "it has no sandbox. Install bwrap (bubblewrap, on Linux), or set sandbox: false to let "
                "commands do all that the hub's user can."
            )
        self._command = [program, *_APART, *["--share-net"] * network, "--proc", "/proc", "--dev", "/dev"]
        self._root = root
        self._readable = readable
        self._write = write
        self._git = git

    @contextlib.asynccontextmanager
    async def around(self, scratch: str) -> AsyncIterator[list[str]]:
        """Give the words to put before one command. If a cover comes off, the block ends in a `ToolError`."""
        with contextlib.closing(Placeholders(self._root)) as placeholders, contextlib.closing(CoverWatch()) as watch:
            if self._write:
                placeholders.hold()
            covers = await asyncio.to_thread(self._covers)
            words = await asyncio.to_thread(self._words, scratch, covers, placeholders.held)
            for path in covers:
                if _PACKAGES.isdisjoint(set(path.parts) - set(self._root.root.parts)):
                    watch.add(path)
            async with watch.guarding():
                yield words

    def _covers(self) -> list[Path]:
        return sorted({path for folder in (*self._readable, self._root) for path in folder.hidden()})

    def _words(self, scratch: str, covers: Sequence[Path], placeholders: Sequence[Path]) -> list[str]:
        root = self._root
        binds = {folder.root: "--ro-bind" for folder in self._readable}
        binds[root.root] = "--bind" if self._write else "--ro-bind"
        if self._write:
            binds = dict.fromkeys(self._pins(covers), "--bind") | binds
        if len(covers) + len(binds) > MOST_MOUNTS:
            raise ToolError("Too many files under the root look like secrets to cover them. Choose a narrower root.")
        words = [*self._command, "--bind", scratch, "/tmp"]
        for system in _SYSTEM:
            words += ["--ro-bind-try", system, system]
        # In order of depth, so that an outer mount does not cover an inner one.
        for path, bind in sorted(binds.items()):
            words += [bind, str(path), str(path)]
        for path in covers:
            if path.name == ".git" and self._git:
                # Git works, but nobody can plant a hook for it to run outside.
                words += ["--ro-bind", str(path), str(path)]
            elif not path.is_dir():
                words += ["--ro-bind", os.devnull, str(path)]
            elif path.name == ".git" or path in placeholders:
                # Nearly every root has these, and `find` or `grep -r` would fail on a folder that it cannot enter.
                words += ["--tmpfs", str(path), "--remount-ro", str(path)]
            else:
                words += ["--perms", "0", "--tmpfs", str(path)]
        return [*words, "--chdir", str(root.root), "--"]

    def _pins(self, covers: Sequence[Path]) -> Iterator[Path]:
        """A mount point cannot be renamed, so these keep a secret from being moved to where it is not covered."""
        root = self._root.root
        for path in covers:
            if not path.is_relative_to(root) or any(path.is_relative_to(shown.root) for shown in self._readable):
                continue
            inside = path.relative_to(root)
            if _PACKAGES.isdisjoint(inside.parts):
                yield from (root / folder for folder in inside.parents)
