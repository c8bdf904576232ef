"""Where one model is, and how to be let in."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from requisite_hub._runtime import redaction
from requisite_hub._runtime.codec import Json
from requisite_hub.config.providers import ModelProfile, ProviderSettings
from requisite_hub.config.variables import Unset, expand
from requisite_hub.models.errors import AuthenticationError, ModelError
from requisite_hub.models.presets import IDENTITIES, PRESETS, ROUTES
from requisite_hub.models.profiles import matches, profile_of

CUSTOM = "custom"
"""The provider of a model that has a `base_url` and no provider's name."""
_GOOGLE = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS")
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
    adapter: str = "chat"
    profile: ModelProfile = field(default_factory=ModelProfile, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The environment and `.env`, where a cloud's sign-in finds its settings."""

    @classmethod
    def resolve(cls, provider: str, model: str, settings: ProviderSettings, variables: Mapping[str, str]) -> "Endpoint":
        """Fills in an entry's variables. Raises `ModelError` for one that is unset, so that a list goes on."""
        key = "" if settings.identity else _key(provider, settings, variables)
        if settings.identity == "google" and not any(name in variables for name in _GOOGLE):
            raise ModelError(f"Provider '{provider}' has no project. Set {' or '.join(_GOOGLE)}.")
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
        adapter, url = _route(provider, model, settings, url)
        profile = profile_of(_host(provider, url), adapter, model, settings)
        return cls(provider, model, url, key or None, headers, settings, extra, adapter, profile, variables)

    @functools.cached_property
    def name(self) -> str:
        """Returns `provider:model`."""
        return f"{self.provider}:{self.model}"

    @functools.cached_property
    def asks_for_cache(self) -> bool:
        """Says whether prompt caching must be asked for."""
        return any(fnmatchcase(self.model, pattern) for pattern in self.settings.cache)


def _key(provider: str, settings: ProviderSettings, variables: Mapping[str, str]) -> str:
    try:
        key: str | None = expand(settings.api_key, variables, "api_key")
    except Unset as error:
        raise AuthenticationError(f"Provider '{provider}' has no key: {error}") from error
    key = (key or next((variables[name] for name in settings.key_variables if name in variables), "")).strip()
    if settings.key_variables and not key:
        wanted = " or ".join(settings.key_variables)
        said = f"Provider '{provider}' has no key. Set {wanted} in the environment or in .env."
        if provider in IDENTITIES:
            said += f" To use the cloud's own sign-in, give the provider `identity: {IDENTITIES[provider][0]}`."
        raise AuthenticationError(said)
    redaction.remember(key)
    return key


def _route(provider: str, model: str, settings: ProviderSettings, url: str) -> tuple[str, str]:
    """Returns the adapter and the address for one model. An adapter that the entry names is never changed."""
    for models, adapter, path in ROUTES.get(provider, ()):
        if matches(model, models):
            if url.endswith("/v1") and not url.endswith("/openai/v1"):
                url = url.removesuffix("/v1") + path
            return settings.adapter if "adapter" in settings.model_fields_set else adapter, url
    return settings.adapter, url


def _host(provider: str, url: str) -> str:
    """Returns the preset whose rules hold: the one of that name, or else the one at that address."""
    if provider in PRESETS:
        return provider
    origin = f"https://{urlsplit(url).hostname}"
    for name, preset in PRESETS.items():
        if re.search(re.escape(origin) + r"(?![\w.-])", preset["base_url"]):
            return name
    return CUSTOM


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
