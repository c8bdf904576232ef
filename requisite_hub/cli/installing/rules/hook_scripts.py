"""Finds the text that a hook's decision may rest on: its scripts, and the modules and lists that those name."""

import contextlib
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

_FOLDER_VARIABLE = re.compile(r"\$\{?(?:\w*(?:PROJECT_DIR|PLUGIN_ROOT|SKILL_DIR)|extensionPath)\}?|\$\(git [^)]*\)")
_HOME = re.compile(r"^(~|\$\{?HOME\}?)/")
_FILE_NAME = re.compile(r"(?<![\w~./-])[\w~./-]+\.(?:py|sh|bash|[cm]?[jt]s|rb|json|ya?ml|toml|txt|conf|list)\b")
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+\.?([\w.]+)", re.MULTILINE)
_HOSTS_OWN = ("settings.json", "settings.local.json", ".claude.json", ".mcp.json", "config.toml")
"""These name every server, and their rules are read as rules."""
_MOST_FILES = 200


def script_text(command: str, folders: Sequence[Path], read: Callable[[Path], str]) -> str:
    """Returns the text of the files that a command may run or consult, from any of these folders."""
    waiting = [folder / word for word in _words(command) for folder in folders]
    waiting += _scripts_on_path(command, read)
    found: dict[Path, str] = {}
    while waiting and len(found) < _MOST_FILES:
        path = waiting.pop()
        text = read(path)
        if not text or "\0" in text or path.name in _HOSTS_OWN or path.resolve() in found:
            continue
        found[path.resolve()] = text
        names = set(_FILE_NAME.findall(text)) | {f"{name.replace('.', '/')}.py" for name in _IMPORT.findall(text)}
        for name in names:  # What follows a variable, as in "$HERE/rules.txt", is relative too.
            spellings = {_HOME.sub(lambda _: f"{Path.home()}/", name), name.lstrip("/"), Path(name).name}
            waiting += [folder / spelling for spelling in spellings for folder in (path.resolve().parent, *folders)]
    return "\n".join(found.values())


def _words(command: str) -> set[str]:
    command = _FOLDER_VARIABLE.sub(".", command.replace("\\", "/"))
    words = re.findall(r"[^\s\"';|&=]+", command.replace('"', ""))
    with contextlib.suppress(ValueError):
        words += shlex.split(command)  # A path in quotes may have spaces.
    return {_HOME.sub(lambda _: f"{Path.home()}/", word) for word in words}


def _scripts_on_path(command: str, read: Callable[[Path], str]) -> Iterator[Path]:
    for name in re.findall(r"(?:^|[;|&])\s*([\w.-]+)(?=\s|$)", command):
        if (found := shutil.which(name)) and read(Path(found)).startswith("#!"):
            yield Path(found)
