"""Takes the credentials out of a server's entry, and out of what is shown of a host's file."""

import re
from collections.abc import Callable

from requisite_hub._runtime.redaction import is_secret, looks_secret
from requisite_hub.config.variables import VARIABLE

_FOR_THE_SERVER = re.compile(r"\$\$\{\w+\}")
_WORD = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s"',:=\[\]{}]+)""")


def without_secrets(label: str, value: str, replace: Callable[[str], str]) -> str:
    """`label` is its key, or the flag before it. Variables stay: the text around them and their defaults are judged."""

    def judged(text: str, name: str = "") -> str:
        if not is_secret(_FOR_THE_SERVER.sub("", text), name if looks_secret(name) else label):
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
