"""Keeps an index for each list of tools in use, and embeds it in the background."""

import asyncio
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import log
from requisite_hub.errors import HubError, LimitError

if TYPE_CHECKING:
    from requisite_hub.knowledge.cache import VectorCache
    from requisite_hub.knowledge.embedder import Embedder
    from requisite_hub.namespace.search.index import ToolIndex

PATIENCE = 2.0
"""Seconds that a search waits for embeddings, before it goes by keywords."""
_RETRY_AFTER = 300.0


class Embeddings:
    """The embedder of all lists, made when the first is searched."""

    def __init__(self, make: "Callable[[], Embedder | None]", report: Callable[[str | None], None]) -> None:
        self._make, self._report = make, report
        self._cache: VectorCache | None = None
        self._next_try = 0.0

    @property
    def resting(self) -> bool:
        return time.monotonic() < self._next_try

    async def add_to(self, index: "ToolIndex") -> bool:
        """False if it is worth another try later."""
        from requisite_hub.knowledge.cache import VectorCache

        try:
            if not self._cache and (embedder := await portal.in_thread(self._make)):
                self._cache = self._cache or VectorCache(embedder, on_disk=True)
            if self._cache:
                await index.embed(self._cache)
        except HubError as error:
            self.failed(error)
            return False
        self._report(None)
        return True

    def failed(self, error: HubError) -> None:
        problem = f"Tool search goes by keywords alone for now. {error}"
        log.warning("%s", problem)
        self._report(problem)
        self._next_try = time.monotonic() + _RETRY_AFTER

    async def close(self) -> None:
        if self._cache:
            await self._cache.embedder.close()


class SearchableList:
    def __init__(self, definitions: Sequence[Json], capabilities: Sequence[str], embeddings: Embeddings) -> None:
        self._embeddings, self._empty = embeddings, not definitions
        self._patient_until = time.monotonic() + PATIENCE
        self._index: asyncio.Task[ToolIndex] = portal.spawn(
            portal.in_thread(
                lambda: import_module("requisite_hub.namespace.search.index").ToolIndex(definitions, capabilities)
            )
        )
        self._embedding: asyncio.Task[bool] | None = portal.spawn(self._embed())

    async def _embed(self) -> bool:
        index = await asyncio.shield(self._index)
        if self._empty or self._embeddings.resting:
            return self._empty
        # Loading the model for a first query would take longer than a search waits.
        return await self._embeddings.add_to(index) and await self._by_both(index, "tools", 1, None) != []

    async def search(self, query: str, limit: int) -> tuple[list[Json], str]:
        """The best tools, and how they were ranked: `hybrid` or `keywords`."""
        index = await asyncio.shield(self._index)
        if not (self._empty or self._embeddings.resting) and await self._embedded():
            found = await self._by_both(index, query, limit, PATIENCE)
            if found:
                return found, "hybrid"
        return index.by_keywords(query, limit), "keywords"

    async def _embedded(self) -> bool:
        task = self._embedding
        if task is None or (task.done() and (task.cancelled() or task.exception() or not task.result())):
            task = self._embedding = portal.spawn(self._embed())
        if not task.done() and (left := self._patient_until - time.monotonic()) > 0:
            await asyncio.wait([task], timeout=left)
        return task.done()

    async def _by_both(self, index: "ToolIndex", query: str, limit: int, seconds: float | None) -> list[Json] | None:
        """Empty if the embedder failed."""
        try:
            async with asyncio.timeout(seconds):
                return await index.by_both(query, limit)
        except (TimeoutError, LimitError):  # One caller's spent budget says nothing of the embedder.
            return None
        except HubError as error:
            self._embeddings.failed(error)
            self.drop()  # Embedding again, from the cache, shows when the embedder is back.
            return []

    def drop(self) -> "asyncio.Task[bool] | None":
        """Stop the background work. Searches under way still get their answer."""
        task, self._embedding = self._embedding, None
        if task:
            task.cancel()
        return task
