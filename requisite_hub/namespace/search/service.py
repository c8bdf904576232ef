"""A hub's searchable lists, and the embedder that the config gives them."""

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.codec import Json
from requisite_hub.config.limits import Limits
from requisite_hub.namespace.search.lists import Embeddings, SearchableList
from requisite_hub.upstream.environment import Environment

if TYPE_CHECKING:
    from requisite_hub.knowledge.embedder import Embedder

_TOPIC = "tool search"


class ToolSearch:
    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._lists: weakref.WeakSet[SearchableList] = weakref.WeakSet()
        self._embeddings = Embeddings(self._embedder, self._report)

    @property
    def limits(self) -> Limits:
        return self._environment.config.settings.limits

    def configure(self) -> None:
        """Drops every list, since the config may name another embedder."""
        for searchable in self._lists:
            searchable.drop()
        self._lists.clear()
        self._embeddings = Embeddings(self._embedder, self._report)
        self._report(None)

    def index(self, definitions: Sequence[Json], capabilities: Sequence[str]) -> SearchableList:
        searchable = SearchableList(definitions, capabilities, self._embeddings)
        self._lists.add(searchable)
        return searchable

    def is_current(self, searchable: SearchableList) -> bool:
        return searchable in self._lists

    async def close(self) -> None:
        embedding = [searchable.drop() for searchable in self._lists]
        self._lists.clear()
        await portal.stop(*embedding)
        await self._embeddings.close()

    def _embedder(self) -> "Embedder | None":
        from requisite_hub.knowledge.embedders import embedder_for

        config = self._environment.config
        return embedder_for(config.settings.tool_search.embeddings, config)

    def _report(self, problem: str | None) -> None:
        if problem:
            self._environment.problems[_TOPIC] = problem
        else:
            self._environment.problems.pop(_TOPIC, None)
