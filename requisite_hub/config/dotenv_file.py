"""`.env`, read and added to."""

import io
import re
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import parse_stream

from requisite_hub.errors import ConfigError


def parse(path: Path, text: str, passed_over: list[str] | None = None) -> dict[str, str]:
    """A blank value counts as unset. A line that could mean two things is refused, without showing its value.

    Given `passed_over`, such a line is noted there instead, and costs only its variable and those made from it.
    """
    text = re.sub(r"\r+\n?", "\n", text)
    kept: dict[str, tuple[int, str, str]] = {}
    faults: list[str] = []
    unclear: set[str] = set()
    for binding in parse_stream(io.StringIO(text)):
        written, name, value = binding.original.string, binding.key, binding.value
        line = binding.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        if binding.error or (name and value is None and not name.isidentifier()):
            faults.append(f"{path}:{line}: this is not NAME=value. Check its = and its quotes, or put # before it.")
            unclear.update(re.findall(r"\A\s*(?:export\s+)?(\w+)", written))
            continue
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
        faults.append(f"{path}:{line}: {name}: {problem}")
        unclear.add(name)
    if passed_over is not None:
        passed_over += faults
    elif faults:
        raise ConfigError("\n".join(faults))
    for name, (_, value, _) in kept.items():
        if not unclear.isdisjoint(re.findall(r"\$\{(\w+)", value)):
            unclear.add(name)
    values = dotenv_values(stream=io.StringIO("\n".join(written for _, _, written in kept.values())))
    return {name: value for name, value in values.items() if value and name not in unclear}


def without(text: str, name: str) -> str:
    """Returns the text without the lines that set a variable."""
    kept = []
    for binding in parse_stream(io.StringIO(text, newline="")):
        written = binding.original.string
        blank_lines = written[: len(written) - len(written.lstrip())]
        kept.append(blank_lines.rstrip(" \t") if binding.key == name else written)
    return "".join(kept)


def assignment(name: str, value: str) -> str:
    """The line that `parse` reads back as this value."""
    value = value.replace("${", "${:-$}{")  # The library fills in variables even within single quotes.
    if re.fullmatch(r"[\w@%+=:,./-]+", value):
        return f"{name}={value}\n"
    escaped = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"{name}='{escaped}'\n"
