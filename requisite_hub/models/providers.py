"""Turns `provider:model` into a model."""

from collections.abc import Sequence

from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from requisite_hub.core import plugins
from requisite_hub.core.errors import ConfigError, did_you_mean
from requisite_hub.models.messages import Model

Wanted = str | Model | Sequence[str | Model] | None


class Providers:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._models: dict[str, Model] = {}

    def model(self, wanted: "Wanted", provider: str | None = None) -> Model:
        """The model with retries, rate limit, fallback and pricing. None is the one that `MODEL` names."""
        if isinstance(wanted, Model):
            return wanted
        if not isinstance(wanted, str):
            raise ConfigError("Name a model, as provider:model.")
        if wanted not in self._models:
            provider, _, name = wanted.partition(":")
            known = self._config.settings.providers
            if provider not in known or not name:
                hint = did_you_mean(provider, known) or " Declare it under providers, with its base_url."
                raise ConfigError(f"Model '{wanted}' is not provider:model with a known provider.{hint}")
            settings = expand(known[provider].model_dump(), self._config.variables)
            adapter = plugins.registered("adapters")[settings["adapter"]].load()
            self._models[wanted] = adapter(name, settings["base_url"], settings["api_key"])
        return self._models[wanted]
