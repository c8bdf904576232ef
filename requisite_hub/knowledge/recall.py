"""Ranks a few texts by how much they have to do with a query, for conversation memory."""

from collections.abc import Sequence

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.config.loading import Config
from requisite_hub.errors import LimitError
from requisite_hub.knowledge.cache import VectorCache
from requisite_hub.knowledge.embedder import Embedder, KnowledgeError
from requisite_hub.knowledge.embedders import embedder_for
from requisite_hub.knowledge.ranking import Keywords, best, merged
from requisite_hub.knowledge.words import term_ids

_EMBEDDED = 4000
"""Characters of each text. Providers refuse more than about 8,000 tokens."""


class SimilarTexts:
    def __init__(self, embedder: Embedder | str | None = None, config: Config | None = None) -> None:
        """`embedder` is as a `Retriever`'s. With None, keywords alone decide. Vectors are kept in memory only."""
        chosen = embedder_for(embedder, config)
        self._cache = VectorCache(chosen) if chosen else None

    async def rank(self, query: str, texts: Sequence[str], limit: int) -> list[int]:
        """Positions in `texts`, best first. By keywords alone, texts that share no word with the query are left out."""
        if not texts:
            return []
        by_words = await portal.in_thread(lambda: Keywords.of(list(map(term_ids, texts))).scores(term_ids(query)))
        if self._cache and (trust := self._cache.embedder.reads(query)):
            try:
                vectors = await portal.hop(self._cache.embed([text[:_EMBEDDED] for text in texts]))
                [asked] = await self._cache.embedder.embed([query[:_EMBEDDED]], query=True)
                return best(merged(by_words, vectors @ asked, trust), limit)
            except (KnowledgeError, LimitError) as error:
                log.warning("Recall goes by keywords alone. %s", error)
        return best(by_words, limit, above=0)
