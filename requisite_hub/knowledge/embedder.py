"""What every embedder has in common."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from requisite_hub._runtime import portal
from requisite_hub.errors import HubError, describe
from requisite_hub.knowledge.ranking import Floats


class KnowledgeError(HubError):
    """An embedder, a store or a document could not be used."""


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
        """Vectors of length one, for at least one text. Raises `KnowledgeError`."""
        # Local models pad a batch to its longest text, so like lengths go together.
        order = sorted(range(len(texts)), key=lambda position: len(texts[position]))
        ordered = [whole(texts[position]) or " " for position in order]
        try:
            batches = [
                await portal.call_user(self.vectors, ordered[start : start + self.batch], query)
                for start in range(0, len(texts), self.batch)
            ]
            rows: Floats = np.concatenate([np.asarray(batch, np.float32) for batch in batches])
        except Exception as error:
            raise KnowledgeError(f"The embedder {self.id} failed: {describe(error)}") from error
        if rows.ndim != 2 or len(rows) != len(texts) or not np.isfinite(rows).all():
            raise KnowledgeError(f"The embedder {self.id} did not give one row of finite numbers for each text.")
        rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
        return rows[np.argsort(order)]


def whole(text: str) -> str:
    """Without the NULs and half surrogate pairs that JSON can carry and that databases and tokenizers refuse."""
    return text.encode(errors="replace").decode().replace("\0", " ")
