"""Queries on a SQLite knowledge base beside a bare NumPy scan, and indexing."""

import tempfile
import time
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, median_ms
from requisite_hub import Retriever
from requisite_hub.knowledge import Embedder, SQLiteStore
from requisite_hub.knowledge.chunker import Chunk
from requisite_hub.knowledge.stores.store import Document, Record

WIDTH, WORDS, PER_DOCUMENT = 384, 100, 20


class Known(Embedder):
    """Takes no time, which is the hardest case: a real model's time would be added to both sides."""

    id = "known"

    def __init__(self, vectors):
        self.known = vectors

    async def vectors(self, texts, query):
        return [self.known[text] for text in texts]


def passages(count, random):
    """Words are as unevenly common as in real text."""
    vocabulary = np.array([f"w{number}" for number in range(50_000)], object)
    odds = 1 / np.arange(30, 30 + len(vocabulary))
    return [" ".join(row) for row in random.choice(vocabulary, (count, WORDS), p=odds / odds.sum())]


def measure(quick):
    random = np.random.default_rng(1)
    for count in (1000, 20_000 if quick else 100_000):
        with tempfile.TemporaryDirectory() as folder:
            yield from _queries(Path(folder), count, random)
    for count in (100, 1000 if quick else 5000):
        with tempfile.TemporaryDirectory() as folder:
            yield from _indexing(Path(folder), count, random)


def _queries(folder, count, random):
    texts, matrix = passages(count, random), random.standard_normal((count, WIDTH), np.float32)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    store = SQLiteStore(folder / "base.sqlite")
    for start in range(0, count, PER_DOCUMENT):
        part = slice(start, start + PER_DOCUMENT)
        store.write(
            [Document(Record(f"d{start}", "", "known"), [Chunk(text, "") for text in texts[part]], matrix[part])]
        )
    queries = {" ".join(texts[at].split()[:8]): at for at in range(0, count, count // 50)}
    asked = cycle(queries.items())

    def bare():
        _, at = next(asked)
        assert at in np.argpartition(matrix @ matrix[at], -5)[-5:]

    with Retriever(store=store, embedder=Known({query: matrix[at] for query, at in queries.items()})) as retriever:

        def ours():
            query, at = next(asked)
            assert retriever.search(query)[0].text == texts[at]

        yield Row(f"knowledge, {count:,} chunks, first query", "ms", _ms(ours))
        scan = {"NumPy scan": median_ms(bare)} if count > 1000 else {}
        target = 0.5 if count == 100_000 else None
        yield Row(f"knowledge, {count:,} chunks, hybrid query", "ms", median_ms(ours), scan, target)


def _indexing(folder, count, random):
    (folder / "docs").mkdir()
    texts = passages(count * 5, random)
    for number in range(count):
        (folder / f"docs/{number}.md").write_text("\n\n## Part\n".join(texts[number::count]))
    with Retriever(store=SQLiteStore(folder / "base.sqlite"), embedder=None) as retriever:
        for state, expected in (("new", count), ("unchanged", 0)):

            def index(expected=expected):
                assert retriever.index(folder / "docs").indexed == expected

            yield Row(f"index {count:,} {state} files, keywords only", "files/s", count / _ms(index) * 1000)


def _ms(action):
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000
