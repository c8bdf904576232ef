"""Embedders, through their real SDKs and the real local model."""

import asyncio

import psutil
import pytest

from requisite_hub import HubError, Retriever
from requisite_hub.knowledge import MemoryStore
from requisite_hub.knowledge.recall import SimilarTexts
from tests.support.builtins import put
from tests.support.hubs import until, write_config
from tests.support.knowledge import Topics, embedding_host

TEXT = "# One\nBring an umbrella, and a coat too.\n# Two\nOur cat sleeps.\n# Three\nRefunds take five days."
HEADINGS = ["One", "Two", "Three"]


@pytest.fixture
def near():
    with embedding_host() as host:
        yield host


def opened(tmp_path, embeddings, **config):
    bases = {"knowledge_base": {"embeddings": embeddings}}
    return Retriever.from_config(write_config(tmp_path, knowledge=bases, **config))


def finds_by_meaning(retriever):
    retriever.add(TEXT)
    return [retriever.search(word)[0].heading for word in ("rain", "kitten", "getting my money back")]


def test_openai(near, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    near.failures = [429]
    providers = {"openai": {"base_url": f"{near.url}/v1", "key_variables": ["OPENAI_API_KEY"]}}
    assert finds_by_meaning(opened(tmp_path, "openai:text-embedding-3-small", providers=providers)) == HEADINGS
    path, headers, body = near.requests[0]
    assert (path, headers["Authorization"]) == ("/v1/embeddings", "Bearer sk-for-openai")
    assert body["model"] == "text-embedding-3-small"


def test_a_compatible_host_gets_nothing_of_openais(near, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-for-openai")
    assert finds_by_meaning(opened(tmp_path, "near:nomic-embed-text:latest", providers=near.providers)) == HEADINGS
    _, headers, body = near.requests[0]
    assert "for-openai" not in str(headers)
    assert (body["model"], body["encoding_format"]) == ("nomic-embed-text:latest", "float")

    moved = opened(tmp_path, "near:nomic-embed-text:latest", providers={"near": {"base_url": f"{near.url}/v2"}})
    assert "Run: requisite-hub index" in moved.search("kitten").notice


@pytest.mark.slow
def test_gemini(near, tmp_path):
    providers = {"gemini": {"base_url": near.url, "api_key": "key-for-gemini"}}
    assert finds_by_meaning(opened(tmp_path, "gemini:gemini-embedding-2", providers=providers)) == HEADINGS
    path, headers, _ = near.requests[0]
    assert path.endswith("/models/gemini-embedding-2:batchEmbedContents")
    assert headers["x-goog-api-key"] == "key-for-gemini"
    document, query = (body["requests"][0] for _, _, body in near.requests[:2])
    assert document["content"]["parts"][0]["text"].startswith("title: none | text: ") and "taskType" not in document
    assert query["content"]["parts"][0]["text"].startswith("task: search result | query: ")
    older = opened(tmp_path, "gemini:gemini-embedding-001", providers=providers)
    older.add("Bare.")
    assert (near.texts[-1], near.requests[-1][2]["requests"][0]["taskType"]) == ("Bare.", "RETRIEVAL_DOCUMENT")


def test_a_model_that_wants_a_prefix_gets_it_under_a_new_id(near, tmp_path):
    retriever = opened(tmp_path, "near:nomic-embed-text", providers=near.providers)
    retriever.add("Our cat.")
    retriever.search("kitten")
    assert near.texts == ["search_document: Our cat.", "search_query: kitten"]
    assert retriever.embedder.id.endswith("+task")


def test_a_hosts_limits_are_found_and_a_refused_text_costs_only_its_file(near, tmp_path):
    near.refuses = lambda texts: len(texts) > 10 or any(len(text) > 400 or "banned" in text for text in texts)
    files = {f"{number}.txt": f"Note {number}." for number in range(25)} | {
        "long.txt": "cat " * 240,
        "bad.txt": "banned",
    }
    retriever = opened(tmp_path, "near:m", providers=near.providers)
    report = retriever.index(put(tmp_path / "docs", files))
    assert (report.indexed, list(report.failed)) == (26, [str(tmp_path / "docs/bad.txt")])
    assert retriever.search("kitten")[0].cited_as == "docs/long.txt"
    near.refuses = lambda texts: True
    with pytest.raises(HubError, match=r"embedder .* failed"):
        retriever.index(tmp_path / "docs", rebuild=True)


def test_a_missing_key_is_named(near, tmp_path):
    providers = {"near": {"base_url": near.url, "key_variables": ["NEAR_API_KEY"]}}
    with pytest.raises(HubError, match="Set NEAR_API_KEY"):
        opened(tmp_path, "near:m", providers=providers).add("text")


def test_a_failing_embedder_loses_nothing_and_search_goes_on():
    retriever = Retriever(store=MemoryStore(), embedder=(embedder := Topics()))
    retriever.add("Our cat sleeps.", "pets")
    embedder.broken = True
    with pytest.raises(HubError, match="the line is down"):
        retriever.add("Something else.", "pets")
    hits = retriever.search("cat")
    assert hits[0].text == "Our cat sleeps."
    assert "keywords alone" in hits.notice


def test_similar_texts():
    texts = ["Our cat sleeps.", "Refunds take days.", "Bring an umbrella."]
    assert asyncio.run(SimilarTexts().rank("my refund", texts, 2)) == [1]
    similar = SimilarTexts(embedder := Topics())
    assert asyncio.run(similar.rank("rain", texts[:2], 0)) == asyncio.run(similar.rank("rain", [], 3)) == []
    assert asyncio.run(similar.rank("rain", texts, 1)) == [2]
    assert sorted(embedder.seen) == sorted(texts)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_local_model(make_hub, monkeypatch):
    def workers():
        children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
        return [child for child in children if "local_worker.py" in " ".join(child.cmdline())]

    monkeypatch.delenv("REQUISITE_HUB_EMBEDDINGS")
    with Retriever(store=MemoryStore()) as retriever:
        assert finds_by_meaning(retriever) == HEADINGS
        [worker] = workers()
        worker.kill()
        until(lambda: [hit.heading for hit in retriever.search("kitten", 1)] == ["Two"], 90)
    assert workers() == []

    with make_hub(profile="small", profiles={"small": {"search": True}}) as hub:
        for name in ("bake_bread", "book_flight", "water_plants"):
            hub.provides(name)(lambda: "")
        tools = hub.requires()
        found = until(lambda: tools.call("hub_search", query="an airplane ticket").structured["tools"], 90)
        assert found[0]["name"] == "book_flight"
    until(lambda: not workers())

    with pytest.raises(HubError, match="not supported"):
        Retriever(store=MemoryStore(), embedder="fastembed:no-such-model").add("text")


def test_a_query_that_the_embedder_cannot_read_finds_what_keywords_find():
    class English(Topics):
        def reads(self, text):
            return sum(map(str.isascii, text)) / len(text.encode())

    alone, hybrid = (Retriever(embedder=embedder, store=MemoryStore()) for embedder in (None, English()))
    for text in ("员工每年有二十天年假。", "VPN 连接失败时请重启。", "Bring an umbrella."):
        alone.add(text), hybrid.add(text)
    for query, count in (("年假", 1), ("停车", 0), ("VPN 怎么连接", 1)):
        found = [hit.text for hit in hybrid.search(query)]
        assert (found, len(found)) == ([hit.text for hit in alone.search(query)], count)
