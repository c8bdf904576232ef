"""Tells which values of a server's entry are credentials. It errs towards yes, which costs a line in `.env`."""

import re

from requisite_hub.core.secrets import looks_secret

_TOKEN = re.compile(r"(?<![\w+=-])(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])[\w+=-]{24,}")
_LABEL = re.compile(r"([\w-]{1,60})[\"']?\s*[=:]\s*(?!//)[^\s/]")
_PASSWORD_IN_URL = re.compile(r"://[^/\s]+@")
_REFERENCE = re.compile(r"(?<!\$)\$\{[\w.:-]+[^}]*\}|\$\{\w+\}$")
"""The hub's own, or at the end of a value, one that is left for the server."""
_WORD = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"',:=\[\]{}]+)""")


def is_secret(label: str, value: str) -> bool:
    """`label` is its key, or the flag before it."""
    if not value or _REFERENCE.search(value):
        return False
    if looks_secret(label) and value.lower() not in ("true", "false") and not value.startswith("--"):
        return True
    if value.startswith(("/", "~", "./")):
        return False
    return bool(_TOKEN.search(value) or _PASSWORD_IN_URL.search(value) or any(map(looks_secret, _LABEL.findall(value))))


def masked(text: str) -> str:
    """Part of a host's file, fit for a terminal that others may see."""
    label = ""

    def mask(found: re.Match[str]) -> str:
        nonlocal label
        word, is_key = found[0].strip("\"'"), text[found.end() : found.end() + 40].lstrip().startswith((":", "="))
        hide = not is_key and (found[0][0] in "\"'" or word.isdigit()) and is_secret(label, word)
        label = word if is_key or word.startswith("-") else ""
        return '"***"' if hide else found[0]

    return _WORD.sub(mask, text)
