"""Tells which values are secrets, and keeps the known ones out of whatever the hub writes about itself."""

import json
import logging
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote

SHORTEST = 6
"""Shorter values would blank out ordinary words."""

_SECRET_NAME = re.compile(
    r"key|token|secret|passw|credential|auth(?!or(?!i[sz]))|cookie"
    r"|(^|[_-])(pat|pass|pw|pin|passphrase|sig)$|pwd(?<!^pwd)$",
    re.IGNORECASE,
)
_NO_VALUE = re.compile(r"\W*|(Bearer|Basic|token) +|true|false", re.IGNORECASE)
_SCHEME = re.compile(r"^(?:Bearer|Basic|[Tt]oken) +")
_AFTER_SCHEME = re.compile(r"""\b(?:Bearer|Basic) +([^\s"'\\]+)""")
_RANDOM = re.compile(r"(?<![\w+=-])(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-]{24,}")
_LABEL = re.compile(r"""(?<![\w-])(?:([\w-]{1,60}+)\\?["']?\s*+[=:]\s*+|(--\w[\w-]{0,60}+) ++(?!-))""")
_VALUE = re.compile(r"""\\?"([^"]*?)\\?"|'([^']*)'|\{([^{}"]*)\}|((?:(?:Bearer|Basic|[Tt]oken) +)?[^\s"'&;,{}]*)""")
_USER_INFO = re.compile(r"(?:://|^(?=:))([^/\s]+)@")
_DSN_PASSWORD = re.compile(
    r"://[^/\s:@\[]*:(?!\d*/)(\S{1,500})@"  # With a slash that nobody escaped
    r"|^[\w.-]+:([^\s@]+)@(?:tcp|unix)\("  # Go's MySQL driver
    r"|(?:^|:)\w+/([^\s@/]+)@(?://)?[\w.-]+:\d+[/:]"  # Oracle
)
_PATH = re.compile(r"(?:/|~|\./)(?:[^?= ]| (?!-))*+")
# As curl takes it. Docker's `-u 1000:1000` and `-u www-data:www-data` hold no password.
_LOGIN = re.compile(r"(?:-u|--user|--proxy-user)[ =]([^\s:]+):(?!\d+$|\1$|//)(\S+)")
# Nothing that a shell would act on passes for a password, or a model could hide a command from its approver in one.
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[\w.~%+=!*,:-]+@")
_is_flag = re.compile(r"--\w|--$").match
_is_word = re.compile("[a-z_]{1,24}|[a-z]+([A-Z][a-z]+)+").fullmatch
_known: tuple[str, ...] = ()


def looks_secret(name: str) -> bool:
    """Returns whether a variable, header or option of this name is likely to hold a secret."""
    return bool(_SECRET_NAME.search(name))


def secrets_in(text: str, label: str = "") -> Iterator[str]:
    """Yields the parts of a config value that are credentials. It errs towards yes.

    `label` is its key, or the flag before it. It may be a header, `NAME=value`, JSON, an address or a DSN.
    """
    if _NO_VALUE.fullmatch(text):
        return
    if (looks_secret(label) and not _is_flag(text)) or "PRIVATE KEY-----" in text:
        yield _SCHEME.sub("", text)
    if login := _LOGIN.fullmatch(f"{label} {text}".strip()):
        yield login[2]
    if _PATH.fullmatch(text):
        return
    yield from _AFTER_SCHEME.findall(text)
    yield from _RANDOM.findall(text)
    for found in _USER_INFO.finditer(text):
        user, _, password = found[1].partition(":")
        yield password or user
    yield from map("".join, _DSN_PASSWORD.findall(text))
    for found in _LABEL.finditer(text):
        name = found[1] or found[2]
        # In a DSN, PWD is the password and not the working folder.
        if (looks_secret(name) or name.lower() == "pwd") and (written := _VALUE.match(text, found.end())):
            value = "".join(written.groups(""))
            if not (_NO_VALUE.fullmatch(value) or value.startswith("/") or value in ("Bearer", "Basic", "token")):
                yield _SCHEME.sub("", value)


def is_secret(text: str, label: str = "") -> bool:
    """Returns whether a config value is, or holds, a credential."""
    return any(secrets_in(text, label))


def remember_in(value: Any, label: str = "") -> None:
    """Notes every credential in a server's `args`, `env`, `headers` or `url`, once variables are filled in."""
    if isinstance(value, dict):
        for key, item in value.items():
            remember_in(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            remember_in(item, label)
            is_flag = isinstance(item, str) and item.startswith("-") and "=" not in item
            label = item if is_flag else ""
    elif isinstance(value, str):
        for secret in secrets_in(value, label):
            remember(secret)
            remember(unquote(secret))


class SecretSearch:
    """Searches one text for the known secrets, and each time after that only for those that have become known since."""

    def __init__(self) -> None:
        self._absent: tuple[str, ...] = ()

    def finds_any(self, text: str) -> bool:
        """An example address with a password in it is no known secret."""
        known = _known
        if any(secret in text for secret in set(known).difference(self._absent)):
            return True
        self._absent = known
        return False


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
