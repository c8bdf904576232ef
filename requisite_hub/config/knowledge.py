"""The top-level keys about knowledge bases."""

from requisite_hub.config.section import Section


class KnowledgeKeys(Section):
    """The top-level keys about knowledge bases."""
