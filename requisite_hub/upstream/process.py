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
from requisite_hub._runtime.codec import Json
from requisite_hub.errors import Unavailable
from requisite_hub.upstream import batch_files, salvage, watchdog
from requisite_hub.upstream.logs import ServerLog
from requisite_hub.upstream.problems import quoting
from requisite_hub.upstream.throttle import Throttle
from requisite_hub.upstream.transport import Pending, Transport
from requisite_hub.wire.line_writer import LineWriter
from requisite_hub.wire.lines import Line, Lines, widen
from requisite_hub.wire.messages import LARGE, Unreadable, parse, too_large

if sys.platform == "win32":
    from asyncio.windows_utils import Popen
else:
    from subprocess import Popen

_GRACE = 1.0
"""Seconds to exit after stdin closes, and again after SIGTERM."""
_EXIT_CHECK = 1.0
_OPEN_BRACE = ord("{")


class Process(Transport):
    def __init__(self, argv: list[str], env: Mapping[str, str], cwd: str | None, limit: int, log: ServerLog) -> None:
        self._argv = argv
        self._env = env
        self._cwd = cwd
        self._limit = limit
        self._log = log
        self._throttle = Throttle()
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
        self._writer = LineWriter(self._write)
        self._stdout, _ = await loop.connect_read_pipe(lambda: replies, child.stdout)
        self._pipes.append(self._stdout)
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
            command_line: str | list[str] = [found, *arguments]
            if sys.platform == "win32" and batch_files.is_batch_file(found):
                command_line = batch_files.command_line(found, arguments)
            return Popen(command_line, env=self._env, cwd=self._cwd, start_new_session=True, **pipes)
        except (OSError, ValueError) as error:
            raise Unavailable(f"'{command}' cannot be started: {error}") from error

    def send(self, message: Json, pending: Pending | None = None) -> None:
        if self._stdin.is_closing() or self._output_ended.is_set():
            if self.version is None:
                return  # It is on its way out, and its exit will say why.
            raise Unavailable("it has closed its pipes")
        if self._stdin.get_write_buffer_size() > 4 * self._limit:
            raise Unavailable("it has stopped reading its input")
        self._writer.send(message)

    def _write(self, data: bytes | memoryview) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    def _read(self, line: Line) -> None:
        if len(line) > LARGE and self._child and self._child.stdout:
            widen(self._child.stdout.fileno())
        awaited = self._take(line) if line[0] == _OPEN_BRACE else self._take_from_text(bytes(line))
        if not awaited and self._throttle.count(len(line)) and self._stdout.is_reading():
            self._stdout.pause_reading()
            asyncio.get_running_loop().call_soon(self._resume_output)

    def _resume_output(self) -> None:
        """The pause is measured only now, when all the lines that came together have been counted."""
        asyncio.get_running_loop().call_later(self._throttle.owed, _resume, self._stdout)

    def _take(self, line: Line) -> bool:
        try:
            message = parse(line)
        except Unreadable as error:
            found = salvage.messages_in(bytes(line), error)
            for message in found:
                self.receiver.received(message)
            if not found:
                self.receiver.unreadable(error, bytes(line[:200]))
            return False
        return self.receiver.received(message)

    def _take_from_text(self, line: bytes) -> bool:
        start = line.find(b"{")
        if start >= 0 and line[:start].strip() in (b"", b"["):
            return self._take(line)
        self._log.write(f"[hub] skipped output that is no message: {line[:200].decode(errors='replace')}")
        # A print with no newline puts its text in front of the next message.
        return start > 0 and b'"jsonrpc"' in line and self._take(line[start:])

    def _overflowed(self, head: bytes, tail: bytes) -> None:
        self.receiver.unreadable(too_large(self._limit, head, tail), head)

    def _complained(self, line: Line) -> None:
        text = str(line, "utf-8", "replace").rstrip()
        self._last_words = [*self._last_words[-2:], text[:300]]
        if not self._log.write(text) and self._stderr.is_reading():
            self._stderr.pause_reading()
            asyncio.get_running_loop().call_later(0.01, _resume, self._stderr)

    async def _watch(self, child: "subprocess.Popen[bytes]") -> None:
        # A grandchild may hold the pipes open after the server has died, so the end of output is not enough.
        while child.poll() is None and not self._output_ended.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._output_ended.wait(), _EXIT_CHECK)
        await _until_exit(child, 0.1)
        await asyncio.sleep(0.005)  # Its last words may still be in the other pipe.
        code = child.poll()
        if code is None:
            how = "it closed its output"
        elif code >= 0:
            how = f"it exited with code {code}"
        else:
            how = f"it was ended by signal {-code}"
        self.receiver.ended(quoting(how, " | ".join(self._last_words)))

    async def close(self) -> None:
        await portal.stop(self._watching)
        if (child := self._child) is None:
            return
        self._child = None
        try:
            if self._pipes and not self._stdin.is_closing():
                self._writer.flush()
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


def _resume(pipe: asyncio.ReadTransport) -> None:
    if not pipe.is_closing():
        pipe.resume_reading()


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
