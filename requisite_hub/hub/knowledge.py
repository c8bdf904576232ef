"""Knowledge bases, published as capabilities."""

from functools import partial
from typing import TYPE_CHECKING

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import log
from requisite_hub.config.loading import Config
from requisite_hub.config.settings import name_fault
from requisite_hub.config.variables import expand
from requisite_hub.knowledge.tool import KnowledgeTool
from requisite_hub.namespace.local import LocalItems

if TYPE_CHECKING:
    from requisite_hub.knowledge.retriever import Retriever


class Knowledge:
    def __init__(self, local: LocalItems) -> None:
        self._local = local
        self._tools: dict[str, KnowledgeTool] = {}

    def configure(self, config: Config) -> None:
        settings = config.settings
        for name in settings.knowledge:
            clash = name in settings.agents or name in settings.workflows
            if fault := name_fault(name) or (clash and f"'{name}' is also an agent or workflow. Rename one of them."):
                raise config.error(("knowledge", name), fault)
        for tool in self._tools.values():
            portal.spawn(tool.retire())
        if self._tools or settings.knowledge:
            self._tools = {
                name: KnowledgeTool(name, base.description, partial(_open, config, name))
                for name, base in settings.knowledge.items()
            }
            self._local.publish("knowledge", dict(self._tools))

    async def stop(self) -> None:
        for tool in self._tools.values():
            await tool.close()


def _open(config: Config, name: str) -> "Retriever":
    from requisite_hub.knowledge.retriever import Retriever

    retriever, settings = Retriever.from_config(config, name), config.settings.knowledge[name]
    if settings.store.type == "memory":  # No other process could fill it.
        report = retriever.index(*map(config.resolve, expand(settings.paths, config.variables)))
        for source, reason in report.failed.items():
            log.warning("%s is not in '%s': %s", source, name, reason)
    return retriever
