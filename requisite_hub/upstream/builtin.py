"""A built-in server, run inside the hub."""

import inspect
import typing
from typing import Any

from pydantic import TypeAdapter, ValidationError

from requisite_hub._runtime import plugins
from requisite_hub._runtime.arguments import Arguments, parsed
from requisite_hub._runtime.codec import Json
from requisite_hub.config.variables import expand
from requisite_hub.core.context import CallContext
from requisite_hub.core.results import Result
from requisite_hub.core.tools import Tool, call_local
from requisite_hub.errors import ConfigError, Unavailable, describe
from requisite_hub.tools.builtins import BuiltinSetup
from requisite_hub.upstream.catalog import Catalog
from requisite_hub.upstream.problems import Detailed, shown_to
from requisite_hub.upstream.server import Server, State


class BuiltinServer(Server):
    _tools: dict[str, Tool] | None = None
    _catalog: Catalog | None = None
    _problem: str | None = None

    def start(self, context: CallContext) -> None:
        if self._tools is not None:
            return
        self._tools = {}
        try:
            self._tools = {tool.name: tool for tool in self._build()}
            self._catalog = Catalog({"tools": [tool.definition for tool in self._tools.values()]})
        except Exception as error:
            self._problem = Detailed(describe(error), "it could not start")
            self.log.note(self._problem)

    def _build(self) -> list[Tool]:
        config = self.environment.config
        build = plugins.registered("servers")[self.settings.builtin or ""].load()
        setup = BuiltinSetup.of(config, self.name, serving=self.environment.serving)
        hints = typing.get_type_hints(inspect.unwrap(build), include_extras=True)
        options = expand(self.settings.options, config.variables)
        return list(build(setup, **{key: _checked(key, hints.get(key, Any), value) for key, value in options.items()}))

    def catalog(self, context: CallContext) -> Catalog | None:
        self.start(context)
        return self._catalog

    def state(self, context: CallContext) -> tuple[State, str | None]:
        self.start(context)
        return ("down", shown_to(context, self._problem)) if self._problem else ("ready", None)

    async def settled(self, context: CallContext, grace: float | None = None) -> None:
        self.start(context)

    async def call(self, tool: Json, arguments: Arguments, context: CallContext, *, wait_for_start: bool) -> Result:
        _, problem = self.state(context)
        if not self._tools:
            raise Unavailable(problem)
        local = self._tools[tool["name"]]
        timeout = self.settings.timeout or local.timeout or self.timeout
        return await call_local(local, parsed(arguments), context, timeout)

    def restart(self) -> None:
        self._tools = self._catalog = self._problem = None
        self.environment.changed("tools")

    async def close(self, *, drain: bool = False) -> None:
        """It holds nothing between calls."""


def _checked(key: str, hint: Any, value: object) -> object:
    """So that `write: "no"` is not taken for true."""
    try:
        return TypeAdapter(hint).validate_python(value)
    except ValidationError as error:
        raise ConfigError(f"its option '{key}' is wrong: {error.errors()[0]['msg']}.") from error
