"""Embeddings from fastembed, in a process of their own.

Loading a model holds Python's lock for long stretches and may download for minutes. In a child it delays no call,
cannot write on a stdio hub's output, and can be stopped at any moment.
"""

import asyncio
import contextlib
import functools
import importlib.util
import os
import sys
from pathlib import Path

import numpy as np

from requisite_hub._runtime import files, portal
from requisite_hub._runtime.codec import decode, encode
from requisite_hub.errors import ConfigError, missing_extra
from requisite_hub.knowledge.embedder import Embedder, KnowledgeError
from requisite_hub.knowledge.ranking import Floats

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


def installed() -> bool:
    return importlib.util.find_spec("fastembed") is not None


class LocalEmbedder(Embedder):
    batch = 8  # A query may have to wait for one batch.

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        if not installed():
            raise ConfigError(missing_extra("Embedding locally", "embeddings"))
        self.id, self._model = f"fastembed:{model}", model

    def reads(self, text: str) -> float:
        if self._model != DEFAULT_MODEL:
            return 1.0
        # It knows English alone. Bytes count, since a Chinese character says as much as several letters.
        letters = "".join(filter(str.isalpha, text))
        return len(letters.encode("ascii", "ignore")) / max(len(letters.encode()), 1)

    async def vectors(self, texts: list[str], query: bool) -> Floats:
        return await portal.hop(_worker(self._model).ask(texts, query))

    async def close(self) -> None:
        await _worker(self._model).rest()


class _Worker:
    def __init__(self, model: str) -> None:
        self._model, self._turn, self._askers = model, asyncio.Lock(), 0
        self._process: asyncio.subprocess.Process | None = None

    async def ask(self, texts: list[str], query: bool) -> Floats:
        self._askers += 1
        try:
            await self._turn.acquire()
            # An exchange outlives a caller who gives up, or the next caller would read its answer.
            exchange = portal.spawn(self._exchange(encode([texts, query]) + b"\n"))
            exchange.add_done_callback(lambda _: self._turn.release())
            answer = await asyncio.shield(exchange)
        finally:
            self._askers -= 1
        if isinstance(answer, str):
            raise KnowledgeError(answer)
        return np.frombuffer(answer, np.float32).reshape(len(texts), -1)

    async def _exchange(self, request: bytes) -> bytes | str:
        """The vectors, or why there are none."""
        try:
            if self._process is None or self._process.returncode is not None:
                self._process = await self._start()
            requests, answers = self._process.stdin, self._process.stdout
            assert requests and answers
            requests.write(request)
            size: int | str = decode(await answers.readuntil())
            if isinstance(size, int):
                return await answers.readexactly(size)
        except (OSError, EOFError, RuntimeError) as error:
            size = f"its process ended ({type(error).__name__})."
        await self._end()
        return size

    async def _start(self) -> asyncio.subprocess.Process:
        folder = os.environ.get("FASTEMBED_CACHE_PATH") or files.private_folder(files.cache_folder() / "models")
        command = sys.executable, "-P", Path(__file__).with_name("local_worker.py"), self._model, folder
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        return await asyncio.create_subprocess_exec(
            *map(str, command), stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True
        )

    async def rest(self) -> None:
        if not self._askers:
            await self._end()

    async def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()


_worker = functools.cache(_Worker)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_worker.cache_clear)
