"""The top-level keys about runs."""

from requisite_hub.config.section import Section


class RunKeys(Section):
    """The top-level keys about runs."""
