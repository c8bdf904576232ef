"""Wires the limits onto the path of calls."""

from requisite_hub.config.loading import Config
from requisite_hub.core.tools import Toolset
from requisite_hub.hub.part import Part
from requisite_hub.policy.limited import Limited


class Limiting(Part):
    def wrap(self, toolset: Toolset) -> Toolset:
        self._limited = Limited(toolset)
        return self._limited

    def configure(self, config: Config) -> None:
        self._limited.limits = config.settings.limits
