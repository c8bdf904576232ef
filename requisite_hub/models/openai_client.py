"""The openai SDK's client, which two adapters and an embedder use."""

from typing import Any

import httpx2
import openai

from requisite_hub.models.adapter import Adapter
from requisite_hub.models.endpoint import Endpoint


def openai_client(endpoint: Endpoint, **options: Any) -> openai.AsyncOpenAI:
    # Always a key of our choosing: given none, the SDK would send OPENAI_API_KEY to this host.
    client = openai.AsyncOpenAI(
        base_url=endpoint.base_url, api_key=endpoint.api_key or "none", default_headers=endpoint.headers, **options
    )
    if "OPENAI_API_KEY" not in endpoint.settings.key_variables:
        # The SDK took these from the environment, where they are meant for OpenAI alone.
        client.organization = client.project = client.admin_api_key = None
        client._custom_headers = endpoint.headers
    return client


class OpenAIAdapter(Adapter):
    path: str
    connection_error = openai.APIConnectionError

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client = openai_client(endpoint, http_client=self.http, timeout=self.timeout, max_retries=0)

    async def send(self, body: bytes) -> httpx2.Response:
        try:
            stream = await self._client.post(
                self.path, content=body, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
        except openai.APIStatusError as error:
            return error.response
        return stream.response
