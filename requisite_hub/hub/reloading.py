"""Puts a saved config, `.env`, imported file or pin into effect while the hub runs."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.config.loading import Config
from requisite_hub.errors import HubError, describe
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.pool import Pool

_INTERVAL = 0.3
"""Looking at a few files costs less than watching their folders, and also works through links and network mounts."""

Stamps = dict[Path, tuple[int, int, int] | None]


def _stamps(*paths: Path) -> Stamps:
    stamps: Stamps = {}
    for path in paths:
        try:
            facts = path.stat()
            stamps[path] = facts.st_mtime_ns, facts.st_size, facts.st_ino
        except OSError:
            stamps[path] = None
    return stamps


class Reloading:
    def __init__(
        self,
        environment: Environment,
        pool: Pool,
        *,
        configure: Callable[[Config], None],
        set_up: Callable[[Config], None],
    ) -> None:
        """`set_up` runs the modules that have not run yet."""
        self._environment = environment
        self._pool = pool
        self._configure = configure
        self._set_up = set_up
        self._watching: asyncio.Task[None] | None = None
        self._read = self._files()

    def _files(self) -> Stamps:
        config = self._environment.config
        return _stamps(config.path, config.folder / ".env", *config.imported) if config.path else {}

    def _pins(self) -> Stamps:
        return _stamps(*(server.pins.path for server in self._pool.external if server.settings.pin))

    def start(self) -> None:
        self._watching = portal.spawn(self._watch())

    async def _watch(self) -> None:
        last, pins = self._read, self._pins()
        while True:
            await asyncio.sleep(_INTERVAL)
            now = self._files()
            # Only once it has stood still, since an editor may empty a file before it writes it.
            if now != self._read and now == last:
                self._read = now
                await self._reload()
            last = now
            if pins != (pins := self._pins()):
                self._environment.changed("tools")

    async def _reload(self) -> None:
        environment = self._environment
        try:
            assert environment.config.path is not None
            config = await portal.in_thread(Config.load, environment.config.path)
            if config.document and config.document.data is None:
                raise HubError(f"{config.path} is empty.")
            # A host may rewrite an imported file often, for reasons of its own.
            said = [(each.settings, each.variables, each.warnings) for each in (environment.config, config)]
            if said[0] == said[1] and "config" not in environment.problems:
                return
            self._configure(config)
            await portal.in_thread(self._set_up, config)
        except Exception as error:
            environment.problems["config"] = (
                f"The saved config has a fault, so the last good one stays: {describe(error)}"
            )
            log.error("%s", environment.problems["config"], exc_info=not isinstance(error, HubError))
        else:
            environment.problems.pop("config", None)
        environment.events.emit("config", problem=environment.problems.get("config"))
        for kind in ("prompts", "resources"):
            environment.changed(kind)

    async def stop(self) -> None:
        await portal.stop(self._watching)
