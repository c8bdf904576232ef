"""Starts a Windows batch file, such as `npx.cmd`, so that its arguments stay text.

Windows runs such a file through cmd.exe, which acts on `&`, `|`, `^` and `%`. Python's own quoting leaves those bare.
"""

import os
import re
from pathlib import PureWindowsPath

# cmd.exe has no escape for % on a command line. An empty slice of a variable that always exists breaks up any %NAME%.
_PERCENT = "%%cd:~,%"


def is_batch_file(path: str) -> bool:
    return path.lower().endswith((".cmd", ".bat"))


def command_line(path: str, arguments: list[str]) -> str:
    """Raises `ValueError` for an argument that cmd.exe cannot carry."""
    shell = PureWindowsPath(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    words = " ".join(_quoted(word) for word in [path, *arguments])
    return f'"{shell}" /d /e:on /v:off /s /c "{words}"'


def _quoted(word: str) -> str:
    if "\n" in word or "\r" in word:
        raise ValueError("a batch file cannot be given a line break. Put that value in env, or in a file")
    # A doubled quote keeps cmd.exe inside the quotes, and the program reads it as one. Backslashes before a quote
    # are doubled for the program's sake.
    word = re.sub(r'(\\+)("|$)', r"\1\1\2", word).replace('"', '""')
    return '"' + word.replace("%", _PERCENT) + '"'
