"""Turns what a provider says of a failure into an error of the right kind, which says what to do."""

import re
from collections.abc import Mapping
from typing import Any

from requisite_hub._runtime.backoff import retry_after_seconds
from requisite_hub._runtime.codec import to_text
from requisite_hub._runtime.redaction import redact, redact_json
from requisite_hub.models import clouds, errors
from requisite_hub.models.endpoint import Endpoint


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context[ _-]?(length|window|size|limit)",
    r"(prompt|input)( is)?[ _]too[ _]long",
    r"(prompt|input) (length|tokens?)( count)?.{0,40}(exceed|should be)",
    r"maximum (allowed )?(prompt|input) length",
    r"token count.{0,40}exceeds",
    r"exceed\w* (the )?(model )?token limit|token limit exceeded|prompt exceeds max",
    r"request_too_large|reduce the length|too many tokens[:.]|too large for model",
    r"max_new_tokens. must be <=",
)
_NO_CREDIT = _any_of(
    r"insufficient[_ ](quota|balance|credits)|credit balance|billing_(error|hard_limit|not_active)|arrearage",
    r"exceeded_current_quota|all available credits|spend(ing)?[_ ](limit|cap)|API usage limits",
    r"have any credits|API calls / month",
)
_BAD_KEY = _any_of(r"API_KEY_INVALID|API key (not valid|expired)|incorrect API key|invalid api token")
_FILTERED = _any_of(r"content (management|filtering) policy|content exists risk|input was flagged|considered high risk")
_FILTER_CODES = _any_of(
    r"content_(filter|policy|blocked)|ResponsibleAIPolicyViolation|data_?inspection_?failed|invalid_prompt",
    r"\b(image_)?(safety|recitation|prohibited_content)\b|\b(blocklist|spii|language|cyber_policy|1301)\b",
)
# An error inside a stream comes after HTTP 200, so its code stands in for a status.
_CODES = {
    429: _any_of(r"rate_limit|resource_exhausted|too_many_requests|quota_exceeded|throttl"),
    401: _any_of(r"authentication|unauthenticated|permission|invalid_api_key"),
    400: _any_of(r"invalid|not_found|policy|filter|parameter_|unsupported|precondition|out_of_range|missing_|unimplem"),
}
_WAIT = re.compile(
    r"(?:(?:retry|try again) (?:in|after) |\"(?:retryDelay|retry_after_seconds)\":\"?)"
    r"((?:\d++(?:\.\d++)? ?[a-z]*+ ?)++)",
    re.IGNORECASE,
)
_SECONDS = {"ms": 0.001, "mil": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}


def failure(
    endpoint: Endpoint, body: Any, status: int | None = None, headers: Mapping[str, str] = {}
) -> errors.ModelError:
    """Returns the error for `body`, which is the JSON or text of an error answer, or of an error event."""
    if isinstance(body, list) and body:
        body = body[0]
    detail = (body.get("error") or body) if isinstance(body, dict) else body
    fields = detail if isinstance(detail, dict) else {}
    said = to_text(fields.get("message") or detail)
    if isinstance(upstream := fields.get("metadata"), dict) and upstream.get("raw"):  # OpenRouter's has the reason.
        said += f": {to_text(upstream['raw'])}"
    codes = " ".join(str(fields.get(key)) for key in ("type", "code", "status"))
    status = status or _status_of(fields, codes, said)
    wait = _retry_after(headers, to_text(body))
    if wait is None and status == 429:
        wait = _until_reset(headers)
    # Not the whole body, which may quote the request or the model's own words.
    kind, advice = _kind(endpoint, status, codes, f"{codes} {said} {fields.get('details', '')}", wait)
    said = " ".join(redact(said).split())[:500].rstrip(".")
    message = f"{endpoint.name} failed ({status}): {said or 'it gave no reason'}. {advice}".rstrip()
    error = kind(message, status=status, retry_after=wait)
    error.details = redact_json(fields)
    return error


def _status_of(fields: Mapping[str, Any], codes: str, said: str) -> int:
    for key in ("status_code", "code"):
        if re.fullmatch(r"[45]\d\d", str(fields.get(key))):
            return int(fields[key])
    if _FILTER_CODES.search(codes):
        return 400
    if said.startswith("Unexpected endpoint"):  # LM Studio answers a wrong path with HTTP 200.
        return 404
    return next((status for status, pattern in _CODES.items() if pattern.search(codes)), 500)


def _kind(
    endpoint: Endpoint, status: int, codes: str, text: str, wait: float | None
) -> tuple[type[errors.ModelError], str]:
    # Gemini has this code for a day's quota, and some hosts for a minute's, for which they name a wait.
    if status == 402 or _NO_CREDIT.search(text) or ("quota_exceeded" in codes and wait is None):
        return errors.QuotaError, "Add credit to the account, or use another provider."
    if _FILTER_CODES.search(codes) or _FILTERED.search(text):
        return errors.Refusal, "Reword the request, or use another model."
    # Together answers 403 to a prompt that is too long.
    if status == 401 or (status == 403 and not _TOO_LONG.search(text)) or _BAD_KEY.search(text):
        return errors.AuthenticationError, _about_the_key(endpoint)
    # OpenAI says this of a request that is over a whole minute's tokens, which no wait mends.
    if status == 429 and "Request too large" not in text:
        return errors.RateLimitError, "Try later, set RATE_LIMIT_RPM, or list a second model to fall back to."
    if status in (413, 429) or _TOO_LONG.search(text):
        return errors.ContextTooLong, "Send fewer messages or tools, or use a model with a larger window."
    if status >= 500 or status in (408, 409, 498):
        return errors.ServerError, "Try later, or list a second model to fall back to."
    if status == 404 or status < 400 or "on this route" in text:
        return errors.ModelError, f"Check the model's name, and that the API is at {redact(endpoint.base_url)}."
    if "temperature" in text:
        return errors.ModelError, "Leave temperature and TEMPERATURE unset for this model."
    return errors.ModelError, ""


def _about_the_key(endpoint: Endpoint) -> str:
    settings = endpoint.settings
    if settings.identity:
        return clouds.ADVICE[settings.identity]
    if settings.key_variables and not settings.api_key:
        return f"Check {' or '.join(settings.key_variables)}."
    return f"Check the api_key of provider {endpoint.provider!r}."


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    if re.fullmatch(r"\d{1,12}(\.\d+)?", milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if (seconds := retry_after_seconds(headers.get("retry-after", ""))) is not None:
        return seconds
    # Gemini, Groq and Azure give it in words, and so does every error inside a stream.
    if found := _WAIT.search(text[:4000]):
        parts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]{0,3})", found[1].lower())
        return sum(float(number) * _SECONDS.get(unit, 0) for number, unit in parts) or None
    return None


def _until_reset(headers: Mapping[str, str]) -> float | None:
    """Together gives seconds here, on any answer. Other hosts give the time of the reset, in more digits."""
    value = headers.get("x-ratelimit-reset", "")
    if re.fullmatch(r"\d{1,5}(\.\d+)?", value):
        return float(value) or None
    return None
