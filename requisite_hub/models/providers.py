"""Turns `provider:model` into a model."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from requisite_hub._runtime import plugins
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact
from requisite_hub.config.loading import Config
from requisite_hub.config.providers import ProviderSettings
from requisite_hub.errors import ConfigError, HubError, did_you_mean
from requisite_hub.models import clouds
from requisite_hub.models.endpoint import CUSTOM, Endpoint
from requisite_hub.models.managed import Adjusted, Fallback, Managed
from requisite_hub.models.messages import Model, Request
from requisite_hub.models.presets import IDENTITIES, OTHER_NAMES, PRESETS, ROUTES
from requisite_hub.models.profiles import matches
from requisite_hub.models.rate_limiter import RateLimiter
from requisite_hub.models.requests import fit_options

Wanted = str | Model | Sequence[str | Model] | None
_CREDENTIALS = ("key_variables", "api_key", "headers", "identity")


class Providers:
    """The presets, and the providers of one config."""

    def __init__(self, config: Config) -> None:
        self._config, self._variables = config, config.variables
        self._default = self._variables.get("DEFAULT_PROVIDER", "").strip() or None
        self._known = functools.lru_cache(1024)(functools.partial(self._build, changes={}))

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._config.settings.providers, *PRESETS, *plugins.registered("providers")]))

    def model(
        self,
        wanted: Wanted = None,
        provider: str | None = None,
        *,
        rate_limiter: RateLimiter | None = None,
        **changes: Any,
    ) -> Model:
        """The model with retries, rate limit, fallback and pricing. None is the one that `MODEL` names.

        `changes` are keys of an entry under `providers`.
        """
        if isinstance(wanted, Model):
            return Adjusted(wanted, limiter=rate_limiter) if rate_limiter else wanted
        if wanted is not None and not isinstance(wanted, str):
            if not isinstance(wanted, Sequence) or not wanted:
                raise ConfigError(f"{wanted!r} is no model. Give 'provider:model', a list of those, or a Model.")
            models = [self.model(one, provider, rate_limiter=rate_limiter, **changes) for one in wanted]
            hosts = {model.provider for model in models if isinstance(model, Managed)}
            if len(hosts) > 1 and changes.keys() & {"api_key", "base_url", "headers"}:
                raise ConfigError("One key or address cannot serve several providers. Set each under providers.")
            return models[0] if len(models) == 1 else Fallback(models)
        if changes:
            return self._build(wanted, provider, rate_limiter, changes)
        return self._known(wanted, provider, rate_limiter)

    def problems(self, wanted: Wanted = None, provider: str | None = None, **options: Any) -> list[str]:
        """Says why a model, or any in a list, cannot be asked, such as a key that is not set. Nothing is sent.

        `options` are those of a `Request`, such as an agent's `temperature` and `effort`.
        """
        try:
            model = self.model(wanted, provider)
        except ConfigError as error:
            return [str(error)]
        if isinstance(model, Fallback):
            return [problem for one in model.models for problem in self.problems(one, **options)]
        try:
            if isinstance(model, Managed):
                endpoint = model.endpoint()
                clouds.check(endpoint)
                fit_options(Request((), **options), endpoint.profile, model.name)
        except HubError as error:
            return [str(error)]
        return []

    def describe(self) -> list[Json]:
        """Each provider, and whether it could be asked. No key is shown."""
        rows = []
        for name in self.names():
            row = {"name": name, "default": name == self._default, "adapter": "", "default_model": None, "ready": False}
            try:
                settings = self.settings(name)
                row.update(adapter=settings.adapter, default_model=settings.default_model)
                if name in ROUTES and "adapter" not in settings.model_fields_set:
                    row["adapter"] = "by model"
                endpoint = Endpoint.resolve(name, "", settings, self._variables)
                clouds.check(endpoint)
                access = "has a key" if endpoint.api_key else "needs no key"
                if settings.identity:
                    access = f"signs in to {settings.identity} when it is asked"
                status = f"{access}, at {endpoint.base_url}"
                row["ready"] = True
            except HubError as error:
                status = str(error).removeprefix(f"Provider '{name}' ")
            rows.append({**row, "status": redact(status)})
        return rows

    def settings(self, provider: str, changes: Json | None = None) -> ProviderSettings:
        """The preset, under the config's entry, under `changes`."""
        point = plugins.registered("providers").get(provider)
        merged = dict(PRESETS.get(provider) or (point.load() if point else {}))
        entry = self._config.settings.providers.get(provider)
        for layer in (entry.model_dump(exclude_unset=True) if entry else {}, changes or {}):
            if "base_url" in layer:  # A key goes only to the address that it was set for.
                merged = {key: value for key, value in merged.items() if key not in _CREDENTIALS}
            if layer.get("api_key"):
                merged.pop("identity", None)
            merged |= layer
        if "identity" not in merged and (identity := self._ambient_identity(provider, merged)):
            merged["identity"] = identity
        if not merged.get("base_url"):
            hint = did_you_mean(provider, set(self.names()) - {provider})
            if ours := OTHER_NAMES.get(provider.lower()):
                hint = f" Here it is called '{ours}'."
            raise ConfigError(
                f"There is no provider '{provider}'.{hint} `requisite-hub providers` lists them. "
                "Another needs a base_url under providers."
            )
        merged.setdefault("rate_limit_rpm", self._number("RATE_LIMIT_RPM", int))
        merged.setdefault("rate_limit_max_wait", self._number("RATE_LIMIT_MAX_WAIT_SECONDS", float))
        merged.setdefault("rate_limit_store", self._variables.get("RATE_LIMIT_STORE"))
        settings = ProviderSettings.from_python(f"Provider '{provider}'", merged)
        if settings.adapter not in (adapters := plugins.registered("adapters")):
            raise self._config.error(
                ("providers", provider, "adapter"),
                f"there is no such adapter. Use one of: {', '.join(sorted(adapters))}.",
            )
        return settings

    def _ambient_identity(self, provider: str, entry: Json) -> str | None:
        """Returns the cloud that a preset signs in to, if it has no key and the environment names an identity."""
        if provider not in IDENTITIES or entry.get("api_key"):
            return None
        key = PRESETS[provider]["key_variables"]
        if entry.get("key_variables") != key or key in self._variables:
            return None
        cloud, signs = IDENTITIES[provider]
        return cloud if any(matches(name, signs) for name in self._variables) else None

    def _build(self, wanted: str | None, provider: str | None, limiter: RateLimiter | None, changes: Json) -> Model:
        default = self._default
        if wanted is None:
            listed = [name.strip() for name in self._variables.get("MODEL", "").split(",") if name.strip()]
            if provider:  # MODEL may be another provider's.
                listed = [name for name in listed if self._split(name, default)[0] in (provider, None)]
            if listed:
                return self.model(listed, provider, rate_limiter=limiter, **changes)
            provider, name = provider or default, None
        elif provider:
            name = wanted.removeprefix(f"{provider}:")
        else:
            provider, name = self._split(wanted, CUSTOM if "base_url" in changes else default)
        if provider is None:
            head, colon, _ = (wanted or "").partition(":")
            if colon:
                self.settings(head)  # Raises, with a suggestion.
            raise ConfigError(
                f"{f'Model {wanted!r} names no provider' if wanted else 'No model is named'}. Write provider:model, "
                "such as anthropic:claude-sonnet-5-6, or set DEFAULT_PROVIDER and MODEL in the environment or .env."
            )
        settings = self.settings(provider, changes)
        if not (name := name or settings.default_model):
            raise ConfigError(f"Say which model of '{provider}' to use: write {provider}:NAME, or set MODEL.")
        return Managed(provider, name, settings, self._variables, self._number("TEMPERATURE", float), limiter)

    def _split(self, wanted: str, default: str | None) -> tuple[str | None, str]:
        """A model's own name may have a colon in it, as Ollama's do."""
        head, _, rest = wanted.strip().partition(":")
        if head in self.names():
            return head, rest
        return default, wanted.strip()

    def _number(self, variable: str, kind: type[int] | type[float]) -> float | None:
        if (text := self._variables.get(variable)) is None:
            return None
        try:
            if 0 <= (number := kind(text)) < math.inf:
                return number
        except ValueError:
            pass
        raise ConfigError(
            f"{variable} is {text!r}. Set it to a {'whole ' * (kind is int)}number from 0 up, or unset it."
        )
