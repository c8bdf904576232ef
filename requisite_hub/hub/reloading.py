"""Puts a saved config, `.env`, imported file or pin into effect while the hub runs."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.config.loading import Config
from requisite_hub.errors import HubError, describe
from requisite_hub.hub.part import Part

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


class Reloading(Part):
    set_up: Callable[[Config], None]
    """Runs the modules that have not run yet."""
    _watching: asyncio.Task[None] | None = None
    _read: Stamps

    def _files(self) -> Stamps:
        config = self.engine.config
        return _stamps(config.path, config.folder / ".env", *config.imported) if config.path else {}

    def _pins(self) -> Stamps:
        return _stamps(*(server.pins.path for server in self.engine.pool.external if server.settings.pin))

    def configure(self, config: Config) -> None:
        if not hasattr(self, "_read"):
            self._read = self._files()

    async def start(self) -> None:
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
                self.engine.changed("tools")

    async def _reload(self) -> None:
        engine = self.engine
        try:
            assert engine.config.path is not None
            config = await portal.in_thread(Config.load, engine.config.path)
            if config.document and config.document.data is None:
                raise HubError(f"{config.path} is empty.")
            # A host may rewrite an imported file often, for reasons of its own.
            said = [(each.settings, each.variables, each.warnings) for each in (engine.config, config)]
            if said[0] == said[1] and "config" not in engine.problems:
                return
            engine.configure(config)
            await portal.in_thread(self.set_up, config)
        except Exception as error:
            engine.problems["config"] = f"The saved config has a fault, so the last good one stays: {describe(error)}"
            log.error("%s", engine.problems["config"], exc_info=not isinstance(error, HubError))
        else:
            engine.problems.pop("config", None)
        engine.events.emit("config", problem=engine.problems.get("config"))
        for kind in ("prompts", "resources"):
            engine.changed(kind)

    async def stop(self) -> None:
        await portal.stop(self._watching)
