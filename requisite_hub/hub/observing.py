"""Wires in what watches the hub."""

from requisite_hub.core.tools import Toolset
from requisite_hub.hub.part import Part
from requisite_hub.policy.observed import Observed


class Observing(Part):
    def wrap(self, toolset: Toolset) -> Toolset:
        return Observed(toolset, self.engine.events)
