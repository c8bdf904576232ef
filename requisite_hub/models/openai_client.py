"""The openai SDK's client, which two adapters and an embedder use."""

from typing import Any

import httpx2
import openai

from requisite_hub.models import clouds
from requisite_hub.models.adapter import Adapter
from requisite_hub.models.endpoint import Endpoint


def openai_client(endpoint: Endpoint, **options: Any) -> openai.AsyncOpenAI:
    """Returns a client that signs in as the endpoint says. It may read files, so make it in a thread."""
    with clouds.signing_in(endpoint):
        client = openai.AsyncOpenAI(default_headers=endpoint.headers, **_access(endpoint), **options)
    if "OPENAI_API_KEY" not in endpoint.settings.key_variables:
        # The SDK took these from the environment, where they are meant for OpenAI alone.
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = endpoint.headers
    return client


def _access(endpoint: Endpoint) -> dict[str, Any]:
    match endpoint.settings.identity:
        case "aws":
            from openai.providers import bedrock

            account = clouds.aws(endpoint)
            return {"provider": bedrock(base_url=endpoint.base_url, api_key=None, **account)}
        case "google":
            from openai.providers import vertex

            return {"provider": vertex(base_url=endpoint.base_url, credentials=clouds.google(endpoint)[0])}
        case "azure":
            return {"base_url": endpoint.base_url, "api_key": clouds.azure_tokens(endpoint)}
    # Always a key of our choosing: given none, the SDK would send OPENAI_API_KEY to this host.
    return {"base_url": endpoint.base_url, "api_key": endpoint.api_key or "none"}


class OpenAIAdapter(Adapter):
    path: str
    connection_error = openai.APIConnectionError

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client = openai_client(endpoint, http_client=self.http, timeout=self.timeout, max_retries=0)

    async def send(self, body: bytes, stream: bool) -> httpx2.Response:
        try:
            sent = await self._client.post(
                self.path, content=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
        except openai.APIStatusError as error:
            return error.response
        return sent.response
