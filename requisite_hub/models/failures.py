"""Turns what a provider says of a failure into an error of the right kind, which says what to do."""

import contextlib
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from requisite_hub._runtime.codec import to_text
from requisite_hub._runtime.redaction import redact, redact_json
from requisite_hub.models import errors
from requisite_hub.models.endpoint import Endpoint

_TOO_LONG = re.compile(
    r"context[ _-]?(length|window|size)|(prompt|input) is too long|token count.{0,40}exceeds|request_too_large"
    r"|reduce the length|too many tokens:|too large for model",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_error", re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid")
# An error inside a stream comes after HTTP 200, so its code stands in for a status.
_CODES = {
    429: re.compile(r"rate_limit|resource_exhausted|too_many_requests", re.IGNORECASE),
    401: re.compile(r"authentication|unauthenticated|permission|invalid_api_key", re.IGNORECASE),
    400: re.compile(r"invalid|not_found|policy|filter", re.IGNORECASE),
}


def failure(
    endpoint: Endpoint, body: Any, status: int | None = None, headers: Mapping[str, str] = {}
) -> errors.ModelError:
    """`body` is the JSON or text of an error answer, or of an error event."""
    body = body[0] if isinstance(body, list) and body else body
    detail = (body.get("error") or body) if isinstance(body, dict) else body
    fields = detail if isinstance(detail, dict) else {}
    whole, said = to_text(body), to_text(fields.get("message") or detail)
    if isinstance(upstream := fields.get("metadata"), dict) and upstream.get("raw"):  # OpenRouter's has the reason.
        said += f": {to_text(upstream['raw'])}"
    status = status or _status_of(fields)
    kind, advice = _kind(endpoint, status, whole)
    said = " ".join(redact(said).split())[:500].rstrip(".")
    message = f"{endpoint.name} failed ({status}): {said or 'it gave no reason'}. {advice}".rstrip()
    error = kind(message, status=status, retry_after=_retry_after(headers, whole))
    error.details = redact_json(fields)
    return error


def _status_of(fields: Mapping[str, Any]) -> int:
    for key in ("status_code", "code"):
        if re.fullmatch(r"[45]\d\d", str(fields.get(key))):
            return int(fields[key])
    words = " ".join(str(fields.get(key)) for key in ("type", "code", "status"))
    return next((status for status, pattern in _CODES.items() if pattern.search(words)), 500)


def _kind(endpoint: Endpoint, status: int, text: str) -> tuple[type[errors.ModelError], str]:
    if status == 402 or _NO_CREDIT.search(text):
        return errors.QuotaError, "Add credit to the account, or use another provider."
    if status in (401, 403) or _BAD_KEY.search(text):
        settings = endpoint.settings
        key = " or ".join(() if settings.api_key else settings.key_variables)
        return errors.AuthenticationError, f"Check {key or f'the api_key of provider {endpoint.provider!r}'}."
    if status == 429:
        return errors.RateLimitError, "Try later, set RATE_LIMIT_RPM, or list a second model to fall back to."
    if status == 413 or _TOO_LONG.search(text):
        return errors.ContextTooLong, "Send fewer messages or tools, or use a model with a larger window."
    if status >= 500 or status in (408, 409):
        return errors.ServerError, "Try later, or list a second model to fall back to."
    if status == 404 or status < 400:
        return errors.ModelError, f"Check the model's name, and that the API is at {redact(endpoint.base_url)}."
    return errors.ModelError, "Leave temperature and TEMPERATURE unset for this model." * ("temperature" in text)


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "")):
            return float(value) * scale
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    found = re.search(r'"retryDelay":"(\d+(?:\.\d+)?)s"', text)  # Google's way.
    return float(found[1]) if found else None
