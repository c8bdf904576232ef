"""The google-genai SDK's client, for Gemini's own API and for Vertex."""

from typing import Any

from google import genai
from google.genai import types

from requisite_hub.models import clouds
from requisite_hub.models.endpoint import Endpoint


def gemini_client(endpoint: Endpoint, **options: Any) -> genai.Client:
    """Returns a client that signs in as the endpoint says. `options` are the SDK's `HttpOptions`."""
    if endpoint.settings.identity is None:
        http = types.HttpOptions(base_url=endpoint.base_url, headers=endpoint.headers, **options)
        return genai.Client(api_key=endpoint.api_key or "none", vertexai=False, http_options=http)
    clouds.check(endpoint)
    with clouds.signing_in(endpoint):
        credentials, project, location = clouds.google(endpoint)
        http = types.HttpOptions(base_url=clouds.vertex_url(endpoint), headers=endpoint.headers, **options)
        return genai.Client(
            vertexai=True, credentials=credentials, project=project, location=location, http_options=http
        )
