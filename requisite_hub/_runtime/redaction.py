"""Keeps known secrets out of whatever the hub writes about itself."""

import json
import logging
import re
from typing import Any
from urllib.parse import quote

SHORTEST = 6
"""Shorter values would blank out ordinary words."""

_SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth|cookie|(^|[_-])pat$|pwd(?<!^pwd)$", re.IGNORECASE)
# Nothing that a shell would act on passes for a password, or a model could hide a command from its approver in one.
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[\w.~%+=!*,:-]+@")
_is_word = re.compile("[a-z_]{1,24}|[a-z]+([A-Z][a-z]+)+").fullmatch
_known: tuple[str, ...] = ()


def looks_secret(name: str) -> bool:
    """Whether a variable, header or option of this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(name))


def remember(secret: str) -> None:
    global _known
    if secret not in _known:
        # As it may be quoted: line by line, in an address, or in JSON.
        forms = {secret, *map(str.strip, secret.splitlines()), quote(secret, safe="", errors="replace")}
        forms |= {json.dumps(secret, ensure_ascii=escaped)[1:-1] for escaped in (True, False)}
        if len(secret) >= SHORTEST:
            # Longest first, so that a secret which holds another is hidden whole.
            _known = tuple(sorted({*_known, *(form for form in forms if len(form) >= SHORTEST)}, key=len, reverse=True))


def forget(secret: str) -> None:
    """For a token that has been replaced, so that a long-running hub does not collect them."""
    global _known
    _known = tuple(known for known in _known if known != secret)


def redact(text: str) -> str:
    for secret in _known:
        if secret in text:
            text = text.replace(secret, "***")
    return _URL_PASSWORD.sub(r"\1***@", text) if "@" in text else text


def redact_json(value: Any) -> Any:
    """A copy of JSON data with every string redacted. A key that is one plain word is part of the shape, and stays."""
    if isinstance(value, dict):
        return {key if _is_word(str(key)) else redact(key): redact_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_json(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    if record.exc_info:
        record.exc_text, record.exc_info = redact(logging.Formatter().formatException(record.exc_info)), None
    return True


log = logging.getLogger("requisite_hub")
"""The one logger. A child of it would skip the filter."""
log.addFilter(_redact_record)
log.addHandler(logging.NullHandler())
