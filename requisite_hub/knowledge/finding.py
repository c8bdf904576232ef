"""One search of a store, which passes over what is no longer true of its file."""

import functools
from dataclasses import dataclass

from requisite_hub.knowledge.chunker import Chunker
from requisite_hub.knowledge.embedder import Embedder
from requisite_hub.knowledge.hits import Hit, Hits, fuse
from requisite_hub.knowledge.metadata import TagFilter, passes
from requisite_hub.knowledge.originals import Originals
from requisite_hub.knowledge.ranking import Floats
from requisite_hub.knowledge.stores.store import Match, Record, Store

CANDIDATES = 40
_MOST_CANDIDATES = 1000


@dataclass
class PassageSearch:
    name: str
    store: Store
    embedder: Embedder | None
    originals: Originals
    chunker: Chunker
    check_files: bool

    def run(self, query: str, vector: Floats | None, problem: str | None, limit: int, where: TagFilter) -> Hits:
        """All in one thread: while NumPy's own threads hold the cores, each change of thread takes milliseconds."""
        embedder = self.embedder
        if embedder and self.store.lacks(embedder.id):
            problem = f"Some documents have no vectors from {embedder.id}. Run: requisite-hub index {self.name}"
            vector = None
        narrowed = [where] if where else []
        wanted = max(2 * limit, CANDIDATES)
        while True:
            by_words = self.store.by_words(query, wanted, *narrowed)
            by_vector = (
                [] if vector is None or not embedder else self.store.by_vector(vector, embedder.id, wanted, *narrowed)
            )
            hits, withdrawn = self._cite(
                fuse(by_words, by_vector, embedder.reads(query) if embedder else 0), limit, where
            )
            # Passages that were withdrawn may have crowded out those that were not.
            there_are_more = max(len(by_words), len(by_vector)) == wanted < _MOST_CANDIDATES
            if len(hits) == limit or not (withdrawn and there_are_more):
                break
            wanted = min(5 * wanted, _MOST_CANDIDATES)
        notices = [f"This search went by keywords alone. {problem}"] if problem else []
        if withdrawn:
            notices.append(
                f"Documents left out because their files have changed or gone since they were indexed: {withdrawn}. "
                f"The answer may be in their present text. Run: requisite-hub index {self.name}"
            )
        hits.notice = " ".join(notices) or None
        return hits

    def _cite(self, ranked: list[tuple[Match, float]], limit: int, where: TagFilter) -> tuple[Hits, int]:
        """Give the best matches that may be cited, and count the documents that were passed over on the way."""
        listed = self.originals.listed()
        hits = Hits()
        current: dict[tuple[str, str], bool] = {}
        for match, score in ranked:
            if len(hits) == limit:
                break
            record = match.record or self._records.get(match.source)
            # The filter is the wall between tenants, so it is not left to the store alone.
            if record is None or not passes(record.metadata, where):
                continue
            version = record.source, record.fingerprint
            if version not in current:
                current[version] = not self.check_files or self.originals.is_current(record, listed, self.chunker)
            if current[version]:
                chunk = match.chunk
                cited = self.originals.cited(record, listed)
                hits.append(Hit(chunk.text, match.source, chunk.place, chunk.heading, score, record.metadata, cited))
        return hits, list(current.values()).count(False)

    @functools.cached_property
    def _records(self) -> dict[str, Record]:
        return {record.source: record for record in self.store.records()}
