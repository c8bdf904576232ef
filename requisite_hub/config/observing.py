"""The top-level keys about watching the hub."""

from requisite_hub.config.section import Section


class ObservingKeys(Section):
    """The top-level keys about watching the hub."""
