"""An entry under `agents`."""

from pydantic import Field, PositiveInt

from requisite_hub.config.section import Names, Section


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
