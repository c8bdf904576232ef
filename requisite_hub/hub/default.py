"""The hub that serves agents and workflows which were given none. It has the built-ins and nothing else."""

import functools

from requisite_hub.hub.hub import Hub


@functools.cache
def default_hub() -> Hub:
    hub = Hub()
    hub.engine.shared.home.is_default = True
    return hub
