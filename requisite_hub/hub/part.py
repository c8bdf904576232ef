"""A feature that the engine wires in."""

from typing import TYPE_CHECKING

from requisite_hub.config.loading import Config
from requisite_hub.core.tools import Toolset

if TYPE_CHECKING:
    from requisite_hub.hub.engine import Engine
    from requisite_hub.serving.application import Application


class Part:
    """Every method runs on the hub's loop. A part that the config does not use must import nothing heavy."""

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine

    def wrap(self, toolset: Toolset) -> Toolset:
        """Put a wrapper on the one path that all calls take. Called once."""
        return toolset

    def configure(self, config: Config) -> None:
        """Take the config, at first and on each reload. After a `ConfigError` the last good one is given again."""

    def adopt(self, thing: object) -> bool:
        """Take something given to `hub.add` that is no tool, if it is this part's kind."""
        return False

    async def start(self) -> None:
        """The hub is starting, perhaps not for the first time. Requests wait for this, so it must be quick."""

    def mount(self, application: "Application") -> None:
        """The hub is about to serve HTTP."""

    async def stop(self) -> None:
        """The hub is closing. Its servers still run."""
