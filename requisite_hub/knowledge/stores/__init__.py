"""Where chunks and their vectors are kept. Each store loads its client library only when it is used."""

from requisite_hub.knowledge.stores.pgvector import PgVectorStore
from requisite_hub.knowledge.stores.pinecone import PineconeStore
from requisite_hub.knowledge.stores.sqlite import MemoryStore, SQLiteStore
from requisite_hub.knowledge.stores.store import Store
from requisite_hub.knowledge.stores.weaviate import WeaviateStore

__all__ = ["MemoryStore", "PgVectorStore", "PineconeStore", "SQLiteStore", "Store", "WeaviateStore"]
