"""How a call ended, in the words that events, metrics and traces share."""

import asyncio

from requisite_hub._runtime.redaction import redact
from requisite_hub.core.results import ERROR_KEY, Result
from requisite_hub.errors import CapabilityError, LimitError

LONGEST_NAME = 500


def source_of(result: Result) -> str | None:
    """Returns who answered, or who was called and did not."""
    if result.answered_by or not result.error_kind:
        return result.answered_by
    source = result.meta[ERROR_KEY].get("source")
    return source if isinstance(source, str) else None


def outcome_of(result: Result) -> str:
    if result.is_error:
        if result.error_kind == "limit":
            return "limited"
        return str(result.error_kind or "error")[:40]  # Another hub's kind passes through, so any server's could.
    return "ok" if result.is_complete else "pending"


def outcome_of_error(error: BaseException) -> str:
    if isinstance(error, LimitError):
        return "limited"
    if isinstance(error, CapabilityError):
        return "refused"
    if isinstance(error, asyncio.CancelledError):
        return "cancelled"
    return "error" if isinstance(error, Exception) else "pending"


def shortened(text: str) -> str:
    """Cuts text that someone else chose. It is redacted first, so that no secret is cut in half and missed."""
    return redact(text[: 100 * LONGEST_NAME])[:LONGEST_NAME]
