"""An entry under `agents`."""

from typing import TYPE_CHECKING

from pydantic import Field, PositiveInt

from requisite_hub.config.section import Names, Section
from requisite_hub.config.variables import expand

if TYPE_CHECKING:
    from requisite_hub.config.loading import Config


class AgentSettings(Section):
    model: str
    description: str = ""
    instructions: str = ""
    requires: Names = Field(default_factory=list)
    max_iterations: PositiveInt = 10


class AgentKeys(Section):
    """The top-level keys about agents."""

    agents: dict[str, AgentSettings] = {}
    store: str | None = None

    def store_url(self, config: "Config") -> str:
        if self.store is None:
            return f"sqlite:///{config.state / 'hub.db'}"
        url: str = expand(self.store, config.variables, "store")
        path = url.removeprefix("sqlite:///")
        return url if path in (url, ":memory:") else f"sqlite:///{config.resolve(path)}"
