"""Entries under `providers` and `prompts`."""

from typing import Literal, Self

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, model_validator

from requisite_hub.config.section import Fault, Names, Seconds, Section, Text


class Price(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ProviderSettings(Section):
    """A preset is one of these too. An entry of a preset's name changes the keys that it gives."""

    base_url: str | None = None
    api_key: Text | None = None
    key_variables: Names = Field(default_factory=list)
    """Where to look for the key if there is no `api_key`. If there are any, a key is needed."""
    adapter: str = "chat"
    headers: dict[str, Text] = {}
    default_model: str | None = None
    timeout: Seconds = 600
    retries: NonNegativeInt = 2
    rate_limit_rpm: NonNegativeInt | None = None
    rate_limit_max_wait: NonNegativeFloat | None = None
    rate_limit_store: str | None = None
    prices: dict[str, Price] = {}
    """By pattern of the model's name."""
    priced_as: str | None = None
    """The provider's id in genai-prices."""
    extra: dict[str, JsonValue] = {}
    cache: Names = Field(default_factory=list)
    """Patterns of the models for which prompt caching must be asked for."""
    quirks: list[Literal["bearer", "max_completion_tokens", "no_stream_options", "short_call_ids"]] = []


class PromptMessage(Section):
    role: Literal["system", "user", "assistant"]
    content: str


class PromptSettings(Section):
    template: str | None = None
    messages: list[PromptMessage] | None = None
    description: str = ""
    defaults: dict[str, Text] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: object) -> object:
        return {"template": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.template is None) == (not self.messages):
            raise Fault("give either template or messages.")
        return self


class ModelKeys(Section):
    """The top-level keys about models."""

    providers: dict[str, ProviderSettings] = {}
    prompts: dict[str, PromptSettings] = {}
