"""Stands in until the wiring imports `namespace.resources`."""

from requisite_hub.namespace import resources
from requisite_hub.policy.guard import Guard


class Resources(resources.Resources):
    def __init__(self, guard: Guard) -> None:
        super().__init__(guard.namespace, lambda context: guard.view(context).entries.values())
