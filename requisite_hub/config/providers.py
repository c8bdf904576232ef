"""An entry under `providers`."""

from requisite_hub.config.section import Section, Text


class ProviderSettings(Section):
    base_url: str
    api_key: Text | None = None
    adapter: str = "chat"


class ModelKeys(Section):
    """The top-level keys about models."""

    providers: dict[str, ProviderSettings] = {}
