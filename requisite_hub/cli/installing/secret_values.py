"""Tells which values of a server's entry are credentials. It errs towards yes, which costs a line in `.env`."""

import re

from requisite_hub.core.secrets import looks_secret

_TOKEN = re.compile(r"(?=[\w+=-]*\d)(?=[\w+=-]*[A-Za-z])(?<![\w+=-])[\w+=-]{24,}")
_LABEL = re.compile(r"([\w-]{1,60})[\"']?\s*[=:]\s*(?!//)[^\s/]")
_PASSWORD_IN_URL = re.compile(r"://[^/\s]+@")
_WORD = re.compile(r"""("(?:[^"\\]|\\.)*"|'[^']*'|[^\s"',:=\[\]{}]+)""")


def is_secret(label: str, value: str) -> bool:
    """`label` is its key, or the flag before it."""
    if not value or re.search(r"(?<!\$)\$\{", value) or value.startswith(("/", "~", "./", "${")):
        return False
    if looks_secret(label) and value.lower() not in ("true", "false") and not value.startswith("--"):
        return True
    return bool(_TOKEN.search(value) or _PASSWORD_IN_URL.search(value) or any(map(looks_secret, _LABEL.findall(value))))


def masked(line: str) -> str:
    """A line of a host's file, fit for a terminal that others may see."""
    label = ""

    def mask(found: re.Match[str]) -> str:
        nonlocal label
        word, is_key = found[0].strip("\"'"), line[found.end() :][:40].lstrip().startswith((":", "="))
        hide = not is_key and found[0][0] in "\"'" and is_secret(label, word)
        label = word if is_key or word.startswith("-") else ""
        return '"***"' if hide else found[0]

    return _WORD.sub(mask, line)
