"""Signing in with a cloud's own identity in place of a key. The providers' SDKs do the signing and the refreshing.

Those read only the process's environment, so what may be in a `.env` is handed to them here.
"""

import contextlib
import importlib.util
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from requisite_hub._runtime import portal, redaction
from requisite_hub.errors import HubError, describe, missing_extra
from requisite_hub.models.endpoint import Endpoint
from requisite_hub.models.errors import AuthenticationError, ModelError
from requisite_hub.models.presets import VERTEX

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_LIBRARIES = {"aws": ("AWS", "boto3"), "azure": ("Azure", "azure.identity")}
_FOREIGN = {"anthropic": ("azure",), "gemini": ("aws", "azure")}
"""The identities that an adapter's SDK does not have."""
ADVICE = {
    "aws": "Check AWS_PROFILE or the AWS keys, and that the role may use Bedrock.",
    "azure": "Run `az login` or check AZURE_CLIENT_ID, and that it has the role Cognitive Services OpenAI User.",
    "google": "Run `gcloud auth application-default login` or check GOOGLE_APPLICATION_CREDENTIALS, and its roles.",
}


@contextlib.contextmanager
def signing_in(endpoint: Endpoint, *others: type[Exception]) -> Iterator[None]:
    """Turns what the clouds' libraries raise, which has no common base, into `AuthenticationError`."""
    passing: tuple[type[Exception], ...] = (HubError, *others)
    try:
        yield
    except passing:
        raise
    except Exception as error:
        if (identity := endpoint.settings.identity) is None:
            raise
        reason = " ".join(describe(error.__cause__ or error).split())[:300].rstrip(".")
        said = f"{endpoint.name} could not sign in to {identity}: {reason}. {ADVICE[identity]}"
        raise AuthenticationError(redaction.redact(said)) from error


def check(endpoint: Endpoint) -> None:
    """Raises `ModelError` if the sign-in needs what is not installed, or the adapter lacks it. Nothing is sent."""
    identity = endpoint.settings.identity
    if identity in _FOREIGN.get(endpoint.adapter, ()):
        raise ModelError(
            f"The {endpoint.adapter} adapter of provider '{endpoint.provider}' cannot sign in to {identity}. "
            "Give it an api_key."
        )
    if identity and identity in _LIBRARIES:
        cloud, library = _LIBRARIES[identity]
        if not _is_installed(library):
            raise AuthenticationError(missing_extra(f"Signing in to {cloud}", identity))


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:  # The package that would hold it is missing.
        return False


def aws(endpoint: Endpoint) -> dict[str, Any]:
    """Returns the region, and the keys or the profile. With neither, AWS's default chain is used."""
    check(endpoint)
    get = endpoint.variables.get
    region = get("AWS_REGION") or get("AWS_DEFAULT_REGION")
    if not get("AWS_ACCESS_KEY_ID"):
        return {"region": region, "profile": get("AWS_PROFILE")}
    return {
        "region": region,
        "access_key_id": get("AWS_ACCESS_KEY_ID"),
        "secret_access_key": _secret(endpoint, "AWS_SECRET_ACCESS_KEY"),
        "session_token": _secret(endpoint, "AWS_SESSION_TOKEN"),
    }


def azure_tokens(endpoint: Endpoint) -> Callable[[], Awaitable[str]]:
    """Returns a function that gives a current Entra ID token."""
    check(endpoint)
    from azure import identity

    get = endpoint.variables.get
    credential: Any
    if secret := _secret(endpoint, "AZURE_CLIENT_SECRET"):
        credential = identity.ClientSecretCredential(
            get("AZURE_TENANT_ID", ""), get("AZURE_CLIENT_ID", ""), secret, authority=get("AZURE_AUTHORITY_HOST")
        )
    else:
        credential = identity.DefaultAzureCredential(managed_identity_client_id=get("AZURE_CLIENT_ID"))
    token = identity.get_bearer_token_provider(credential, _AZURE_SCOPE)
    return lambda: portal.in_thread(token)


def google(endpoint: Endpoint) -> tuple[Any, str, str]:
    """Returns the credentials, the project and the location."""
    from google import auth

    get = endpoint.variables.get
    if path := get("GOOGLE_APPLICATION_CREDENTIALS"):
        credentials, project = auth.load_credentials_from_file(path, _GOOGLE_SCOPES)  # type: ignore[no-untyped-call]
    else:
        credentials, project = auth.default(_GOOGLE_SCOPES)
    if not (project := get("GOOGLE_CLOUD_PROJECT") or project):
        raise ModelError(f"Provider '{endpoint.provider}' needs a project. Set GOOGLE_CLOUD_PROJECT.")
    return credentials, project, get("GOOGLE_CLOUD_LOCATION", "global")


def vertex_url(endpoint: Endpoint) -> str | None:
    """Returns None for Google's own address, so that the SDK chooses the one of the location."""
    return None if endpoint.base_url == VERTEX else endpoint.base_url


def _secret(endpoint: Endpoint, name: str) -> str | None:
    if value := endpoint.variables.get(name):
        redaction.remember(value)
    return value
