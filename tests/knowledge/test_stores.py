"""Every store keeps the same promises."""

import contextlib
import sqlite3

import pytest

from requisite_hub import ConfigError, HubError, Retriever
from requisite_hub.knowledge import (
    Chunker,
    KnowledgeError,
    MemoryStore,
    PgVectorStore,
    PineconeStore,
    SQLiteStore,
    WeaviateStore,
)
from requisite_hub.knowledge.stores import pgvector, sqlite, weaviate
from tests.support import vector_services
from tests.support.knowledge import Topics

SERVICES = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("pinecone", "weaviate")]
TEXTS = {
    "pets": "Our cat sleeps all day.",
    "billing": "# Billing\n\nRefunds take five days. Quote code XK42.",
    "weather": "Bring an umbrella.",
    "staff": "Ask before you book a holiday.",
    "chinese": "北京的天气很好。",
}


@pytest.fixture(params=["memory", "sqlite", pytest.param("pgvector", marks=pytest.mark.slow), *SERVICES])
def store(request, tmp_path):
    with contextlib.ExitStack() as stack:
        if request.param == "pgvector":
            made = PgVectorStore(request.getfixturevalue("postgres"))
        elif request.param == "pinecone":
            made = PineconeStore(stack.enter_context(vector_services.pinecone()), "pc-key")
        elif request.param == "weaviate":
            url, port = stack.enter_context(vector_services.weaviate())
            made = WeaviateStore(url, grpc_port=port)
        else:
            made = MemoryStore() if request.param == "memory" else SQLiteStore(tmp_path / "base.sqlite")
        stack.callback(made.close)
        yield made


def filled(store, embedder):
    retriever = Retriever(store=store, embedder=embedder)
    for source, text in TEXTS.items():
        retriever.add(text, source)
    return retriever


def test_search_goes_by_meaning_and_by_keywords(store):
    retriever = filled(store, Topics())
    retriever.close()  # It opens again when it is used.
    assert retriever.sources() == sorted(TEXTS)
    assert retriever.search("kitten")[0].source == "pets"
    assert retriever.search("天气")[0].source == "chinese"
    [hit] = retriever.search("xk42 money", 1)
    assert (hit.citation, hit.text, hit.score) == ('billing, lines 1-3, under "Billing"', TEXTS["billing"], 1)
    assert retriever.search("""O'Brien's "cat" AND (NEAR* %s \\ \0 \ud800""")[0].source == "pets"
    assert retriever.search("the").notice is None


def test_a_document_is_replaced_and_removed_whole(store):
    retriever = Retriever(store=store, embedder=Topics(), chunker=Chunker(20, 0))
    retriever.add("".join(f"Old words, part {number}.\n\n" for number in range(11)), "doc")
    assert [chunk.text for chunk in store.chunks("doc")] == [f"Old words, part {number}." for number in range(11)]
    retriever.add("A new text.", "doc")
    assert [hit.text for hit in retriever.search("old new", 20)] == ["A new text."]
    retriever.remove("doc", "never there")
    assert (retriever.sources(), retriever.search("new")) == ([], [])


def test_a_changed_embedder_is_noticed_and_never_mixed(store):
    filled(store, Topics("first"))
    retriever = Retriever(store=store, embedder=(second := Topics("second")))
    retriever.add("A feline again.", "late")
    hits = retriever.search("kitten")
    assert hits == []
    assert "no vectors from second. Run: requisite-hub index knowledge_base" in hits.notice
    assert retriever.search("umbrella")[0].source == "weather"

    assert retriever.index().indexed == len(TEXTS)
    assert len(second.seen) == len(TEXTS) + 1
    hits = retriever.search("kitten", 2)
    assert ({hit.source for hit in hits}, hits.notice) == ({"pets", "late"}, None)


def test_keywords_alone_need_no_embedder(store):
    if isinstance(store, PineconeStore):
        with pytest.raises(ConfigError, match="nothing without a vector"):
            filled(store, None)
        return
    retriever = filled(store, None)
    assert [hit.source for hit in retriever.search("sleeping cats")] == ["pets"]
    assert retriever.search("kitten") == retriever.search("the") == []
    assert {record.embedder for record in store.records()} == {""}


