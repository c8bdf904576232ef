"""Says why a run is waiting for a store, so that a script does not seem to hang."""

import logging
import math
import sys
from time import monotonic

from requisite_hub._runtime.redaction import log, redact

_EVERY = 60
_told_at = -math.inf


def tell_of_waiting(why: object) -> None:
    """Logs it, at most once a minute. A program that has set up no logging gets it on stderr."""
    global _told_at
    if monotonic() - _told_at < _EVERY:
        return
    _told_at = monotonic()
    message = redact(f"A durable run is waiting. {why}")
    log.warning("%s", message)
    if all(isinstance(handler, logging.NullHandler) for handler in (*log.handlers, *logging.root.handlers)):
        print(f"requisite-hub: {message}", file=sys.stderr)
