"""A server as a child process, spoken to over its stdin and stdout."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json, encode
from requisite_hub.errors import Unavailable
from requisite_hub.upstream import watchdog
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.upstream.transport import Pending, Transport
from requisite_hub.wire.lines import Line, Lines, widen
from requisite_hub.wire.messages import LARGE, Unreadable, parse, too_large

if sys.platform == "win32":
    from asyncio.windows_utils import Popen
else:
    from subprocess import Popen

# What a program needs to run and to reach the network, and nothing that it could sign in with.
INHERITED = frozenset(
    """HOME LOGNAME PATH SHELL TERM USER LANG LC_ALL LC_CTYPE TZ TMPDIR
    XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_RUNTIME_DIR REQUISITE_HUB_HOME
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT
    APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMFILES SYSTEMDRIVE
    SYSTEMROOT TEMP TMP USERNAME USERPROFILE""".split()  # noqa: SIM905
)
_GRACE = 1.0
"""Seconds to exit after stdin closes, and again after SIGTERM."""
_EXIT_CHECK = 1.0


class Process(Transport):
    def __init__(self, argv: list[str], env: Mapping[str, str], cwd: str | None, limit: int, log: ServerLog) -> None:
        self._argv, self._cwd, self._limit, self._log = argv, cwd, limit, log
        self._env = {name: value for name, value in os.environ.items() if name.upper() in INHERITED} | dict(env)
        self._child: subprocess.Popen[bytes] | None = None
        self._pipes: list[asyncio.BaseTransport] = []
        self._watching: asyncio.Task[None] | None = None
        self._output_ended = asyncio.Event()
        self._last_words: list[str] = []

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    async def open(self) -> None:
        loop = asyncio.get_running_loop()
        self._child = child = self._spawn()
        watchdog.watch(child.pid)
        replies = Lines(self._limit, self._read, self._overflowed, self._output_ended.set)
        errors = Lines(4000, self._complained, lambda head, _: self._complained(head + b" ..."), lambda: None)
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, child.stdin)
        self._pipes.append(self._stdin)
        self._pipes.append((await loop.connect_read_pipe(lambda: replies, child.stdout))[0])
        self._stderr, _ = await loop.connect_read_pipe(lambda: errors, child.stderr)
        self._pipes.append(self._stderr)
        self._watching = portal.spawn(self._watch(child))

    def _spawn(self) -> "subprocess.Popen[bytes]":
        command, *arguments = self._argv
        if self._cwd and not Path(self._cwd).is_dir():
            raise Unavailable(f"its working folder {self._cwd} does not exist. Correct its cwd.")
        path = self._env.get("PATH", os.defpath)
        has_folder = bool(Path(command).parent.name) or command.startswith((".", os.sep))
        found = shutil.which(str(Path(self._cwd or ".", command).absolute()) if has_folder else command, path=path)
        if not found:
            searched = f"from {Path(self._cwd or '.').absolute()}" if has_folder else f"in PATH ({path})"
            advice = "Put its arguments under args." if " " in command else "Install it, or give its full path."
            raise Unavailable(f"no command '{command}' was found {searched}. {advice}")
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            return Popen([found, *arguments], env=self._env, cwd=self._cwd, start_new_session=True, **pipes)
        except (OSError, ValueError) as error:
            raise Unavailable(f"'{command}' cannot be started: {error}") from error

    def send(self, message: Json, pending: Pending | None = None) -> None:
        if self._stdin.is_closing() or self._output_ended.is_set():
            raise Unavailable("it has closed its pipes")
        if self._stdin.get_write_buffer_size() > 4 * self._limit:
            raise Unavailable("it has stopped reading its input")
        self._stdin.write(encode(message) + b"\n")

    def _read(self, line: Line) -> None:
        if len(line) > LARGE and self._child and self._child.stdout:
            widen(self._child.stdout.fileno())
        try:
            message = parse(line)
        except Unreadable as error:
            self.receiver.unreadable(error, line := bytes(line))
            # A print with no newline puts its text in front of the next message.
            if not line.lstrip().startswith((b"{", b"[")) and (start := line.find(b"{")) > 0 and b'"jsonrpc"' in line:
                self._read(line[start:])
        else:
            self.receiver.received(message)

    def _overflowed(self, head: bytes, tail: bytes) -> None:
        self.receiver.unreadable(too_large(self._limit, head, tail), head)

    def _complained(self, line: Line) -> None:
        text = str(line, "utf-8", "replace").rstrip()
        self._last_words = [*self._last_words[-2:], text[:300]]
        if not self._log.write(text) and self._stderr.is_reading():
            # Reading a flood as fast as it comes would take the time of every other server.
            self._stderr.pause_reading()
            asyncio.get_running_loop().call_later(0.01, self._resume_stderr)

    def _resume_stderr(self) -> None:
        if not self._stderr.is_closing():
            self._stderr.resume_reading()

    async def _watch(self, child: "subprocess.Popen[bytes]") -> None:
        # A grandchild may hold the pipes open after the server has died, so the end of output is not enough.
        while child.poll() is None and not self._output_ended.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._output_ended.wait(), _EXIT_CHECK)
        await _until_exit(child, 0.1)
        await asyncio.sleep(0.005)  # Its last words may still be in the other pipe.
        code = child.poll()
        how = (
            "closed its output"
            if code is None
            else f"exited with code {code}"
            if code >= 0
            else f"was ended by signal {-code}"
        )
        self.receiver.ended(f"it {how}" + (f": {' | '.join(self._last_words)}" if self._last_words else ""))

    async def close(self) -> None:
        await portal.stop(self._watching)
        if (child := self._child) is None:
            return
        self._child = None
        try:
            if self._pipes and not self._stdin.is_closing():
                self._stdin.abort()
            await _until_exit(child, _GRACE)
            if _signal_group(child, signal.SIGTERM):
                await _until_exit(child, _GRACE, group=True)
        finally:
            _signal_group(child, getattr(signal, "SIGKILL", signal.SIGTERM))
            watchdog.forget(child.pid)
            for pipe in self._pipes:
                pipe.close()
        await _until_exit(child, _GRACE)


def _signal_group(child: "subprocess.Popen[bytes]", number: int) -> bool:
    """Whether anything in the group was there to receive it."""
    if sys.platform == "win32":
        return False  # Its job object ends the group.
    try:
        os.killpg(child.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


async def _until_exit(child: "subprocess.Popen[bytes]", seconds: float, *, group: bool = False) -> None:
    for _ in range(int(seconds / 0.01)):
        if child.poll() is not None and not (group and _signal_group(child, 0)):
            return
        await asyncio.sleep(0.01)
