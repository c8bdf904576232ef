"""The anthropic SDK's clients: for Anthropic itself, for Bedrock and for Vertex."""

from typing import Any
from urllib.parse import quote

import anthropic

from requisite_hub.models import clouds
from requisite_hub.models.endpoint import Endpoint

Client = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrockMantle | anthropic.AsyncAnthropicVertex


def anthropic_client(endpoint: Endpoint, **options: Any) -> Client:
    """Returns a client that signs in as the endpoint says. It may read files, so make it in a thread."""
    clouds.check(endpoint)
    with clouds.signing_in(endpoint):
        client = _client(endpoint, {"default_headers": endpoint.headers, "open_telemetry": False, **options})
    if "ANTHROPIC_API_KEY" not in endpoint.settings.key_variables:
        client._custom_headers = endpoint.headers  # Not those of ANTHROPIC_CUSTOM_HEADERS.
    return client


def path_of(client: Client, model: str, stream: bool) -> str:
    """Returns where a request goes. The SDK works out Vertex's path only for a body that it has not encoded yet."""
    if not isinstance(client, anthropic.AsyncAnthropicVertex):
        return "/v1/messages"
    place = f"/projects/{client.project_id}/locations/{client.region}/publishers/anthropic"
    return f"{place}/models/{quote(model, safe='@')}:{'streamRawPredict' if stream else 'rawPredict'}"


def _client(endpoint: Endpoint, options: dict[str, Any]) -> Client:
    match endpoint.settings.identity:
        case "aws":
            account = clouds.aws(endpoint)
            client = anthropic.AsyncAnthropicBedrockMantle(
                base_url=endpoint.base_url,
                aws_region=account["region"],
                aws_profile=account.get("profile"),
                aws_access_key=account.get("access_key_id"),
                aws_secret_key=account.get("secret_access_key"),
                aws_session_token=account.get("session_token"),
                **options,
            )
            client._use_sigv4 = True  # The SDK would prefer a key that it finds in the environment.
            return client
        case "google":
            credentials, project, location = clouds.google(endpoint)
            url = clouds.vertex_url(endpoint)
            return anthropic.AsyncAnthropicVertex(
                base_url=url and url.removesuffix("/v1") + "/v1",
                credentials=credentials,
                project_id=project,
                region=location,
                **options,
            )
    # Always a key of our choosing: given none, the SDK would look for Anthropic's own.
    key = endpoint.api_key or "none"
    if endpoint.profile.bearer:
        return anthropic.AsyncAnthropic(base_url=endpoint.base_url, api_key=None, auth_token=key, **options)
    return anthropic.AsyncAnthropic(base_url=endpoint.base_url, api_key=key, auth_token=None, **options)
