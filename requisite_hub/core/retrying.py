"""What `retries` means, wherever it is set."""

import asyncio
import random

from requisite_hub._runtime.backoff import doubling
from requisite_hub.core.results import Result
from requisite_hub.errors import ConfigError

MOST_RETRIES = 100
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 30
_FINAL = frozenset({"denied", "invalid_arguments", "unknown_tool"})


def checked_retries(retries: int) -> int:
    if type(retries) is not int or not 0 <= retries <= MOST_RETRIES:
        raise ConfigError(f"retries must be a whole number from 0 to {MOST_RETRIES}, not {retries!r}.")
    return retries


async def pause_before(attempt: int) -> None:
    """Waits before the retry of this number, counted from 1. The pause doubles, and callers do not fall into step."""
    pause = doubling(attempt, _FIRST_PAUSE, _LONGEST_PAUSE)
    await asyncio.sleep(random.uniform(pause / 2, pause))


def is_final(result: Result) -> bool:
    """Returns whether the hub refused the call, as it would again."""
    return result.error_kind in _FINAL


def never_sent(result: Result) -> bool:
    """Returns whether a call is known not to have reached any source."""
    if not result.is_error:
        return False
    kind = result.error_kind
    return kind in _FINAL or kind in ("unavailable", "limit") or (kind == "no_source" and not result.source)
