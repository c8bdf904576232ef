"""Chunking, embeddings, search and vector stores."""

from importlib import import_module
from typing import TYPE_CHECKING

# Names load on first use: every hub imports this package, and most never need NumPy.
_HOME_OF = {
    "Chunker": "chunker",
    "Embedder": "embedder",
    "KnowledgeError": "embedder",
    "Hit": "hits",
    "Hits": "hits",
    "IndexReport": "indexing",
    **dict.fromkeys(
        ("MemoryStore", "PgVectorStore", "PineconeStore", "SQLiteStore", "Store", "WeaviateStore"), "stores"
    ),
}

if TYPE_CHECKING:
    from requisite_hub.knowledge.chunker import Chunker as Chunker
    from requisite_hub.knowledge.embedder import Embedder as Embedder
    from requisite_hub.knowledge.embedder import KnowledgeError as KnowledgeError
    from requisite_hub.knowledge.hits import Hit as Hit
    from requisite_hub.knowledge.hits import Hits as Hits
    from requisite_hub.knowledge.indexing import IndexReport as IndexReport
    from requisite_hub.knowledge.stores import MemoryStore as MemoryStore
    from requisite_hub.knowledge.stores import PgVectorStore as PgVectorStore
    from requisite_hub.knowledge.stores import PineconeStore as PineconeStore
    from requisite_hub.knowledge.stores import SQLiteStore as SQLiteStore
    from requisite_hub.knowledge.stores import Store as Store
    from requisite_hub.knowledge.stores import WeaviateStore as WeaviateStore
else:

    def __getattr__(name: str) -> object:
        if name not in _HOME_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOME_OF[name]}"), name)
