"""Scores texts by keywords, and merges such scores with those by meaning."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from requisite_hub.errors import LimitError

Floats = NDArray[np.float32]

MEANING = 0.7
"""The share of embeddings in a merged score. Keywords have the rest."""
_POSITION_BITS = 24
MOST_TEXTS = 2**_POSITION_BITS
K1, B = 1.2, 0.75


class Keywords:
    """BM25 over texts given as `words.term_ids`.

    The index is one sorted array. Each use of a term is a number with the term in its high bits and the text's
    position in its low bits, so all uses of a term are one slice.
    """

    def __init__(self, ids: bytearray, lengths: NDArray[np.uint32]) -> None:
        """`ids` has the terms of all texts end to end, and is used up. `lengths` has each text's number of terms."""
        if len(lengths) > MOST_TEXTS:
            raise LimitError(f"One index holds at most {MOST_TEXTS:,} chunks. Split the knowledge base.")
        self._uses = np.frombuffer(ids, "<u8")
        self._uses <<= np.uint64(_POSITION_BITS)
        self._uses |= np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths)
        self._uses.sort()
        average = max(len(self._uses), 1) / max(len(lengths), 1)
        self._damping = (K1 * (1 - B + B * lengths / average)).astype(np.float32)

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Self:
        return cls(bytearray().join(texts), np.array([len(text) // 8 for text in texts], np.uint32))

    def scores(self, query: bytes) -> Floats:
        """Zero for each text that has none of the query's terms."""
        scores = np.zeros_like(self._damping)
        firsts = np.unique(np.frombuffer(query, "<u8")) << np.uint64(_POSITION_BITS)
        starts = self._uses.searchsorted(firsts)
        ends = self._uses.searchsorted(firsts | np.uint64(MOST_TEXTS - 1), "right")
        for first, start, end in zip(firsts, starts, ends, strict=True):
            if end > start:
                uses = self._uses[start:end]
                edges = np.flatnonzero(np.concatenate(([True], uses[1:] != uses[:-1], [True])))
                positions, counts = (uses[edges[:-1]] - first).view(np.int64), np.diff(edges).astype(np.float32)
                rarity = np.float32(np.log(1 + (len(scores) - len(counts) + 0.5) / (len(counts) + 0.5)))
                scores[positions] += rarity * counts / (counts + self._damping[positions])
        return scores


def standard(scores: Floats) -> Floats:
    """How far each score stands out from the rest, in standard deviations."""
    return (scores - scores.mean()) / max(scores.std(), np.float32(1e-6))  # type: ignore[no-any-return,unused-ignore]


def merged(by_words: Floats, by_meaning: Floats, trust: float = 1.0) -> Floats:
    """`trust` is how much of the query the embedder could read, from 0 to 1."""
    share = np.float32(MEANING * trust)
    return (1 - share) * standard(by_words) + share * standard(by_meaning)


def best(scores: Floats, limit: int, above: float = -np.inf) -> list[int]:
    """The positions of the highest scores, best first. Ties go to the earlier."""
    if limit < 1:
        return []
    floor = -np.partition(-scores, limit - 1)[limit - 1] if limit < len(scores) else -np.inf
    positions = np.flatnonzero(scores >= floor if floor > above else scores > above)
    return positions[np.argsort(-scores[positions], kind="stable")[:limit]].tolist()  # type: ignore[no-any-return,unused-ignore]
