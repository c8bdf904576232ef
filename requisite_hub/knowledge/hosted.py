"""Embeddings from a provider, through its own SDK. Keys and addresses are found as for its chat models."""

import asyncio
import re
from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

from requisite_hub._runtime import files, portal
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import expand
from requisite_hub.core.charges import admit_charge
from requisite_hub.core.usage import Usage
from requisite_hub.errors import ConfigError
from requisite_hub.knowledge.embedder import Embedder
from requisite_hub.models.endpoint import Endpoint
from requisite_hub.models.estimates import tokens_of
from requisite_hub.models.messages import Message
from requisite_hub.models.prices import Tariff, tariff
from requisite_hub.models.providers import Providers

if TYPE_CHECKING:
    import openai
    from google import genai

Client = TypeVar("Client")
Rows = list[list[float]]
_LONGEST_WAIT = 120
_PREFIXES = {
    r"gemini-embedding-[2-9]|embeddinggemma": ("task: search result | query: ", "title: none | text: "),
    r"nomic-embed-text": ("search_query: ", "search_document: "),
    r"\be5-(small|base|large)(?!-instruct)": ("query: ", "passage: "),
}
"""What these models were trained to find before a query, and before a document."""


def hosted_embedder(provider: str, model: str, config: Config) -> Embedder:
    adapter = Providers(config).settings(provider).adapter
    if adapter == "anthropic" or not model:
        raise ConfigError(f"'{provider}:{model}' makes no embeddings. Name such as openai:text-embedding-3-small.")
    return (GeminiEmbedder if adapter == "gemini" or provider == "vertex" else OpenAIEmbedder)(provider, model, config)


class _Hosted(Embedder, Generic[Client]):
    def __init__(self, provider: str, model: str, config: Config) -> None:
        self._provider, self._model, self._variables = provider, model, config.variables
        self._settings = Providers(config).settings(provider)
        self._timeout = min(self._settings.timeout, _LONGEST_WAIT)
        self._client: Client | None = None
        self.id = f"{provider}:{model}"
        if (entry := config.settings.providers.get(provider)) and entry.base_url:
            # Another host may mean another model by the same name.
            self.id += f"@{files.fingerprint(expand(entry.base_url, config.variables).rstrip('/'))[:8]}"
        self._prefixes = next((pair for name, pair in _PREFIXES.items() if re.search(name, model.lower())), None)
        if self._prefixes:
            self.id += "+task"

    @abstractmethod
    def _connect(self, endpoint: Endpoint) -> Client: ...

    @abstractmethod
    async def _ask(self, client: Client, texts: list[str], query: bool) -> tuple[Rows, int | None]:
        """Returns the vectors, and the tokens if the provider has counted them."""

    async def vectors(self, texts: list[str], query: bool) -> Rows:
        if self._client is None:
            endpoint = Endpoint.resolve(self._provider, self._model, self._settings, self._variables)
            client = await portal.in_thread(self._connect, endpoint)  # An SDK takes a second to import.
            await portal.in_thread(lambda: self._tariff)  # So does the table of prices.
            self._client = self._client or client
        if self._prefixes:
            texts = [self._prefixes[0 if query else 1] + text for text in texts]
        return await portal.hop(self._ask_and_charge(self._client, texts, query))

    @cached_property
    def _tariff(self) -> Tariff | None:
        return tariff(self._settings, self._model)

    async def _ask_and_charge(self, client: Client, texts: list[str], query: bool) -> Rows:
        model = f"{self._provider}:{self._model}"
        price = self._tariff
        charge = await admit_charge("embeddings", unpriced=None if price else model)

        def record(tokens: int | None) -> None:
            if charge:
                usage = Usage(tokens or tokens_of([Message("user", text) for text in texts]))
                charge.record(model, usage, price(usage) if price else None)

        try:
            rows, tokens = await self._ask(client, texts, query)
        except asyncio.CancelledError:
            record(None)  # The provider has read it all the same.
            raise
        record(tokens)
        return rows


class OpenAIEmbedder(_Hosted["openai.AsyncOpenAI"]):
    """OpenAI, and any host that has its /embeddings."""

    batch = 32  # Chunks of the largest size stay under OpenAI's 300,000 tokens a request.

    def _connect(self, endpoint: Endpoint) -> "openai.AsyncOpenAI":
        from requisite_hub.models.openai_client import openai_client

        client = openai_client(endpoint, timeout=self._timeout, max_retries=self._settings.retries)
        client.embeddings  # noqa: B018  (It loads on first use, which should be here, off the loop.)
        return client

    async def _ask(self, client: "openai.AsyncOpenAI", texts: list[str], query: bool) -> tuple[Rows, int | None]:
        # The SDK asks for base64, which not every compatible host has.
        options = {} if "OPENAI_API_KEY" in self._settings.key_variables else {"encoding_format": "float"}
        answer = await client.embeddings.create(model=self._model, input=texts, **options)  # type: ignore[arg-type]
        rows = [row.embedding for row in sorted(answer.data, key=lambda row: row.index or 0)]
        return rows, answer.usage.prompt_tokens if answer.usage else None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()


class GeminiEmbedder(_Hosted["genai.Client"]):
    def _connect(self, endpoint: Endpoint) -> "genai.Client":
        from google.genai import types

        from requisite_hub.models.gemini_client import gemini_client

        retries = types.HttpRetryOptions(attempts=self._settings.retries + 1)
        return gemini_client(endpoint, timeout=round(self._timeout * 1000), retry_options=retries)

    async def _ask(self, client: "genai.Client", texts: list[str], query: bool) -> tuple[Rows, int | None]:
        from google.genai import types

        # Given bare strings, the SDK makes one content of them all, and so gets one vector.
        contents: list[types.ContentUnion] = [types.Content(parts=[types.Part(text=text)]) for text in texts]
        task = "RETRIEVAL_QUERY" if query else "RETRIEVAL_DOCUMENT"
        options = types.EmbedContentConfig(task_type=None if self._prefixes else task)
        rows: Rows = []
        # On Vertex, Gemini's models take one text in a request.
        for some in [[content] for content in contents] if client.vertexai and "gemini" in self._model else [contents]:
            answer = await client.aio.models.embed_content(model=self._model, contents=some, config=options)
            rows += [row.values or [] for row in answer.embeddings or ()]
        return rows, None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aio.aclose()
