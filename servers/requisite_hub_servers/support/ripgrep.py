"""Has ripgrep tell which files need not be read. It never decides a match, so the answer is the same without it."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from requisite_hub import Confinement
from requisite_hub_servers.support.text import LARGEST_FILE, composed

if TYPE_CHECKING:
    import regex

SETTLED = 0.1
"""Seconds by which a folder's times may lag behind the clock."""
_PIECE = re.compile(
    r"(?P<edge>[$^]|\\[bBAZ])"
    r"|(?P<repeat>[*+?]|\{\d+,?\d*\})[?+]?"
    r"|(?P<group>\((?:\?:|(?![?*]))|[|)])"
    r"|(?P<character>\\(?:[wWdDsSt\W]|[pP]\{[^}]*\})|\[\^?+(?:\[:\w+:\]|\\.|[^\]\[\\])+\]|[^\\\[({])"
)
_NOT_UNICODE = r"\xef\xbf\xbd"
"""What ripgrep puts for bytes that it cannot decode. So it clears no such file, as it clears none with a NUL."""
_BEYOND_ASCII = r"[<-z]?[\x80-\xff]+"
"""Any other character, which may be stored as a letter and its accents."""
_LIKE_ASCII = ("\u212a", "\u037e", "\u1fef", "\u017f", "\u0130", "\u0131", "I\u0307")
"""All that equal an ASCII character once they are composed, or if case is ignored."""
_PLACES = (os.path.abspath, os.path.realpath)
_OPTIONS = ("--no-config", "--no-require-git", "--no-unicode", "--encoding=utf-8", "--no-mmap", "--null")


def widened(pattern: "regex.Pattern[str]") -> str | None:
    """Give a pattern for ripgrep that matches in every text in which this one does. None if that is unsure."""
    written = pattern.pattern.removeprefix("(?i)")
    pieces, at = [], 0
    while at < len(written):
        if not (piece := _PIECE.match(written, at)):
            return None
        at = piece.end()
        if piece["character"]:
            pieces.append(_spelled_out(piece["character"], pattern.flags))
        else:
            pieces.append(piece["repeat"] or piece["group"] or "(?:)")
    return "".join(pieces)


def _spelled_out(character: str, flags: int) -> str:
    """Find by trial which bytes a character or a class stands for, so that the two programs need not agree on it."""
    import regex

    fits = regex.compile(character, flags).fullmatch
    codes = [code for code in range(1, 128) if code != ord("\n") and fits(chr(code))]
    choices = [f"[{_escaped(codes)}]"] if codes else []
    if character != "." and character.isascii() and re.fullmatch(r".|\\\W", character):
        choices += [_escaped(other.encode()) for other in _LIKE_ASCII if fits(composed(other))]
    else:
        choices.append(_BEYOND_ASCII)
    return f"(?:{'|'.join(choices)})"


def _escaped(codes: Iterable[int]) -> str:
    return "".join(f"\\x{code:02x}" for code in codes)


class Ripgrep:
    """One run over a folder, which goes on while the caller walks that folder."""

    def __init__(self, confinement: Confinement, folder: str) -> None:
        self._confinement = confinement
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        self._began = time.time()

    def start(self, pattern: "regex.Pattern[str]", glob: str | None, ignored: bool) -> bool:
        """Tell whether it could be started."""
        program = shutil.which("rg")
        # A program in the root may have been put there by a tool.
        if not program or any(Path(at(program)).is_relative_to(self._confinement.root) for at in _PLACES):
            return False
        if self._confinement.has_hard_links() or not (expression := widened(pattern)):
            return False
        options = [*_OPTIONS, f"--max-filesize={LARGEST_FILE}", *["--no-ignore"] * ignored]
        options += [f"--glob=*{ending}" for ending in re.findall(r"\.\w+$", glob or "", re.ASCII)]
        with contextlib.suppress(OSError):
            self._process = subprocess.Popen(
                [
                    os.path.realpath(program),
                    *options,
                    "--files-without-match",
                    "-e",
                    expression,
                    "-e",
                    _NOT_UNICODE,
                    ".",
                ],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.DEVNULL,
            )
        return self._process is not None

    def cleared(self, folders: Iterable[str], seconds: float) -> set[str]:
        """Give the files, from the folder, that are Unicode text with no match. `folders` are all that lead to them."""
        assert self._process
        # A wait with a timeout would poll, and notice the end late.
        limit = threading.Timer(seconds, self._process.kill)
        limit.start()
        self._process.wait()
        limit.cancel()
        # Ripgrep opens by path. Had a link been swapped in meanwhile, its verdict would tell of a file out of reach.
        if not all(map(self._is_settled, folders)):
            return set()
        self._output.seek(0)
        return {name[2:] for name in os.fsdecode(self._output.read()).split("\0")[:-1]}

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._output.close()

    def _is_settled(self, folder: str) -> bool:
        try:
            facts = os.lstat(folder.rstrip(os.sep) or os.sep)
        except OSError:
            return False
        changed = max(facts.st_mtime, facts.st_ctime)
        # Some file systems keep only whole seconds, or even ones.
        return changed + SETTLED + 2 * changed.is_integer() < self._began
