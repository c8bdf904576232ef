"""Finds the tools of one list that fit a request in plain words."""

import re
from collections.abc import Sequence

import numpy as np

from requisite_hub._runtime.codec import Json
from requisite_hub.knowledge.cache import VectorCache
from requisite_hub.knowledge.ranking import Floats, Keywords, best, merged
from requisite_hub.knowledge.words import spaced, term_ids, terms
from requisite_hub.namespace.search.synonyms import synonyms

_NAME_WEIGHT = 3
_SYNONYM_WEIGHT = 0.5
_SIBLING_WEIGHT = 0.3
"""A task tends to need several tools of one capability, so each gains from the best of them."""
_READ, _EMBEDDED = 4000, 600
"""Characters of a description. Its start says what a tool does."""
_CLAUSE_END = re.compile(r"[.?!;,:]\s+|\n|[。？！；，]|\s(?:and then|then|and)\s")
_MOST_CLAUSES = 7


class ToolIndex:
    def __init__(self, definitions: Sequence[Json], capabilities: Sequence[str]) -> None:
        """`capabilities` has the capability of each tool. Building takes a while, so do it in a thread."""
        self._definitions = definitions
        self._positions = {tool["name"].casefold(): position for position, tool in enumerate(definitions)}
        self._groups = np.unique(capabilities, return_inverse=True)[1]
        self._keywords = Keywords.of(
            [term_ids(tool["name"]) * _NAME_WEIGHT + term_ids(_prose(tool)) for tool in definitions]
        )
        self._meanings: tuple[VectorCache, Floats] | None = None

    async def embed(self, cache: VectorCache) -> None:
        """Until this has ended, searches go by keywords alone."""
        names = [spaced(tool["name"]) for tool in self._definitions]
        texts = [
            f"{name}: {_description(tool)[:_EMBEDDED]}" for name, tool in zip(names, self._definitions, strict=True)
        ]
        # The name counts by itself too: it is English even where the description is not.
        vectors = 2 * await cache.embed(texts) + await cache.embed(names)
        self._meanings = cache, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def by_keywords(self, query: str, limit: int) -> list[Json]:
        scores = self._word_scores(query)
        return self._best(query, np.where(scores > 0, self._with_siblings(scores), -np.inf), limit)

    async def by_both(self, query: str, limit: int) -> list[Json] | None:
        """None if embeddings are not ready, or cannot read the query. Raises `KnowledgeError`."""
        if not self._meanings or not (trust := self._meanings[0].embedder.reads(query)):
            return None
        cache, vectors = self._meanings
        # One step of a longer task may be all that a tool is needed for.
        clauses = [clause for clause in _CLAUSE_END.split(query) if len(terms(clause)) > 1][:_MOST_CLAUSES]
        asked = await cache.embedder.embed([query, *clauses] if len(clauses) > 1 else [query], query=True)
        closeness = np.einsum("qd,td->qt", asked, vectors)  # BLAS would leave threads spinning on the model's cores.
        scores = merged(self._word_scores(query), closeness[0] + closeness.max(axis=0), trust)
        return self._best(query, self._with_siblings(scores), limit)

    def _word_scores(self, query: str) -> Floats:
        scores = self._keywords.scores
        return scores(term_ids(query)) + np.float32(_SYNONYM_WEIGHT) * scores(synonyms(query))

    def _with_siblings(self, scores: Floats) -> Floats:
        highest = np.full_like(scores, -np.inf)
        np.maximum.at(highest, self._groups, scores)
        return scores + np.float32(_SIBLING_WEIGHT) * highest[self._groups]

    def _best(self, query: str, scores: Floats, limit: int) -> list[Json]:
        if (named := self._positions.get(query.strip().casefold())) is not None:
            scores[named] = np.inf
        return [self._definitions[position] for position in best(scores, limit)]


def _description(thing: object) -> str:
    description = thing.get("description") if isinstance(thing, dict) else None
    return description[:_READ] if isinstance(description, str) else ""


def _prose(tool: Json) -> str:
    schema = tool.get("inputSchema")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    arguments = properties.items() if isinstance(properties, dict) else ()
    described = " ".join(f"{name} {_description(argument)}" for name, argument in arguments)
    return f"{tool.get('title') or ''} {_description(tool)} {described[:_READ]}"
