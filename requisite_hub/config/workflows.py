"""An entry under `workflows`."""

from typing import Literal

from requisite_hub.config.section import Names, Section


class WorkflowSettings(Section):
    agents: Names
    strategy: Literal["sequential"] = "sequential"
    description: str = ""


class WorkflowKeys(Section):
    """The top-level keys about workflows."""

    workflows: dict[str, WorkflowSettings] = {}
