"""Tells which values of a server's entry are credentials. It errs towards yes, which costs a line in `.env`."""

import re
from collections.abc import Callable

from requisite_hub._runtime.redaction import looks_secret
from requisite_hub.config.variables import VARIABLE

_TOKEN = re.compile(r"(?<![\w+=-])(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-]{24,}")
_LABEL = re.compile(r"([\w-]{1,60})\\?[\"']?\s*[=:]\s*+(?!(?:Bearer|Basic|[Tt]oken) *$)[^\s/]")
_SHORT_LABEL = re.compile(r"(^|[_-])(pass|pw|pin|passphrase)$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/\s]+@|^:[^/\s]+@")
_NO_VALUE = re.compile(r"\W*|(Bearer|Basic|token) +|true|false", re.IGNORECASE)
_FOR_THE_SERVER = re.compile(r"\$\$\{\w+\}")
_WORD = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"',:=\[\]{}]+)""")


def _names_a_secret(label: str) -> bool:
    return looks_secret(label) or bool(_SHORT_LABEL.search(label))


def _is_secret(label: str, text: str) -> bool:
    if _NO_VALUE.fullmatch(text := _FOR_THE_SERVER.sub("", text)):
        return False
    if _names_a_secret(label) and not text.startswith("--"):
        return True
    if text.startswith(("/", "~", "./")) and "?" not in text:
        return False
    return bool(_TOKEN.search(text) or _PASSWORD_IN_URL.search(text) or any(map(_names_a_secret, _LABEL.findall(text))))


def without_secrets(label: str, value: str, replace: Callable[[str], str]) -> str:
    """`label` is its key, or the flag before it. Variables stay: the text around them and their defaults are judged."""

    def judged(text: str, name: str = "") -> str:
        if not _is_secret(name if _names_a_secret(name) else label, text):
            return text
        start = "Bearer " if text.startswith("Bearer ") else ""
        return start + replace(text.removeprefix(start).replace("$${", "${"))

    parts, at = [], 0
    for found in VARIABLE.finditer(value):
        name, default = found.groups()
        if name:
            nested = default is None or "${" in default
            parts += [
                judged(value[at : found.start()]),
                found[0] if nested else f"${{{name}:-{judged(default, name)}}}",
            ]
            at = found.end()
    return "".join(parts) + judged(value[at:])


def masked(text: str) -> str:
    """Part of a host's file, fit for a terminal that others may see."""
    label = ""

    def mask(found: re.Match[str]) -> str:
        nonlocal label
        word, is_key = found[0].strip("\"'"), text[found.end() : found.end() + 40].lstrip().startswith((":", "="))
        is_value = not is_key and (found[0][0] in "\"'" or word.isdigit())
        hide = is_value and without_secrets(label, word, lambda _: "") != word
        label = word if is_key or word.startswith("-") else ""
        return '"***"' if hide else found[0]

    return _WORD.sub(mask, text)
