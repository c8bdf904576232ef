"""Tool search in place of the list."""

from typing import TYPE_CHECKING

from requisite_hub.config.loading import Config
from requisite_hub.core.tools import Toolset
from requisite_hub.hub.part import Part
from requisite_hub.namespace.search.lists import Embeddings
from requisite_hub.policy.search import Searched

if TYPE_CHECKING:
    from requisite_hub.knowledge.embedder import Embedder

_TOPIC = "tool search"


class Searching(Part):
    def wrap(self, toolset: Toolset) -> Toolset:
        self._searched = Searched(toolset, self.engine.guard.view, Embeddings(self._embedder, self._report))
        return self._searched

    def configure(self, config: Config) -> None:
        self._searched.use(Embeddings(self._embedder, self._report))
        self._report(None)

    def _embedder(self) -> "Embedder | None":
        from requisite_hub.knowledge.embedders import embedder_for

        return embedder_for(self.engine.config.settings.tool_search.embeddings, self.engine.config)

    def _report(self, problem: str | None) -> None:
        if problem:
            self.engine.problems[_TOPIC] = problem
        else:
            self.engine.problems.pop(_TOPIC, None)

    async def stop(self) -> None:
        await self._searched.close()