@pytest.mark.parametrize("store", SERVICES, indirect=True)
def test_a_write_that_breaks_off_is_done_again(store, tmp_path, monkeypatch):
    retriever, file = Retriever(store=store, embedder=Topics(), chunker=Chunker(20, 0)), tmp_path / "a.txt"
    file.write_text(first := "First cat is here.\n\nSecond cat is here.")
    retriever.index(file)
    file.write_text("Some other text.\n\nAnd more of that.")
    with monkeypatch.context() as patch, pytest.raises(HubError, match="store failed"):
        patch.setattr(store, "_delete", None)
        retriever.index(file)
    file.write_text(first)
    assert retriever.index(file).indexed == 1
    assert [chunk.text for chunk in store.chunks(str(file))] == first.split("\n\n")


@pytest.mark.slow
def test_postgres_ranks_as_sqlite_does_and_keeps_bases_apart(postgres):
    texts = [" ".join(f"w{number % step}" for step in range(2, 3 + number % 9)) for number in range(40)]
    Retriever(store=PgVectorStore(postgres, "other"), embedder=None).add("w1 w1 w1", "foreign")
    scores = []
    for store in (MemoryStore(), PgVectorStore(postgres)):
        retriever = Retriever(store=store, embedder=None)
        for number, text in enumerate(texts):
            retriever.add(text, f"doc{number}")
        scores.append({hit.source: hit.score for hit in retriever.search("w1 w5", 40)})
    assert len(scores[0]) > 10
    assert scores[1] == pytest.approx(scores[0], abs=1e-3)


@pytest.mark.slow
def test_a_config_reaches_each_service(make_hub, postgres, tmp_path, monkeypatch):
    from tests.support.knowledge import embedding_host

    monkeypatch.setenv("DATABASE", postgres)
    with embedding_host() as host, vector_services.pinecone() as pinecone, vector_services.weaviate() as (url, port):
        stores = {
            "pg": "${DATABASE}",
            "pine": {"type": "pinecone", "url": pinecone, "api_key": "pc-key"},
            "weave": {"type": "weaviate", "url": url, "grpc_port": port},
        }
        bases = {name: {"store": store, "embeddings": "near:m"} for name, store in stores.items()}
        with make_hub(providers=host.providers, knowledge=bases) as hub:
            for name in stores:
                with Retriever.from_config(tmp_path / "hub.json", name) as retriever:
                    retriever.add(f"The cat of {name}.")
                assert f"The cat of {name}." in hub.requires(name).call(name, query="kitten").text


def test_vectors_of_another_size_are_not_compared():
    store = MemoryStore()
    filled(store, Topics("same"))
    retriever = Retriever(store=store, embedder=Topics("same", 8))
    with pytest.raises(HubError, match="--rebuild"):
        retriever.search("kitten")
    retriever.index(rebuild=True)
    assert retriever.search("kitten")[0].source == "pets"


def test_a_file_that_is_not_ours_to_read_is_left_as_it_is(tmp_path):
    newer, foreign, junk = (tmp_path / name for name in ("newer", "foreign", "junk"))
    filled(SQLiteStore(newer), None).close()
    assert newer.stat().st_mode & 0o077 == 0
    for path, statement in ((newer, "PRAGMA user_version = 3"), (foreign, "CREATE TABLE documents (x)")):
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute(statement)
    junk.write_text("no database " * 100)
    for path, message in ((newer, "newer requisite-hub"), (foreign, "another program's"), (junk, "Move it away")):
        before = path.read_bytes()
        with pytest.raises(HubError, match=message):
            Retriever(store=SQLiteStore(path)).add("text")
        assert path.read_bytes() == before


