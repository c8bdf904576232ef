"""Counts what each tool is used for, across hubs and restarts. It keeps numbers, and never arguments or results.

Hubs append what they have counted to one file, a line at a time, so that none waits for another. A full file is
summed into one line.
"""

import asyncio
import contextlib
import heapq
import secrets
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import Json, Raw, encode
from requisite_hub.core.results import Result
from requisite_hub.upstream.environment import Environment

BYTES_PER_TOKEN = 4
FILE_BYTES = 2**20
MOST_TOOLS = 4000
"""Beyond this, the tools that were used longest ago are forgotten."""
SAVE_DELAY = 2.0
_MEDIA_BYTES = 1500 * BYTES_PER_TOKEN
"""A model is charged about this much for a picture, however long its base64."""
_EDGE = 2048
_NO_BLOCK = 16
"""A list of content that is no longer than this is empty."""


class Tally(msgspec.Struct, array_like=True, gc=False):
    """What one tool has been used for."""

    calls: int = 0
    failures: int = 0
    seconds: float = 0.0
    result_bytes: int = 0
    last_used: float = 0.0

    def add(self, other: "Tally") -> None:
        self.calls += other.calls
        self.failures += other.failures
        self.seconds += other.seconds
        self.result_bytes += other.result_bytes
        self.last_used = max(self.last_used, other.last_used)


class Counts(msgspec.Struct):
    """The tallies by tool, and the time of the first call among them."""

    since: float | None
    tools: dict[str, Tally]


class UsageCounter:
    """A call only adds to `unsaved`. A thread writes that down a moment later."""

    def __init__(self, environment: Environment) -> None:
        self.unsaved: defaultdict[str, Tally] = defaultdict(Tally)
        self._environment = environment
        self._since: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._saving = asyncio.Lock()

    @property
    def _path(self) -> Path:
        return self._environment.config.state / "usage.jsonl"

    def save_soon(self) -> None:
        """Call this before the first addition to an empty `unsaved`."""
        self._since = self._since or time.time()
        # A script with no config has no project for anyone to ask about.
        if self._environment.serving or self._environment.config.path:
            self._timer = asyncio.get_running_loop().call_later(SAVE_DELAY, lambda: portal.spawn(self.save()))

    async def save(self) -> None:
        async with self._saving:
            if self._timer is None:
                return
            self._timer.cancel()
            self._timer = None
            counts = Counts(self._since, self.unsaved)
            self.unsaved = defaultdict(Tally)
            self._since = None
            with contextlib.suppress(OSError):  # A full disk costs these counts, and nothing else.
                await portal.in_thread(_append, self._path, counts)

    async def counts(self) -> Counts:
        """Returns what all of the project's hubs have counted."""
        await self.save()
        saved = await portal.in_thread(_read, self._files())
        return _summed([saved, Counts(self._since, self.unsaved)])

    def reset(self) -> None:
        for path in self._files():
            path.unlink(missing_ok=True)

    def _files(self) -> list[Path]:
        return list(self._path.parent.glob("usage*.jsonl"))


def _append(path: Path, counts: Counts) -> None:
    if _write_line(path, counts) <= FILE_BYTES:
        return
    # Only one hub can rename the file, and that hub sums it. Readers count it under either name.
    taken = path.replace(path.with_name(f"usage-{secrets.token_hex(8)}.jsonl"))
    total = _read([taken])
    total.tools = dict(heapq.nlargest(MOST_TOOLS, total.tools.items(), key=lambda pair: pair[1].last_used))
    _write_line(path, total)
    taken.unlink()


def _write_line(path: Path, counts: Counts) -> int:
    """Returns the file's new size. The line break comes first, to end a line that a crash has cut off."""
    files.private_folder(path.parent)
    with open(path, "ab", buffering=0, opener=files.private_opener) as file:
        file.write(b"\n" + msgspec.json.encode(counts))
        return file.tell()


def _read(paths: Iterable[Path]) -> Counts:
    decoder = msgspec.json.Decoder(Counts)
    found = []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(ValueError):
                    found.append(decoder.decode(line))
    return _summed(found)


def _summed(parts: list[Counts]) -> Counts:
    tools: defaultdict[str, Tally] = defaultdict(Tally)
    for part in parts:
        for name, tally in part.tools.items():
            tools[name].add(tally)
    return Counts(min((part.since for part in parts if part.since), default=None), dict(tools))


def definition_tokens(definition: Json) -> int:
    """Returns about how much of a model's context a tool takes."""
    read = {key: definition.get(key) for key in ("name", "description", "inputSchema")}
    return len(encode(read)) // BYTES_PER_TOKEN


def size_of(result: Result) -> int:
    """Returns roughly how many bytes of a result a model reads. A relayed text is not parsed for this."""
    content = result.fields.get("content")
    if type(content) is Raw:
        size = len(content)
        if _NO_BLOCK < size < _MEDIA_BYTES or (size >= _MEDIA_BYTES and not _may_hold_media(content)):
            return size
    blocks = result.content
    structured = result.fields.get("structuredContent")
    if not blocks and structured is not None:  # Otherwise the text repeats it.
        return len(structured if type(structured) is Raw else encode(structured))
    size = 0
    for block in blocks:
        inner = block.get("resource")
        if isinstance(inner, dict):
            block = inner
        if "data" in block or "blob" in block:
            size += _MEDIA_BYTES
        elif isinstance(text := block.get("text", block.get("uri")), str):
            size += len(text)
    return size


def _may_hold_media(content: Raw) -> bool:
    """A block of media names its type before or after its data, so only the two ends need a look."""
    view = memoryview(content)
    ends = bytes(view[:_EDGE]) + bytes(view[-_EDGE:])
    return b'"mimeType"' in ends or b'"image"' in ends
