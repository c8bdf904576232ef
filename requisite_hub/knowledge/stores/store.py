"""What every store does."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import Any, TypeVar

from requisite_hub._runtime import portal
from requisite_hub._runtime.redaction import redact
from requisite_hub.errors import HubError, describe
from requisite_hub.knowledge.chunker import Chunk
from requisite_hub.knowledge.embedder import KnowledgeError
from requisite_hub.knowledge.metadata import Metadata, TagFilter
from requisite_hub.knowledge.ranking import Floats
from requisite_hub.store.errors import StoreError

T = TypeVar("T")
FORMAT = 2
"""The version of what stores hold. Format 1 has no metadata."""
UNFINISHED = "unfinished"
"""The fingerprint and embedder of a document whose writing has begun and not ended."""
_HYPHENATED = re.compile(r"(?:-|\u2010|\u00ad)\n(?=\w)")


@dataclass(frozen=True)
class Record:
    """What is known of a stored document."""

    source: str
    fingerprint: str
    embedder: str
    """The id of the embedder that made its vectors. Empty if it has none."""
    metadata: Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Document:
    record: Record
    chunks: Sequence[Chunk]
    vectors: Floats | None = None

    def searched(self, chunk: Chunk) -> str:
        """The text that keywords are taken from. A word split at a line's end, as in a PDF, is there whole too."""
        parts = _HYPHENATED.split(chunk.text)
        mended = ("".join(before.rsplit(None, 1)[-1:] + after.split(None, 1)[:1]) for before, after in pairwise(parts))
        return "\n".join((PurePath(self.record.source).stem, chunk.in_context, *mended))


@dataclass(frozen=True)
class Match:
    source: str
    number: int
    chunk: Chunk
    score: float
    record: Record | None = None
    """If a store leaves it out, it is looked up among all the records."""


class Store(ABC):
    """Keeps chunks and finds them. Its methods run in threads, several at once.

    A search is given `where` only if there is a filter, and applies it before the limit. See `metadata.passes`.
    """

    @abstractmethod
    def records(self) -> list[Record]: ...

    def record(self, source: str) -> Record | None:
        """Look up one document. Override it if that can be done without listing them all."""
        return next((record for record in self.records() if record.source == source), None)

    @abstractmethod
    def chunks(self, source: str) -> list[Chunk]: ...

    @abstractmethod
    def write(self, documents: Sequence[Document]) -> None:
        """Replace these documents. A document's new record must not show until all of it is stored."""

    @abstractmethod
    def remove(self, sources: Sequence[str]) -> None: ...

    @abstractmethod
    def by_words(self, query: str, limit: int, where: TagFilter = ()) -> list[Match]:
        """Chunks that share a term with the query, best first, with scores above zero."""

    @abstractmethod
    def by_vector(self, vector: Floats, embedder: str, limit: int, where: TagFilter = ()) -> list[Match]:
        """The nearest chunks among those that this embedder embedded, with their cosines."""

    @abstractmethod
    def lacks(self, embedder: str) -> bool:
        """Whether any document has no vectors from this embedder."""

    def close(self) -> None:  # noqa: B027
        """Let go of connections and memory. It may be used again afterwards."""


async def ask(method: Callable[..., T], *arguments: Any) -> T:
    """Call a store's method off the loop. Whatever its library raises becomes a `KnowledgeError`."""
    try:
        return await portal.in_thread(method, *arguments)
    except StoreError as error:
        raise KnowledgeError(str(error)) from error
    except HubError:
        raise
    except Exception as error:
        raise KnowledgeError(redact(f"The knowledge store failed: {describe(error)}")) from error


def check_format(found: int, where: object) -> None:
    if found > FORMAT:
        raise KnowledgeError(f"{where} was written by a newer requisite-hub (format {found}). Upgrade this one.")
