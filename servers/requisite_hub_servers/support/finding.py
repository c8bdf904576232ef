"""Finds files and lines under a folder: with ripgrep where it is installed, and in Python elsewhere."""

import base64
import contextlib
import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from requisite_hub import Confinement, ToolError
from requisite_hub_servers.support.text import encoding_of

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SECONDS = 30
LARGEST = 100 * 2**20
_TOO_SLOW = f"The search took more than {SECONDS} s. Name a smaller folder, or a simpler pattern."
# Only .gitignore files inside the root count, so that nothing outside it decides what is found.
_RIPGREP = (
    *("--no-config", "--hidden", "--no-messages", "--no-require-git", "--glob=!.git"),
    *("--no-ignore-parent", "--no-ignore-global", "--no-ignore-dot", "--no-ignore-exclude"),
)

Line = tuple[str, int, str]
"""The path from the root, the line's number, and its text."""


class Search:
    def __init__(self, confinement: Confinement, path: str, glob: str | None, ignored: bool) -> None:
        self._confinement, self._glob, self._ignored = confinement, glob, ignored
        self._start = confinement.resolve(path)
        if not (self._start.is_dir() or self._start.is_file()):
            raise ToolError(f"There is no file or folder '{path}'.")
        self._root = os.fspath(confinement.root).rstrip(os.sep) + os.sep
        self._base = os.fspath(self._start if self._start.is_dir() else self._start.parent).rstrip(os.sep) + os.sep
        self._fits = _matcher(glob) if glob else None
        self._ripgrep = shutil.which("rg")
        self._deadline = time.monotonic() + SECONDS

    def files(self) -> Generator[str, None, None]:
        """Paths from the root, in no fixed order."""
        if not self._ripgrep:
            yield from filter(self._wanted, self._walk())
            return
        with self._run("--files", "--null") as output:
            rest = b""
            while chunk := output.read(2**16):
                *names, rest = (rest + chunk).split(b"\0")
                yield from filter(self._wanted, map(_from_ripgrep, names))

    def lines(self, pattern: str, ignore_case: bool, literal: bool) -> Generator[Line, None, None]:
        if "\n" in pattern or "\0" in pattern:
            raise ToolError("A pattern matches within one line of text, so it cannot hold a line break or NUL.")
        if not self._ripgrep:
            yield from self._lines_in_python(pattern, ignore_case, literal)
            return
        flags = ["--ignore-case"] * ignore_case + ["--fixed-strings"] * literal
        with self._run("--json", "--crlf", f"--max-filesize={LARGEST}", *flags, f"--regexp={pattern}") as output:
            for event in output:
                if event.startswith(b'{"type":"match"') and event.endswith(b"\n"):
                    found = json.loads(event)["data"]
                    name, text = _from_ripgrep(_bytes_of(found["path"])), _bytes_of(found["lines"])
                    if self._wanted(name) and b"\0" not in text:
                        yield name, found["line_number"], text.decode(errors="replace").rstrip("\r\n")

    def _wanted(self, name: str) -> bool:
        path = self._root + name
        return (not self._fits or self._fits(path[len(self._base) :])) and self._confinement.allows(path)

    def _root_rules(self) -> "GitIgnoreSpec | None":
        """The root's .gitignore holds in a subfolder too, unless the search is of a folder that it ignores."""
        rules = None if self._ignored or self._base == self._root else _rules_in(self._root)
        return None if rules is None or rules.match_file(self._base[len(self._root) :]) else rules

    @contextlib.contextmanager
    def _run(self, *arguments: str) -> Iterator[IO[bytes]]:
        command = [self._ripgrep or "rg", *_RIPGREP, *arguments, *["--no-ignore"] * self._ignored]
        if self._root_rules():
            command.append("--ignore-file=.gitignore")
        # Ripgrep's own --glob would overrule .gitignore. A file type does not, and spares it the other files.
        if ending := re.search(r"[\w.-]*\w$", self._glob or "", re.ASCII):
            command += [f"--type-add=wanted:*{ending[0]}", "--type=wanted"]
        command += ["--", f".{os.sep}{self._start.relative_to(self._root)}"]
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(
                command, cwd=self._root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors
            ) as process,
        ):
            assert process.stdout
            timer = threading.Timer(SECONDS, process.kill)
            timer.start()
            try:
                yield process.stdout
                code = process.wait()
            finally:
                timer.cancel()
                process.kill()
            self._time_left()
            errors.seek(0)
            if code == 2 and (message := errors.read(2000).decode(errors="replace").strip()):
                raise _bad_pattern(message.removeprefix("rg: ").split("\n\nConsider")[0])

    def _time_left(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise ToolError(_TOO_SLOW)
        return left

    def _walk(self) -> Iterator[str]:
        if self._start.is_file():
            yield os.fspath(self._start)[len(self._root) :]
            return
        inherited = self._root_rules()
        waiting = [(self._base, [(self._root, inherited)] if inherited else [])]
        while waiting:
            self._time_left()
            folder, rules = waiting.pop()
            if not self._ignored and (own := _rules_in(folder)):
                rules = [(folder, own), *rules]
            with contextlib.suppress(OSError):
                for entry in self._confinement.entries(folder):
                    path = entry.path + os.sep * entry.is_dir()
                    verdicts = (spec.check_file(path[len(home) :]).include for home, spec in rules)
                    if entry.is_symlink() or next((said for said in verdicts if said is not None), False):
                        continue
                    if entry.is_dir():
                        waiting.append((path, rules))
                    elif entry.is_file():
                        yield path[len(self._root) :]

    def _lines_in_python(self, pattern: str, ignore_case: bool, literal: bool) -> Iterator[Line]:
        # Unlike `re`, this has a time limit, and lets other threads run meanwhile.
        import regex

        # It writes out counted repeats in memory, and counts that are nested multiply.
        nested = map(int, re.findall(r"[)}]\{(\d+)", pattern))
        if (
            not literal
            and math.prod(filter(None, nested)) * max(map(int, re.findall(r"\{(\d+)", pattern)), default=1) > 10**6
        ):
            raise _bad_pattern("its counts of repeats are too large.")
        try:
            flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
            search = regex.compile(regex.escape(pattern) if literal else pattern, flags).search
        except regex.error as error:
            raise _bad_pattern(str(error)) from error
        try:
            for name in self.files():
                text = _text_of(Path(self._root + name))
                start, number = 0, 1
                while start < len(text) and (found := search(text, start, timeout=self._time_left())):
                    number += text.count("\n", start, found.start())
                    start = text.rfind("\n", 0, found.start()) + 1
                    end = text.find("\n", start)
                    line = text[start:end] if end >= 0 else text[start:]
                    # A match that runs over a line break is none.
                    if start < len(text) and search(line, timeout=self._time_left()):
                        yield name, number, line
                    start, number = start + len(line) + 1, number + 1
        except TimeoutError as error:
            raise ToolError(_TOO_SLOW) from error


def _bad_pattern(cause: str) -> ToolError:
    return ToolError(f"The pattern cannot be used: {cause}\nEscape special characters, or set `literal`.")


def _matcher(glob: str) -> Callable[[str], bool]:
    import regex
    from wcmatch import glob as globs

    flags = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB | globs.MATCHBASE
    if glob.startswith(("/", "../")):
        raise ToolError("A glob starts from `path`. Put the folder there, and only the rest in the glob.")
    try:
        match = regex.compile("|".join(globs.translate(glob.removeprefix("./"), flags=flags)[0])).match
    except Exception as error:  # The library keeps the class of this error private.
        raise ToolError(f"The glob cannot be used: {error}. Give fewer alternatives in braces.") from error
    return lambda path: match(path, timeout=1) is not None


def _rules_in(folder: str) -> "GitIgnoreSpec | None":
    from pathspec import GitIgnoreSpec

    file = Path(folder, ".gitignore")
    if not os.path.isfile(file):  # noqa: PTH113 (it is false, where Path raises, in a folder that cannot be read)
        return None
    try:
        return GitIgnoreSpec.from_lines(_text_of(file).splitlines())
    except ValueError:
        return None


def _text_of(file: Path) -> str:
    """Empty for what is binary, too large or unreadable."""
    try:
        data = file.read_bytes() if file.stat().st_size <= LARGEST else b""
    except OSError:
        return ""
    text = data.decode(encoding_of(data), errors="replace")
    return "" if "\0" in text else text.replace("\r\n", "\n")


def _from_ripgrep(name: bytes) -> str:
    return os.path.normpath(os.fsdecode(name))


def _bytes_of(field: dict[str, str]) -> bytes:
    return field["text"].encode() if "text" in field else base64.b64decode(field["bytes"])
