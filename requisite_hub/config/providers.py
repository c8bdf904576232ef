"""Entries under `providers` and `prompts`."""

from typing import Literal, Self

from pydantic import JsonValue, NonNegativeFloat, NonNegativeInt, model_validator

from requisite_hub.config.section import Fault, Names, Seconds, Section, Text


class Price(Section):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


InputKind = Literal["image", "pdf", "audio"]


class ModelProfile(Section):
    """What a model accepts. The defaults are those of a model that nothing is known of."""

    temperature: bool = True
    temperature_while_reasoning: bool = True
    default_temperature: bool = True
    """Whether it is sent `TEMPERATURE`."""
    efforts: list[str] | None = None
    """The levels of `effort` that it has. None lets any through."""
    reasons_by_default: bool = False
    tools_while_reasoning: bool = True
    """If not, reasoning is turned off in a request that has tools."""
    required: bool = True
    """Whether `tool_choice` may be `required`."""
    required_while_reasoning: bool = True
    tool_choice_none: bool = True
    """Whether it heeds that choice. If not, such a request goes without its tools."""
    output_schema: bool = True
    """If not, an answer's type is asked for in words."""
    most_unions: NonNegativeInt | None = None
    """How many unions an enforced schema may have."""
    inputs: list[InputKind] = ["image", "pdf", "audio"]
    urls: list[InputKind] = ["image", "pdf", "audio"]
    """The kinds of input that the host fetches from a URL."""
    result_files: bool = True
    """Whether a tool's result may bring images, PDFs and audio."""
    moved_thinking: bool = True
    """Whether its thinking may go back after something before it has changed."""
    adaptive_thinking: bool = True
    """If not, `effort` becomes a budget of thinking tokens on Anthropic's API."""
    encrypted_reasoning: bool = True
    reasoning_summary: bool = True
    missing_reasoning_content: bool = True
    """If not, each of the assistant's turns gets that key, though it be empty."""
    unsigned_calls: Literal["as_is", "placeholder", "text"] = "as_is"
    """How calls that Gemini has not signed are sent."""
    repeated_call_ids: bool = True
    short_call_ids: bool = False
    user_after_tool: bool = True
    """If not, a turn of the assistant's is put between the two."""
    stream_options: bool = True
    cache_control: bool = True
    max_completion_tokens: bool = False
    """Whether that is its name for `max_tokens`."""
    pdf_part: Literal["file", "document_url", "input_file"] = "file"
    """The type of a PDF's part on Chat Completions: OpenAI's, Mistral's or Requesty's."""
    bearer: bool = False
    """Whether the key goes in `Authorization` on Anthropic's API."""


class ProviderSettings(Section):
    """A preset is one of these too. An entry of a preset's name changes the keys that it gives."""

    base_url: str | None = None
    api_key: Text | None = None
    key_variables: Names = []
    """Where to look for the key if there is no `api_key`. If there are any, a key is needed."""
    identity: Literal["aws", "azure", "google"] | None = None
    """The cloud whose own sign-in is used in place of a key."""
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
    """Keys to merge into each request's body. One whose value is null is left out of it."""
    accepts: dict[str, ModelProfile] = {}
    """By pattern of the model's name: where it differs from the built-in table."""
    cache: Names = []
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
