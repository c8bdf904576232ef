"""A serving hub keeps its status in a file, so that `status` can show a hub which a host has started."""

import asyncio
import contextlib
import os
import sys
import time
from pathlib import Path

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json, decode, encode
from requisite_hub.core.context import CallContext
from requisite_hub.hub.status import HubStatus
from requisite_hub.upstream.environment import Environment

_HEARTBEAT = 20


def _folder() -> Path:
    return files.state_folder() / "hubs"


def serving_hubs() -> list[Json]:
    """The last report of each hub that is serving from this home folder."""
    reports = []
    for path in sorted(_folder().glob("*.json")):
        with contextlib.suppress(OSError, ValueError):
            report = decode(path.read_bytes())
            if time.time() - path.stat().st_mtime < 3 * _HEARTBEAT and _alive(report["pid"]):
                reports.append(report)
            else:
                path.unlink()
    return reports


def _alive(pid: int) -> bool:
    try:
        if sys.platform != "win32":  # There, signal 0 is Ctrl-C.
            os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


class StatusFile:
    def __init__(self, status: HubStatus, environment: Environment) -> None:
        self._status = status
        self._environment = environment
        self._reporting: asyncio.Task[None] | None = None

    @property
    def _path(self) -> Path:
        return _folder() / f"{self._environment.hub_id}.json"

    def start(self) -> None:
        if self._environment.serving:
            self._reporting = portal.spawn(self._report())

    async def _report(self) -> None:
        environment = self._environment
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
                }
                report = where | await self._status.report(CallContext())
                with contextlib.suppress(OSError):
                    files.write_private(self._path, encode(report))
                while not news.is_set():
                    with contextlib.suppress(OSError):
                        os.utime(self._path)
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(news.wait(), _HEARTBEAT)
        finally:
            unsubscribe()

    async def stop(self) -> None:
        if self._reporting:
            await portal.stop(self._reporting)
            self._path.unlink(missing_ok=True)
