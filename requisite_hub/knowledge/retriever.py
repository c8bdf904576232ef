"""A knowledge base: a chunker, an embedder and a store."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from requisite_hub._runtime import files, portal
from requisite_hub.config.knowledge import KnowledgeSettings, StoreSettings
from requisite_hub.config.loading import Config
from requisite_hub.config.own_files import own_files
from requisite_hub.config.settings import name_fault
from requisite_hub.config.variables import expand
from requisite_hub.core.tools import Tool
from requisite_hub.errors import ConfigError, did_you_mean
from requisite_hub.knowledge import reading, stores
from requisite_hub.knowledge.chunker import Chunker
from requisite_hub.knowledge.embedder import Embedder, KnowledgeError, whole
from requisite_hub.knowledge.embedders import embedder_for
from requisite_hub.knowledge.hits import Hits, fuse
from requisite_hub.knowledge.indexing import ADDED, Indexing, IndexReport, save
from requisite_hub.knowledge.ranking import Floats
from requisite_hub.knowledge.stores.store import Document, Match, Record, Store, ask
from requisite_hub.knowledge.tool import KnowledgeTool

PathLike = str | os.PathLike[str]
_CANDIDATES = 40
_EMBEDDING_WAIT = 20
"""Seconds that a search gives the embedder, before it goes by keywords."""


class Retriever:
    def __init__(
        self,
        name: str = "knowledge_base",
        *,
        chunker: Chunker | None = None,
        embedder: Embedder | str | None = "auto",
        store: Store | None = None,
        root: PathLike | None = None,
        config: Config | None = None,
    ) -> None:
        """`embedder` is as `embeddings` in the config, or None for keywords alone. `root` confines `index`.

        The default store is a SQLite file that belongs to this name and the working folder.
        """
        if fault := name_fault(name):
            raise ConfigError(f"A knowledge base is published under its name, and {fault}")
        self.name, self._config = name, config or Config.empty()
        self.chunker = chunker or Chunker()
        self.embedder = embedder_for(embedder, self._config)
        self.store = store or _store_for(name, StoreSettings(), self._config)
        self._root = None if root is None else self._config.resolve(os.fspath(root))

    @classmethod
    def from_config(cls, config: Config | PathLike, name: str = "knowledge_base") -> Self:
        """One that is declared under `knowledge`."""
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
            config=config,
        )

    async def aadd(self, text: str, source: str | None = None) -> str:
        """Store text or Markdown, in place of what `source` had. Returns the source, which citations show."""
        text = whole(text).replace("\r\n", "\n")
        source = whole(source) if source else f"text-{files.fingerprint(text)[:12]}"
        chunks = await portal.in_thread(lambda: [c for s in reading.markdown(text) for c in self.chunker.chunks(s)])
        if not chunks:
            raise KnowledgeError(f"The text for '{source}' is blank. To drop a source, use remove.")
        await portal.hop(save([Document(Record(source, ADDED, ""), chunks)], self.embedder, self.store))
        return source

    def add(self, text: str, source: str | None = None) -> str:
        return portal.run(self.aadd(text, source))

    async def aindex(
        self, *paths: PathLike, progress: Callable[[int, int], Any] | None = None, rebuild: bool = False
    ) -> IndexReport:
        """Read what changed in these files and folders, and drop what has gone from them.

        `progress` is told how many documents are done, and how many there are. `rebuild` redoes unchanged ones too.
        """

        async def tell(done: int, total: int) -> None:
            if progress:
                await portal.call_user(progress, done, total)

        places = [Path(path).expanduser().absolute() for path in paths]
        indexing = Indexing(self.chunker, self.embedder, self.store, rebuild=rebuild)
        return await portal.hop(indexing.run(places, self._root, own_files(self._config), tell))

    def index(
        self, *paths: PathLike, progress: Callable[[int, int], Any] | None = None, rebuild: bool = False
    ) -> IndexReport:
        return portal.run(self.aindex(*paths, progress=progress, rebuild=rebuild))

    async def aremove(self, *sources: str) -> None:
        await ask(self.store.remove, sources)

    def remove(self, *sources: str) -> None:
        portal.run(self.aremove(*sources))

    async def asources(self) -> list[str]:
        return sorted(record.source for record in await ask(self.store.records))

    def sources(self) -> list[str]:
        return portal.run(self.asources())

    async def asearch(self, query: str, limit: int = 5) -> Hits:
        """The passages that fit best, best first."""
        return await portal.hop(self._search(whole(query), limit)) if query.strip() and limit > 0 else Hits()

    def search(self, query: str, limit: int = 5) -> Hits:
        return portal.run(self.asearch(query, limit))

    async def _search(self, query: str, limit: int) -> Hits:
        vector = problem = None
        if self.embedder and self.embedder.reads(query):  # Otherwise its vector would bring in passages at random.
            try:
                async with asyncio.timeout(_EMBEDDING_WAIT):
                    [vector] = await self.embedder.embed([query], query=True)
            except KnowledgeError as error:
                problem = str(error)
            except TimeoutError:
                problem = f"The embedder {self.embedder.id} gave no answer in {_EMBEDDING_WAIT} seconds."
        return await ask(self._find, query, vector, problem, limit)

    def _find(self, query: str, vector: Floats | None, problem: str | None, limit: int) -> Hits:
        """All in one thread: while NumPy's own threads hold the cores, each change of thread takes milliseconds."""
        store, embedder, wanted = self.store, self.embedder, max(2 * limit, _CANDIDATES)
        by_words, by_vector = store.by_words(query, wanted), list[Match]()
        if embedder and store.lacks(embedder.id):
            problem = f"Some documents have no vectors from {embedder.id}. Run: requisite-hub index {self.name}"
        elif embedder and vector is not None:
            by_vector = store.by_vector(vector, embedder.id, wanted)
        hits = fuse(by_words, by_vector, limit, embedder.reads(query) if embedder else 0)
        hits.notice = problem and f"This search went by keywords alone. {problem}"
        return hits

    def as_tool(self, name: str | None = None, description: str | None = None) -> Tool:
        """A read-only search tool, for `hub.add` or an agent's `tools`. It has this one's name unless given another."""
        return KnowledgeTool(name or self.name, description, lambda: self)

    async def aclose(self) -> None:
        await ask(self.store.close)
        if self.embedder:
            await portal.hop(self.embedder.close())

    def close(self) -> None:
        portal.run(self.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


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
