"""The files by which commands reach a hub that a host has started: its status, and requests to it."""

import asyncio
import contextlib
import os
import secrets
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.core.context import CallContext
from requisite_hub.errors import ConfigError, HubError
from requisite_hub.hub.status import HubStatus
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.pool import Pool

_HEARTBEAT = 20
_REQUEST_INTERVAL = 0.5
_ANSWER_SECONDS = 15


def _folder() -> Path:
    return files.state_folder() / "hubs"


def serving_hubs(config: Path | None = None) -> list[Json]:
    """Returns the last report of each hub that is serving from this home folder, or of those with this config."""
    reports = []
    for path in sorted(_folder().glob("*.json")):
        with contextlib.suppress(OSError, ValueError):
            report = decode(path.read_bytes())
            if time.time() - path.stat().st_mtime < 3 * _HEARTBEAT and _alive(report["pid"]):
                reports.append(report | {"id": path.stem})
            else:
                path.unlink()
    if config is None:
        return reports
    wanted = config.expanduser().resolve()
    return [report for report in reports if report["config"] and Path(report["config"]).resolve() == wanted]


def request_restart(hub_id: str, server: str) -> Path:
    """Asks a serving hub to restart a server. The hub removes the returned file when it has done so."""
    path = _folder() / hub_id / f"{secrets.token_hex(8)}.restart"
    files.write_private(path, encode(server))
    return path


async def request_dashboard(hub_id: str, token: str) -> int:
    """Asks a serving hub to open a port for whoever has this token, and returns the port."""
    request = _folder() / hub_id / f"{secrets.token_hex(8)}.dashboard"
    reply = request.with_suffix(".reply")
    files.write_private(request, encode(token))
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            while not reply.exists():
                await asyncio.sleep(0.05)
        answer = decode(reply.read_bytes())
    except TimeoutError:
        raise HubError("The hub does not answer. If it is of an older version, restart its host.") from None
    finally:
        request.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)
    if "error" in answer:
        raise HubError(answer["error"])
    return int(answer["port"])


def _alive(pid: int) -> bool:
    try:
        if sys.platform != "win32":  # There, signal 0 is Ctrl-C.
            os.kill(pid, 0)
    except (ProcessLookupError, PermissionError):  # Another user's process has taken the number.
        return False
    return True


class StatusFile:
    def __init__(
        self,
        status: HubStatus,
        environment: Environment,
        pool: Pool,
        *,
        open_dashboard: Callable[[str], Awaitable[int]],
    ) -> None:
        self._open_dashboard = open_dashboard
        self._status = status
        self._environment = environment
        self._pool = pool
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def _path(self) -> Path:
        return _folder() / f"{self._environment.hub_id}.json"

    def start(self) -> None:
        if self._environment.serving:
            self._tasks = [portal.spawn(self._report()), portal.spawn(self._take_requests())]

    async def _take_requests(self) -> None:
        requests = self._path.with_suffix("")
        while True:
            await asyncio.sleep(_REQUEST_INTERVAL)
            for path in requests.glob("*"):
                with contextlib.suppress(OSError, ValueError):
                    if path.suffix == ".restart":
                        self._restart(decode(path.read_bytes()))
                        path.unlink()
                    elif path.suffix == ".dashboard":
                        await self._answer_dashboard(path)

    async def _answer_dashboard(self, request: Path) -> None:
        token = decode(request.read_bytes())
        request.unlink()
        try:
            answer: Json = {"port": await self._open_dashboard(token)}
        except HubError as error:
            answer = {"error": str(error)}
        files.write_private(request.with_suffix(".reply"), encode(answer))

    def _restart(self, name: str) -> None:
        with contextlib.suppress(ConfigError):  # It has left the config since the command looked.
            self._pool.restart(name)

    async def _report(self) -> None:
        environment = self._environment
        folder = str(Path.cwd())
        news = asyncio.Event()
        unsubscribe = environment.events.subscribe(lambda _: news.set(), "server", "config", "tool_changed")
        try:
            while True:
                await asyncio.sleep(0.3)  # Servers start and fail in bursts.
                news.clear()
                where = {
                    "pid": os.getpid(),
                    "config": environment.config.path and str(environment.config.path),
                    "state": str(environment.config.state),
                    "folder": folder,
                }
                report = where | await self._status.report(CallContext())
                with contextlib.suppress(OSError):
                    files.write_private(self._path, encode(report))
                while not news.is_set():
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(news.wait(), _HEARTBEAT)
                    try:
                        os.utime(self._path)
                    except OSError:  # A reader took the hub for dead, as it may after the machine has slept.
                        news.set()
        finally:
            unsubscribe()

    async def stop(self) -> None:
        if self._tasks:
            await portal.stop(*self._tasks)
            self._path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                self._path.with_suffix("").rmdir()
