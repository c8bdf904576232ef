"""The features of a hub, in the order in which they are configured and started."""

from requisite_hub.hub.access import Access
from requisite_hub.hub.agents import Agents
from requisite_hub.hub.knowledge import Knowledge
from requisite_hub.hub.limiting import Limiting
from requisite_hub.hub.observing import Observing
from requisite_hub.hub.part import Part
from requisite_hub.hub.prompts import PromptTemplates
from requisite_hub.hub.reloading import Reloading
from requisite_hub.hub.searching import Searching
from requisite_hub.hub.status import Status
from requisite_hub.hub.status_file import StatusFile
from requisite_hub.hub.workflows import Workflows
from requisite_hub.runs.service import Runs

# Wrappers stack in this order too, around the guard. A call meets the last one first: it is observed even if a limit
# refuses it, and counted against the limits even if the profile does.
PARTS: tuple[type[Part], ...] = (
    Status,
    Access,
    Reloading,
    StatusFile,
    PromptTemplates,
    Knowledge,
    Agents,
    Workflows,
    Runs,
    Limiting,
    Observing,
    Searching,
)
