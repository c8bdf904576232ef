"""The ways in which a model fails to answer."""

from collections.abc import Mapping
from typing import Any

from requisite_hub.errors import HubError


class ModelError(HubError):
    """A model gave no answer."""

    transient = False
    """Whether the same request may work if it is sent again."""
    details: Mapping[str, Any] = {}
    """The provider's own error object, if it sent one."""
    cost_usd: float | None = None
    """An estimate of what the provider charges all the same, as for a refusal or an answer that broke off."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class AuthenticationError(ModelError):
    """The key is missing, wrong, or not allowed to do this."""


class QuotaError(ModelError):
    """The account is out of credit. Waiting does not help."""


class ContextTooLong(ModelError):
    """The messages and tools do not fit the model's window."""


class Refusal(ModelError):
    """The model or its provider's filter declined, and gave no answer."""


class UnsupportedOption(ModelError):
    """The model cannot take an option or a file that was asked for. Nothing was sent."""


class OutputError(ModelError):
    """The answer does not fit the type that was asked for."""


class RateLimitError(ModelError):
    """The provider asks for fewer requests."""

    transient = True


class NetworkError(ModelError):
    """The provider was not reached, took too long, or broke off its answer."""

    transient = True
    was_sent = False
    """The provider had the whole request, and then took too long."""


class ServerError(ModelError):
    """The provider is overloaded or broken."""

    transient = True
