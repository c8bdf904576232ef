"""What every embedder has in common."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from requisite_hub._runtime import portal
from requisite_hub.errors import HubError, LimitError, describe
from requisite_hub.knowledge.ranking import Floats

_SHORTEST_SPLIT = 200
"""Characters. No model refuses so short a text for its length."""


class KnowledgeError(HubError):
    """An embedder, a store or a document could not be used."""


class TextRefused(KnowledgeError):
    """The embedder works, and will not take this text."""


class Embedder(ABC):
    """Turns texts into vectors. A subclass sets `id` and writes `vectors`."""

    id: str
    """Stored beside each vector. Vectors are compared only if it is the same."""
    batch = 64
    """The most texts that `vectors` is given at once."""

    @abstractmethod
    def vectors(self, texts: list[str], query: bool) -> ArrayLike | Awaitable[ArrayLike]:
        """One row of numbers for each text. A plain method runs in a thread, so it may block. It may be async too."""

    def reads(self, text: str) -> float:
        """How much of a text the model understands, from 0 to 1."""
        return 1.0

    async def close(self) -> None:  # noqa: B027
        """Let go of what it holds. It may be used again afterwards."""

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> Floats:
        """Vectors of length one, for at least one text. Raises `KnowledgeError`, or `LimitError` for a spent budget."""
        # Local models pad a batch to its longest text, so like lengths go together.
        order = sorted(range(len(texts)), key=lambda position: len(texts[position]))
        ordered = [whole(texts[position]) or " " for position in order]
        try:
            starts = range(0, len(ordered), self.batch)
            batches = [await self._taken(ordered[start : start + self.batch], query) for start in starts]
            rows: Floats = np.concatenate(batches)
        except (TextRefused, LimitError):
            raise
        except Exception as error:
            raise KnowledgeError(f"The embedder {self.id} failed: {describe(error)}") from error
        if rows.ndim != 2 or len(rows) != len(texts) or not np.isfinite(rows).all():
            raise KnowledgeError(f"The embedder {self.id} did not give one row of finite numbers for each text.")
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        return rows[np.argsort(order)]

    async def _taken(self, texts: list[str], query: bool, *, works: bool = False) -> Floats:
        """Embed a batch. Hosts limit how many texts a request has and how long each is, and few say how."""
        try:
            return await self._asked(texts, query)
        except Exception as error:
            if (getattr(error, "status_code", None) or getattr(error, "code", None)) not in (400, 413, 422):
                raise
            if not works:
                await self._asked(["test"], query)  # If it refuses this too, the fault is not in the texts.
            if len(texts) == 1 and len(texts[0]) < _SHORTEST_SPLIT:
                raise TextRefused(f"The embedder {self.id} refused a passage: {describe(error)}") from error
        if len(texts) == 1:
            [text] = texts
            halves = await self._taken([text[: len(text) // 2], text[len(text) // 2 :]], query, works=True)
            mean: Floats = halves.mean(axis=0, keepdims=True)
            return mean
        middle = (len(texts) + 1) // 2
        return np.concatenate([await self._taken(part, query, works=True) for part in (texts[:middle], texts[middle:])])

    async def _asked(self, texts: list[str], query: bool) -> Floats:
        return np.asarray(await portal.call_user(self.vectors, texts, query), np.float32)


def whole(text: str) -> str:
    """Without the NULs and half surrogate pairs that JSON can carry and that databases and tokenizers refuse."""
    return text.encode(errors="replace").decode().replace("\0", " ")