def test_a_filter_applies_before_the_limit(store):
    retriever = Retriever(store=store, embedder=Topics(), chunker=Chunker(20, 0))
    retriever.add("Cat, cat and cat.\n\n" * 60, "crowd", metadata={"tenant": "zeta", "year": 2024})
    metadata = {"tenant": "O'Brien & Co", "year": 2024, "open": True, "groups": ["hr", "all"]}
    retriever.add("A cat, and a draft.", "own", metadata={"tenant": "zeta"})
    for other in (metadata, None):
        with pytest.raises(KnowledgeError, match="another 'tenant'"):
            retriever.add("A cat, and a refund.", "own", metadata=other)
    retriever.add("A cat, and a refund.", "own", metadata=metadata, replace=True)
    retriever.add("A cat of nobody's.", "bare")
    for query in ("cat", "kitten"):
        [hit] = retriever.search(query, 1, where={"tenant": "O'Brien & Co"})
        assert (hit.source, hit.metadata) == ("own", metadata)

    def found(**where):
        return {hit.source for hit in retriever.search("cat", 100, where=where)}

    assert found(year=2024.0) == found(tenant=["zeta", "O'Brien & Co"]) == {"crowd", "own"}
    assert found(groups=["hr", "it"], open=True) == {"own"}
    assert found(year="2024") == found(open=1) == found(tenant=[]) == found(tenant="zeta", groups="hr") == set()


@pytest.mark.slow
@pytest.mark.parametrize("store", ["weaviate"], indirect=True)
def test_weaviate_lists_each_document_once_whatever_its_case(store, monkeypatch):
    names = [f"{stem}-{number}.md" for stem in ("guide", "Release") for number in range(4)]
    retriever = Retriever(store=store, embedder=None, chunker=Chunker(20, 0))
    for name in names:
        retriever.add("First part is here.\n\nSecond part is here.", name)
    assert retriever.sources() == sorted(names)
    monkeypatch.setattr(weaviate, "_AT_ONCE", 3)
    monkeypatch.setattr(weaviate, "_PAGE", 3)
    assert retriever.sources() == sorted(names)


@pytest.mark.slow
def test_pinecone_loses_no_removal_while_its_reads_are_behind():
    behind = True
    with vector_services.pinecone(lambda: behind) as url:
        retriever = Retriever(store=(store := PineconeStore(url, "pc-key")), embedder=Topics(), chunker=Chunker(20, 0))
        retriever.remove("before any write")
        retriever.add("Salaries.", "mistake")
        retriever.remove("mistake", "never there")
        retriever.add("Ninety days.\n\n" * 6, "policy")
        retriever.add("No refunds.", "policy")
        behind = False
        assert (retriever.sources(), [chunk.text for chunk in store.chunks("policy")]) == (["policy"], ["No refunds."])


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("pgvector", marks=pytest.mark.slow)])
def test_an_index_in_format_1_opens_whole(kind, request, tmp_path):
    (file := tmp_path / "a.txt").write_text("Tea.")
    # As the first release wrote them, for this text and the default chunker.
    fingerprint, term = "1d5a56105df6267cbf56cf72", 424789237089
    if kind == "sqlite":
        store = SQLiteStore(tmp_path / "old.sqlite")
        with contextlib.closing(sqlite3.connect(store.path)) as database, database:
            database.executescript(
                ";".join(sqlite._FORMAT_1) + "; PRAGMA user_version = 1; PRAGMA application_id = 1380469570"
            )
            database.execute("INSERT INTO documents VALUES (1, ?, ?, '', 1)", (str(file), fingerprint))
            database.execute("INSERT INTO chunks VALUES (1, 0, 'Tea.', 'line 1', '')")
            database.execute("INSERT INTO terms VALUES (1, x'01000000', ?)", [term.to_bytes(8, "little")])
    else:
        import psycopg

        store = PgVectorStore(url := request.getfixturevalue("postgres"))
        with psycopg.connect(url) as database:
            database.execute(";".join(pgvector._FORMAT_1))
            row = "INSERT INTO hub_knowledge_documents VALUES (DEFAULT, 'knowledge_base', %s, %s, '', 1, 1)"
            database.execute(row, (str(file), fingerprint))
            database.execute("INSERT INTO hub_knowledge_chunks VALUES (1, 0, 'Tea.', 'line 1', '', %s)", [[term]])
    with Retriever(store=store, embedder=None) as retriever:
        assert [hit.text for hit in retriever.search("tea")] == ["Tea."]
        assert retriever.index(file).unchanged == 1
        retriever.add("More tea.", "new", metadata={"tenant": "acme"})
        assert [hit.source for hit in retriever.search("tea", where={"tenant": "acme"})] == ["new"]
