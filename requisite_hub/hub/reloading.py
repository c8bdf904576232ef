"""Puts a saved config, `.env`, imported file or pin into effect while the hub runs."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.redaction import log
from requisite_hub.config import keychain
from requisite_hub.config.document import ConfigDocument, read_text
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import read_variables
from requisite_hub.errors import HubError, describe
from requisite_hub.upstream.environment import Environment
from requisite_hub.upstream.pool import Pool

_INTERVAL = 0.3
"""Looking at a few files costs less than watching their folders, and also works through links and network mounts."""


def _said(config: Config) -> tuple[object, ...]:
    return config.settings, config.variables, config.warnings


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
        self._watching: list[asyncio.Task[None]] = []
        self._read = self._files()

    def _files(self) -> dict[Path, files.Stamp]:
        config = self._environment.config
        paths = [config.path, config.folder / ".env", *config.imported] if config.path else []
        return {path: files.stamp(path) for path in paths}

    def start(self) -> None:
        self._watching = [portal.spawn(self._watch_files()), portal.spawn(self._watch_pins())]

    async def _watch_files(self) -> None:
        last = self._read
        while True:
            await asyncio.sleep(_INTERVAL)
            now = self._files()
            # Only once it has stood still, since an editor may empty a file before it writes it.
            if now != self._read and now == last:
                path = self._environment.config.path
                is_own_file = path is not None and now.get(path) != self._read.get(path)
                self._read = now
                await self._reload(is_own_file=is_own_file)
            last = now

    async def _watch_pins(self) -> None:
        """Apart from the files, so that a silent store holds up no reload."""
        while True:
            await asyncio.sleep(_INTERVAL)
            for server in list(self._pool.external):
                await server.refresh_pins()

    async def _reload(self, *, is_own_file: bool) -> None:
        environment = self._environment
        try:
            assert environment.config.path is not None
            config = await portal.in_thread(Config.load, environment.config.path, environment.config.overrides)
            if config.document and config.document.data is None:
                raise HubError(f"{config.path} is empty.")
            if is_own_file and config.document and "${keyring:" in config.document.text:
                await portal.in_thread(keychain.read_afresh)  # `secret set` touches the file to have this done.
            elif _said(environment.config) == _said(config) and "config" not in environment.problems:
                # A host may rewrite an imported file often, for reasons of its own.
                return
            self._configure(config)
            await portal.in_thread(self._set_up, config)
        except Exception as error:
            less = ", less the rights that it takes away" if await self._take_rights_away() else ""
            problem = f"The saved config has a fault, so the last good one stays{less}: {describe(error)}"
            environment.problems["config"] = problem
            log.error("%s", problem, exc_info=not isinstance(error, HubError))
        else:
            environment.problems.pop("config", None)
        environment.events.emit("config", problem=environment.problems.get("config"))
        for kind in ("prompts", "resources"):
            environment.changed(kind)

    async def _take_rights_away(self) -> bool:
        """A slip in one part of the file must not keep a removed token or a new `deny` from taking effect."""
        good = self._environment.config

        def read() -> Config:
            from requisite_hub.config.salvaging import salvaged
            from requisite_hub.config.tightening import tightened

            assert good.path is not None
            faults: list[str] = []
            variables = read_variables(good.folder, faults)
            text = read_text(good.path)
            try:
                written = ConfigDocument.parse(good.path, text).data
            except HubError:
                written = salvaged(text, good.document and good.document.data)
            return tightened(good, written, good.variables if faults else variables)

        try:
            config = await portal.in_thread(read)
            if config.settings == good.settings:
                return False
            self._configure(config)
        except HubError:
            return False  # Nothing can be read from it.
        return True

    async def stop(self) -> None:
        await portal.stop(*self._watching)
