"""`.env`, read and added to."""

import io
import re
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from requisite_hub.core.errors import ConfigError


def parse(path: Path, text: str) -> dict[str, str]:
    """A blank value counts as unset. A line that could mean two things is refused, without showing its value."""
    text = re.sub(r"\r+\n?", "\n", text)
    kept: dict[str, tuple[int, str, str]] = {}
    for binding in parse_stream(io.StringIO(text)):
        written, name, value = binding.original.string, binding.key, binding.value
        line = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        if binding.error or (name and value is None and not name.isidentifier()):
            raise ConfigError(f"{path}:{line}: this is not NAME=value. Check its = and its quotes, or put # before it.")
        if not name or not value or not value.strip():
            continue
        if name in kept and kept[name][1] != value:
            problem = f"duplicate key, with another value on line {kept[name][0]}. Keep one of the two."
        elif re.search(r'=\s*"[A-Za-z]:\\', written) and not value.isprintable():
            problem = "inside double quotes a backslash starts an escape. Remove the quotes around this path."
        elif value[0] in "“‘" and value[-1] in "”’":
            problem = "replace the curly quotes with straight ones."
        else:
            kept[name] = line, value, written
            continue
        raise ConfigError(f"{path}:{line}: {name}: {problem}")
    values = dotenv_values(stream=io.StringIO("\n".join(written for _, _, written in kept.values())))
    return {name: value for name, value in values.items() if value}


def assignment(name: str, value: str) -> str:
    """The line that `parse` reads back as this value."""
    value = value.replace("${", "${:-$}{")  # The library fills in variables even within single quotes.
    if re.fullmatch(r"[\w@%+=:,./-]+", value):
        return f"{name}={value}\n"
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"{name}='{escaped}'\n"
