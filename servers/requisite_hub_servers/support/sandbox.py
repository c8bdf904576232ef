"""The bubblewrap command line that shows a program one folder, less its secrets, and the system's programs."""

import asyncio
import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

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
Listing = dict[str, dict[str, bool]]


class Wrapper(NamedTuple):
    words: list[str]
    descriptors: list[int]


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
    async def around(self, scratch: str) -> AsyncIterator[Wrapper]:
        """Give what to put before one command. If a cover comes off, the block ends in a `ToolError`."""
        with (
            contextlib.closing(Placeholders(self._root)) as placeholders,
            contextlib.closing(CoverWatch()) as watch,
            tempfile.TemporaryFile() as report,
        ):
            if self._write:
                placeholders.hold()
            listing: Listing = {}
            covers = await asyncio.to_thread(self._covers, listing)
            for path in (*covers, *await asyncio.to_thread(self._secret_links, listing)):
                if not self._is_in_a_package(path):
                    watch.add(path)
            words = await asyncio.to_thread(self._words, scratch, covers, placeholders.held)
            try:
                async with watch.guarding():
                    yield Wrapper([*words, "--info-fd", str(report.fileno()), "--"], [report.fileno()])
            finally:
                # A call that is cancelled may have lost a cover too, so a thread sees this through.
                done = ""
                if (lost := watch.lost()) and self._write:
                    report.seek(0)
                    arguments = report.read(), watch.unsafe_since, listing, covers
                    sweeping = asyncio.get_running_loop().run_in_executor(None, self._quarantine, *arguments)
                    done = await asyncio.shield(sweeping)
            if lost:
                raise ToolError(
                    f"Another program replaced or removed {lost}, which the sandbox was covering. So the command was "
                    f"stopped, and its output is withheld. {done}See what it had done before you run it again."
                )

    def _quarantine(self, report: bytes, since: float, listing: Listing, covers: Sequence[Path]) -> str:
        """Put out of reach all that the command can have written since then, and say what was done."""
        if not self._root.root.is_dir():
            return ""
        quarantine = self._root.quarantine()
        _wait_for_the_end(report)
        if not quarantine.sweep(since, listing, set(map(os.fspath, covers))):
            return ""
        # The files are not named, since a name may be the secret.
        return (
            f"What changed meanwhile may hold the secret. It is still in its place, but out of reach until the user "
            f"has looked at the paths in {quarantine.list_file} and deleted that list. Tell the user. "
        )

    def _covers(self, listing: Listing) -> list[Path]:
        return sorted({path for folder in (*self._readable, self._root) for path in folder.hidden(listing)})

    def _secret_links(self, listing: Listing) -> list[Path]:
        """A link cannot be covered, and a save may put the secret itself in its place."""
        links = (Path(folder, name) for folder, names in listing.items() for name, is_link in names.items() if is_link)
        return [link for link in links if not any(shown.allows(link) for shown in (self._root, *self._readable))]

    def _is_in_a_package(self, path: Path) -> bool:
        named = set(path.parts) - set(self._root.root.parts)
        return not _PACKAGES.isdisjoint(named) and not self._root.is_quarantined(path)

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
        return [*words, "--chdir", str(root.root)]

    def _pins(self, covers: Sequence[Path]) -> Iterator[Path]:
        """A mount point cannot be renamed, so these keep a secret from being moved to where it is not covered."""
        root = self._root.root
        for path in covers:
            if not path.is_relative_to(root) or any(path.is_relative_to(shown.root) for shown in self._readable):
                continue
            if not self._is_in_a_package(path):
                yield from (root / folder for folder in path.relative_to(root).parents)


def _wait_for_the_end(report: bytes) -> None:
    """Wait for the sandbox's first process, which Linux lets end only after all the others."""
    import psutil

    if first := re.search(rb'"child-pid": *(\d+)', report):
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(first[1]))
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.001)
