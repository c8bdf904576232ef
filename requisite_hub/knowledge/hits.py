"""What a search finds, and how the two ways of finding are merged."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field

from requisite_hub.knowledge.metadata import Metadata
from requisite_hub.knowledge.stores.store import Match

_MEANING = 0.5
"""Less than in tool search: in documents, a name or a code is often the whole query."""


@dataclass(frozen=True)
class Hit:
    """A passage that a search found."""

    text: str
    source: str
    """A file's absolute path, or the name that the text was added under. `remove` takes it."""
    place: str
    """Such as `lines 3-9` or `page 2`."""
    heading: str
    score: float
    """From 0 to 1. It compares the hits of one search only."""
    metadata: Metadata = field(default_factory=dict, hash=False)
    cited_as: str = ""
    """The source as citations give it: a file's path is relative."""

    @property
    def citation(self) -> str:
        """The source, the place and the heading, in one line."""
        parts = self.cited_as or self.source, self.place, self.heading and f'under "{self.heading}"'
        return ", ".join(filter(None, parts))


class Hits(list[Hit]):
    """The passages that a search found, best first."""

    notice: str | None = None
    """What the search could not do, such as use its embedder or cite a file that has changed."""


Rerank = Callable[[str, list[Hit]], Iterable[Hit] | Awaitable[Iterable[Hit]]]
"""Given the query and the best hits, it returns those to keep, best first."""


def fuse(by_words: Sequence[Match], by_vector: Sequence[Match], trust: float) -> list[tuple[Match, float]]:
    """Order the matches of both lists. Each list's scores are scaled to end at 1, and added by weight."""
    share = 0.0 if not by_vector else _MEANING * trust if by_words else 1.0
    if by_words and trust < 0.5:  # An embedder that read little of the query may order what the words found, no more.
        matched = {(match.source, match.number) for match in by_words}
        by_vector = [match for match in by_vector if (match.source, match.number) in matched]
    lowest = min((match.score for match in by_vector), default=0.0)
    scores: dict[tuple[str, int], float] = {}
    matches: dict[tuple[str, int], Match] = {}
    for found, weight, floor in ((by_words, 1 - share, 0.0), (by_vector, share, lowest - 1e-3)):
        highest = max((match.score for match in found), default=1.0)
        for match in found:
            key = match.source, match.number
            matches[key] = match
            scores[key] = scores.get(key, 0.0) + weight * (match.score - floor) / (highest - floor)
    return [(matches[key], round(scores[key], 4)) for key in sorted(scores, key=lambda key: -scores[key])]
