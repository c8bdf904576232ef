"""A knowledge base: a chunker, an embedder and a store."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Never, Self

from requisite_hub._runtime import files, portal
from requisite_hub.config.knowledge import KnowledgeSettings, StoreSettings
from requisite_hub.config.loading import Config
from requisite_hub.config.own_files import own_files
from requisite_hub.config.settings import name_fault
from requisite_hub.config.variables import expand
from requisite_hub.core.home import ENCLOSING, call_inside
from requisite_hub.core.requisite_spellings import refuse_unknown
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError, LimitError, describe, did_you_mean
from requisite_hub.knowledge import reading, stores
from requisite_hub.knowledge.chunker import Chunker
from requisite_hub.knowledge.embedder import Embedder, KnowledgeError, whole
from requisite_hub.knowledge.embedders import embedder_for
from requisite_hub.knowledge.finding import CANDIDATES, PassageSearch
from requisite_hub.knowledge.hits import Hit, Hits, Rerank
from requisite_hub.knowledge.indexing import Indexing, IndexReport, save
from requisite_hub.knowledge.metadata import Metadata, TagFilter, checked, passes, tag_groups
from requisite_hub.knowledge.originals import ADDED, Originals
from requisite_hub.knowledge.stores.store import Document, Record, Store, ask
from requisite_hub.knowledge.tool import KnowledgeTool, Where

PathLike = str | os.PathLike[str]
_SPELLED_HERE = {
    "add_texts": "add(text, source=, metadata=), once for each text",
    "aadd_texts": "aadd(text, source=, metadata=), once for each text",
    "add_documents": "add(text, source=, metadata=) for text, or index(path) for files",
    "retrieve": "search(query, limit=, where=)",
    "aretrieve": "asearch(query, limit=, where=)",
    "delete": "remove(source)",
}
_EMBEDDING_WAIT = 20
"""Seconds that a search gives the embedder, before it goes by keywords."""


class Retriever:
    """A knowledge base: it cuts documents into passages, stores them, and finds those that fit a query."""

    def __init__(
        self,
        name: str = "knowledge_base",
        *,
        chunker: Chunker | None = None,
        embedder: Embedder | str | None = "auto",
        store: Store | None = None,
        root: PathLike | None = None,
        rerank: Rerank | None = None,
        check_files: bool = True,
        config: Config | None = None,
        **unknown: Never,
    ) -> None:
        """`embedder` is as `embeddings` in the config, or None for keywords alone. `root` confines `index`.

        The default store is a SQLite file that belongs to this name and the working folder. Turn `check_files` off
        only where the indexed files are on another machine.
        """
        refuse_unknown("A Retriever", unknown, ("chunker", "embedder", "store", "root", "rerank", "check_files"))
        if fault := name_fault(name):
            raise ConfigError(f"A knowledge base is published under its name, and {fault}")
        config = config or Config.empty()
        self.name = name
        self.chunker = chunker or Chunker()
        self.embedder = embedder_for(embedder, config)
        self.store = store or _store_for(name, StoreSettings(), config)
        self.rerank = rerank
        self._check_files = check_files
        declared = config.settings.knowledge.get(name)
        self._originals = Originals(
            config.folder,
            None if root is None else config.resolve(os.fspath(root)),
            own_files(config),
            list(map(config.resolve, expand(declared.paths, config.variables))) if declared else None,
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            advice = f" Use {_SPELLED_HERE[name]}." if name in _SPELLED_HERE else ""
            raise AttributeError(f"'Retriever' object has no attribute '{name}'.{advice}")

    @classmethod
    def from_config(cls, config: Config | PathLike, name: str = "knowledge_base") -> Self:
        """Open a base that a config declares under `knowledge`."""
        config = config if isinstance(config, Config) else Config.load(config)
        settings: KnowledgeSettings | None = config.settings.knowledge.get(name)
        if settings is None:
            hint = did_you_mean(name, config.settings.knowledge) or f" Declare it, as knowledge: {{{name}: {{}}}}."
            raise ConfigError(f"{config.path or 'The config'} has no knowledge base '{name}'.{hint}")
        return cls(
            name,
            chunker=Chunker(settings.chunk_size, settings.chunk_overlap),
            embedder=settings.embeddings,
            store=_store_for(name, settings.store, config),
            root=expand(settings.root, config.variables),
            check_files=settings.check_files,
            config=config,
        )

    async def aadd(
        self, text: str, source: str | None = None, *, metadata: Metadata | None = None, replace: bool = False
    ) -> str:
        """Store text or Markdown, in place of what `source` had. Returns the source, which citations show.

        A document with other metadata may be another tenant's, so it gives way only if `replace` is set.
        """
        text = whole(text).replace("\r\n", "\n")
        facts = checked({} if metadata is None else metadata, "metadata")
        # Two tenants may add the same text.
        source = whole(source) if source else f"text-{files.fingerprint(text, *filter(None, [facts]))[:12]}"
        chunks = await portal.in_thread(lambda: [c for s in reading.markdown(text) for c in self.chunker.chunks(s)])
        if not chunks:
            raise KnowledgeError(f"The text for '{source}' is blank. To drop a source, use remove.")
        stored = None if replace else await ask(self.store.record, source)
        if stored and (keys := [key for key, value in stored.metadata.items() if facts.get(key) != value]):
            raise KnowledgeError(
                f"'{source}' already names a document with another '{keys[0]}', so nothing was added. To keep both, "
                "give this one a source of its own. To put it in that one's place, pass replace=True."
            )
        await portal.hop(save([Document(Record(source, ADDED, "", facts), chunks)], self.embedder, self.store))
        return source

    def add(
        self, text: str, source: str | None = None, *, metadata: Metadata | None = None, replace: bool = False
    ) -> str:
        """Store text or Markdown, in place of what `source` had, and return the source. See `aadd`."""
        return portal.run(self.aadd(text, source, metadata=metadata, replace=replace))

    async def aindex(
        self,
        *paths: PathLike,
        metadata: Metadata | None = None,
        progress: Callable[[int, int], Any] | None = None,
        rebuild: bool = False,
        prune: bool = False,
    ) -> IndexReport:
        """Read what changed in these files and folders, and drop what has gone from them.

        Without `metadata`, each file keeps its own. `progress` is told how many documents are done, and how many there
        are. `rebuild` redoes unchanged ones too, and `prune` drops those that have left the config's `paths`.
        """

        async def tell(done: int, total: int) -> None:
            if progress:
                await portal.call_user(progress, done, total)

        places = [Path(path).expanduser().absolute() for path in paths]
        facts = None if metadata is None else checked(metadata, "metadata")
        indexing = Indexing(self.chunker, self.embedder, self.store, self._originals, rebuild=rebuild, metadata=facts)
        return await portal.hop(indexing.run(places, tell, prune=prune))

    def index(
        self,
        *paths: PathLike,
        metadata: Metadata | None = None,
        progress: Callable[[int, int], Any] | None = None,
        rebuild: bool = False,
        prune: bool = False,
    ) -> IndexReport:
        """Read what changed in these files and folders, and drop what has gone from them. See `aindex`."""
        return portal.run(self.aindex(*paths, metadata=metadata, progress=progress, rebuild=rebuild, prune=prune))

    async def aremove(self, *sources: str) -> None:
        """Drop these documents."""
        await ask(self.store.remove, sources)

    def remove(self, *sources: str) -> None:
        """Drop these documents."""
        portal.run(self.aremove(*sources))

    async def asources(self, *, where: Metadata | None = None) -> list[str]:
        """List the documents, or those whose metadata fits `where`."""
        groups = _tag_filter(where)
        return sorted(record.source for record in await ask(self.store.records) if passes(record.metadata, groups))

    def sources(self, *, where: Metadata | None = None) -> list[str]:
        """List the documents, or those whose metadata fits `where`."""
        return portal.run(self.asources(where=where))

    async def asearch(
        self, query: str, limit: int = 5, *, where: Metadata | None = None, rerank: Rerank | None = None
    ) -> Hits:
        """Find the passages that fit best, best first, among the documents whose metadata fits `where`."""
        groups = _tag_filter(where)
        if not query.strip() or limit < 1 or not all(groups):
            return Hits()
        if not (rerank := rerank or self.rerank):
            return await portal.hop(self._search(whole(query), limit, groups))
        found = await portal.hop(self._search(whole(query), max(limit, CANDIDATES), groups))
        if found:
            try:
                ordered = list(await call_inside(ENCLOSING.get(), rerank, query, list(found)))
            except Exception as error:
                raise KnowledgeError(f"The rerank function failed: {describe(error)}") from error
            if not all(isinstance(hit, Hit) for hit in ordered):
                raise KnowledgeError("The rerank function must return hits, best first, and not scores.")
            found[:] = ordered[:limit]
        return found

    def search(
        self, query: str, limit: int = 5, *, where: Metadata | None = None, rerank: Rerank | None = None
    ) -> Hits:
        """Find the passages that fit best, best first, among the documents whose metadata fits `where`."""
        return portal.run(self.asearch(query, limit, where=where, rerank=rerank))

    async def _search(self, query: str, limit: int, where: TagFilter) -> Hits:
        vector = problem = None
        if self.embedder and self.embedder.reads(query):  # Otherwise its vector would bring in passages at random.
            try:
                async with asyncio.timeout(_EMBEDDING_WAIT):
                    [vector] = await self.embedder.embed([query], query=True)
            except (KnowledgeError, LimitError) as error:
                problem = str(error)
            except TimeoutError:
                problem = f"The embedder {self.embedder.id} gave no answer in {_EMBEDDING_WAIT} seconds."
        finding = PassageSearch(self.name, self.store, self.embedder, self._originals, self.chunker, self._check_files)
        return await ask(finding.run, query, vector, problem, limit, where)

    def as_tool(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        where: Where | None = None,
        rerank: Rerank | None = None,
    ) -> Tool:
        """Make a read-only search tool, for `hub.add` or an agent's `tools`. By default it has this one's name.

        `where` is a filter, or a function that gives the filter for a caller. No argument of a call can widen it.
        """
        if where is not None and not callable(where):
            where = checked(where, "where")
        return KnowledgeTool(name or self.name, description, lambda: self, where, rerank)

    async def aclose(self) -> None:
        """Let go of connections and memory. It may be used again afterwards."""
        await ask(self.store.close)
        if self.embedder:
            await portal.hop(self.embedder.close())

    def close(self) -> None:
        """Let go of connections and memory. It may be used again afterwards."""
        portal.run(self.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _tag_filter(where: Metadata | None) -> TagFilter:
    return () if where is None else tag_groups(checked(where, "where"))


def _store_for(name: str, settings: StoreSettings, config: Config) -> Store:
    path, url, key = (expand(getattr(settings, key), config.variables, key) for key in ("path", "url", "api_key"))
    match settings.type:
        case "memory":
            return stores.MemoryStore()
        case "pgvector":
            return stores.PgVectorStore(url, name)
        case "pinecone":
            return stores.PineconeStore(url, key, name)
        case "weaviate":
            return stores.WeaviateStore(url, key, name, settings.grpc_port or 50051)
    return stores.SQLiteStore(config.resolve(path) if path else config.state / "knowledge" / f"{name}.sqlite")
