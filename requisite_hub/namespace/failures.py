"""The results of calls that no source answered."""

import math

from requisite_hub.core.results import Result
from requisite_hub.errors import OutcomeUnknown, Unavailable


def failed(message: str, kind: str, retry_after: float | None, **details: object) -> Result:
    """`retry_after` is how many seconds a source has asked to be left alone."""
    if retry_after is None:
        return Result.error(message, kind, **details)
    seconds = math.ceil(retry_after)
    return Result.error(f"{message}\nWait {seconds} s before you call again.", kind, retry_after=seconds, **details)


def unavailable(label: str, error: Unavailable) -> Result:
    return failed(f"{label} is unavailable: {error}", "unavailable", error.retry_after, source=label)


def unanswered(label: str, error: OutcomeUnknown, *, safe_to_repeat: bool) -> Result:
    if safe_to_repeat:
        message = f"{label} gave no answer: {error}. It is safe to call again."
        return failed(message, "no_answer", error.retry_after, source=label)
    message = (
        f"Outcome unknown: the call reached {label}, and then {error}. "
        "It may have taken effect, so it was not sent again. Check before you repeat it."
    )
    return failed(message, "outcome_unknown", error.retry_after, source=label)
