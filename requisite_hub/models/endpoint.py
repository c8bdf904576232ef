"""Where one model is, and how to be let in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from requisite_hub._runtime import redaction
from requisite_hub._runtime.codec import Json
from requisite_hub.config.providers import ProviderSettings
from requisite_hub.config.variables import Unset, expand
from requisite_hub.models.errors import AuthenticationError, ModelError

CUSTOM = "custom"
"""The provider of a model that has a `base_url` and no provider's name."""
_HEADER_VALUE = re.compile(r"[ -~]*")


@dataclass(frozen=True)
class Endpoint:
    """What an adapter is made from."""

    provider: str
    model: str
    base_url: str
    api_key: str | None = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    settings: ProviderSettings = field(repr=False)
    """As written, with variables not filled in."""
    extra: Json = field(default_factory=dict, repr=False)

    @classmethod
    def resolve(cls, provider: str, model: str, settings: ProviderSettings, variables: Mapping[str, str]) -> "Endpoint":
        """Raises `ModelError` if something is not set, so that a list of models goes on to its next."""
        try:
            key = expand(settings.api_key, variables, "api_key")
        except Unset as error:
            raise AuthenticationError(f"Provider '{provider}' has no key: {error}") from error
        key = (key or next((variables[name] for name in settings.key_variables if name in variables), "")).strip()
        if settings.key_variables and not key:
            wanted = " or ".join(settings.key_variables)
            raise AuthenticationError(f"Provider '{provider}' has no key. Set {wanted} in the environment or in .env.")
        redaction.remember(key)
        try:
            url, headers, extra = expand([settings.base_url, settings.headers, settings.extra], variables)
        except Unset as error:
            raise ModelError(f"Provider '{provider}' cannot be used: {error}") from error
        if not all(_HEADER_VALUE.fullmatch(value) for value in (key, *headers.values())):
            raise AuthenticationError(
                f"The key or a header of provider '{provider}' has a line break or a character outside ASCII. "
                "Copy it again."
            )
        if not _is_address(url):
            raise ModelError(f"The base_url of provider '{provider}' is no URL. Write it as https://host/v1.")
        # Azure's portal shows an endpoint with a closing slash.
        url = re.sub(r"(?<!:)/{2,}", "/", url).rstrip("/")
        return cls(provider, model, url, key or None, headers, settings, extra)

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    @property
    def asks_for_cache(self) -> bool:
        return any(fnmatchcase(self.model, pattern) for pattern in self.settings.cache)


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
