"""`requisite-hub index`, and the knowledge base as a capability."""

import json
import signal
import subprocess
import sys
from functools import partial

import pytest

from requisite_hub import Agent, CapabilityError, ConfigError, Hub, HubError, Retriever
from requisite_hub.knowledge import Chunker, MemoryStore, reading
from requisite_hub.testing import ScriptedModel, call
from tests.support.builtins import put
from tests.support.hubs import HUB, cli, host, running, until, write_config
from tests.support.knowledge import Topics, embedding_host, pdf


@pytest.fixture
def docs(tmp_path):
    folder = tmp_path / "docs"
    (folder / "deep").mkdir(parents=True)
    (folder / "pets.txt").write_text("Our cat sleeps all day.")
    (folder / "billing.md").write_text("# Billing\n\nRefunds take five days.")
    (folder / "deep/rain.html").write_text("<h1>Outside</h1><p>Bring an umbrella.</p>")
    (folder / "deep/staff.pdf").write_bytes(pdf("Welcome", "Ask before you book a holiday."))
    (folder / "logo.png").write_bytes(b"\x89PNG")
    return folder


def counts(report):
    return report.indexed, report.unchanged, report.removed


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_running_host_finds_what_the_command_indexes(docs, tmp_path):
    config = write_config(tmp_path, knowledge={"knowledge_base": {"paths": "docs"}})
    async with host(config) as client:
        assert "Nothing is indexed yet" in (await client.call_tool("knowledge_base", {"query": "x"})).content[0].text
        done = cli("index", "knowledge_base", "--config", config)
        assert "4 indexed (5 chunks), 0 unchanged, 0 removed, 1 of other kinds ignored" in done.stdout
        assert (done.returncode, done.stderr) == (0, "4/4 documents\n")
        result = await client.call_tool("knowledge_base", {"query": "booking holidays"})
        assert result.content[0].text == "[1] docs/deep/staff.pdf, page 2\nAsk before you book a holiday."
        assert result.structured_content["results"][0]["place"] == "page 2"

        (docs / "bad.pdf").write_text("no PDF")
        done = cli("index", "knowledge_base", docs, "--config", config, "--json")
        assert (done.returncode, list(json.loads(done.stdout)["failed"])) == (1, [str(docs / "bad.pdf")])


def test_only_what_changed_is_redone(docs, tmp_path):
    retriever = Retriever(store=MemoryStore(), embedder=(embedder := Topics()))
    (sibling := tmp_path / "docs-old").mkdir()
    (sibling / "other.txt").write_text("Elsewhere.")
    (docs / "named.log").write_text("Named by itself.")
    retriever.add("Added by hand.", str(docs / "virtual.txt"))
    assert counts(retriever.index(docs, sibling, docs / "deep", docs / "named.log")) == (6, 0, 0)

    embedder.seen.clear()
    (docs / "billing.md").touch()
    (docs / "pets.txt").write_text("Our dog sleeps all day.")
    (docs / "deep/rain.html").unlink()
    assert counts(retriever.index(docs)) == (1, 3, 1)
    assert embedder.seen == ["Our dog sleeps all day."]
    assert len(retriever.sources()) == 6

    (docs / "pets.txt").write_text("\n")
    (docs / "deep/staff.pdf").write_text("broken while saving")
    (docs / "billing.md").unlink()
    assert counts(retriever.index(docs / "billing.md")) == (0, 0, 1)
    report = retriever.index(docs)
    assert (counts(report), list(report.failed)) == ((0, 1, 1), [str(docs / "deep/staff.pdf")])
    assert str(docs / "deep/staff.pdf") in retriever.sources()
    assert "page 2" not in [hit.place for hit in retriever.search("vacation")]

    retriever.chunker = Chunker(500)
    assert retriever.index(sibling).indexed == 1
    with pytest.raises(HubError, match="no file or folder"):
        retriever.index(tmp_path / "typo")


def test_secrets_and_links_that_lead_out_stay_out(docs, tmp_path):
    (tmp_path / "outside.txt").write_text("secret")
    (docs / ".env").write_text("KEY=secret")
    (docs / ".ssh").mkdir()
    (docs / ".ssh/notes.txt").write_text("secret")
    (docs / "out.txt").symlink_to(tmp_path / "outside.txt")
    (docs / "in.txt").symlink_to(docs / ".env")
    (docs / "up").symlink_to(tmp_path)
    config = write_config(docs, "hub.json", knowledge={"rooted": {"root": "."}, "free": {}}, secret="secret")
    for name in ("rooted", "free"):
        with Retriever.from_config(config, name) as retriever:
            assert retriever.index(docs).indexed == 4
            for path in (".env", ".ssh", ".ssh/notes.txt", "in.txt", "hub.json"):
                with pytest.raises(HubError, match="out of reach"):
                    retriever.index(docs / path)
            assert retriever.search("secret") == []
    for path in ("out.txt", "up", "../outside.txt"):
        with pytest.raises(HubError, match="outside the knowledge base's root"):
            Retriever.from_config(config, "rooted").index(docs / path)


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_goes_on_where_it_stopped(tmp_path, how):
    for number in range(300):
        (tmp_path / f"{number}.txt").write_text(f"Note {number}")
    with embedding_host() as near:
        near.closes_after = 200
        config = write_config(tmp_path, providers=near.providers, knowledge={"notes": {"embeddings": "near:m"}})
        command = ["index", "notes", tmp_path, "--config", config]
        as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
        with running([*HUB, *command], stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal) as process:
            until(lambda: not near.open.is_set(), 90)
            process.send_signal(how)
            assert process.wait(30) == (130 if how == signal.SIGINT else -how)
            assert how == signal.SIGKILL or "run the command again" in process.stderr.read()
        near.open.set()
        assert "100 indexed (100 chunks), 200 unchanged" in cli(*command).stdout


def test_an_agent_cites_a_retriever_that_is_a_capability(docs):
    retriever = Retriever(store=MemoryStore())
    retriever.index(docs)
    with Hub() as hub:
        hub.add(retriever.as_tool())
        tools = hub.requires("knowledge_base")
        model = ScriptedModel(call("knowledge_base", query="refund"), "{result}")
        assert 'billing.md, lines 1-3, under "Billing"' in Agent("a", model=model, tools=tools).run("?").content
        assert tools.call("knowledge_base", query="x", limit=0).error_kind == "invalid_arguments"


def test_a_memory_store_in_a_config_reads_its_paths(docs, make_hub):
    hub = make_hub(knowledge={"notes": {"store": "memory", "paths": "docs"}})
    assert "pets.txt, line 1" in hub.requires("notes").call("notes", query="cat").text


def test_the_default_store_outlasts_its_retriever(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Retriever() as retriever:
        source = retriever.add("Kept on disk.")
    with Retriever() as again, Retriever("other") as other:
        assert (again.sources(), other.sources()) == ([source], [])


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"a b": {}}, "hosts would refuse"),
        ({"a": {"chunk_size": 100, "chunk_overlap": 90}}, "at most half"),
        ({"a": {"store": "pinecone"}}, "needs url"),
        ({"a": {"store": {"url": "postgresql://x"}}}, "sqlite store takes no url"),
        ({"a": {"embeddings": "openai"}}, "PROVIDER:MODEL"),
    ],
)
def test_a_wrong_config_says_what_to_do(make_hub, knowledge, message):
    with pytest.raises(ConfigError, match=message):
        make_hub(knowledge=knowledge)


def test_an_unset_variable_costs_only_its_knowledge_base(make_hub):
    hub = make_hub(knowledge={"shared": {"store": "${NOT_SET_HERE}"}, "own": {}})
    assert hub.requires("own").names == ["own"]
    with pytest.raises(CapabilityError, match="NOT_SET_HERE"):
        hub.requires("shared")


def test_a_hub_loads_nothing_heavy_until_it_is_asked(tmp_path):
    config = write_config(tmp_path, knowledge={"a": {}}, profiles={"small": {"search": True}})
    names = f"requisite_hub.Hub.from_file({str(config)!r}).requires().names"
    script = f"import sys, requisite_hub; print({names}, 'numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['a', 'hub_status'] False\n"


def test_requiring_a_knowledge_base_gives_those_of_any_name(make_hub):
    hub = make_hub(knowledge={"handbook": {}, "payroll": {}}, profiles={"staff": {"deny": ["payroll"]}})
    assert hub.requires("knowledge_base").names == ["handbook", "payroll"]
    assert hub.as_caller("ada", profile="staff").requires("knowledge_base").names == ["handbook"]
    hub.add(Retriever(store=MemoryStore()).as_tool())
    assert hub.requires("knowledge_base").names == ["knowledge_base"]


def test_what_was_edited_deleted_or_unlisted_is_never_cited(make_hub, tmp_path):
    files = {"public/leave.md": "Leave is 20 weeks.", "public/oops.md": "Layoffs.", "hr/pay.md": "Salary: 123456."}
    put(tmp_path, files | {"extra/note.md": "Parking is free."})
    config = write_config(tmp_path, knowledge={"kb": {"paths": ["public", "hr"]}})
    with Retriever.from_config(config, "kb") as retriever:
        retriever.index(*(tmp_path / name for name in ("public", "hr", "extra")))
    put(tmp_path, {"public/leave.md": "Leave is 12 weeks."})
    (tmp_path / "public/oops.md").unlink()
    base = make_hub(knowledge={"kb": {"paths": ["public"], "chunk_size": 500}}).requires("kb")
    for query in ("leave", "layoffs", "salary"):
        result = base.call("kb", query=query)
        assert result.structured["results"] == [] and "changed or gone" in result.text
    assert base.call("kb", query="parking").structured["results"][0]["source"] == "extra/note.md"
    assert "1 indexed (1 chunks), 0 unchanged, 2 removed" in cli("index", "kb", "--config", config).stdout
    assert base.call("kb", query="leave salary").text == "[1] public/leave.md, line 1\nLeave is 12 weeks."


def test_a_folder_that_has_become_a_link_out_of_the_paths_is_not_cited(make_hub, tmp_path):
    put(tmp_path, {"public/hr/pay.md": "Salary: 123456."})
    base = make_hub(knowledge={"kb": {"paths": ["public"], "store": "memory"}}).requires("kb")
    assert base.call("kb", query="salary").structured["results"]
    (tmp_path / "public/hr").rename(tmp_path / "hr")
    (tmp_path / "public/hr").symlink_to("../hr")
    assert base.call("kb", query="salary").structured["results"] == []


def test_withdrawn_passages_do_not_crowd_out_the_rest(tmp_path):
    docs = put(
        tmp_path / "docs", {f"{number}.txt": "tea tea tea" for number in range(60)} | {"z.txt": "Some tea or other."}
    )
    retriever = Retriever(store=(store := MemoryStore()))
    retriever.index(docs)
    for number in range(60):
        (docs / f"{number}.txt").unlink()
    assert [hit.source for hit in retriever.search("tea")] == [str(docs / "z.txt")]
    assert len(Retriever(store=store, check_files=False).search("tea")) == 5


def test_each_caller_searches_their_own_documents():
    retriever = Retriever(store=MemoryStore())
    for tenant in ("acme", "zeta"):
        retriever.add("Refunds take five days.", metadata={"tenant": tenant})
        retriever.add(f"The code of {tenant}.", f"{tenant}/code", metadata={"tenant": tenant})
    assert len(retriever.sources(where={"tenant": "acme"})) == 2
    filters = {"ada": {"tenant": "acme"}, "empty": {}, "slip": None, "blank": {"tenant": None}}
    with Hub() as hub:
        hub.add(retriever.as_tool("kb", where=lambda caller: filters[caller.id]))

        def search(caller):
            return hub.as_caller(caller).requires("kb").call("kb", query="code zeta", where={"tenant": "zeta"})

        assert [hit["source"] for hit in search("ada").structured["results"]] == ["acme/code"]
        assert all("Nothing was searched" in search(caller).text for caller in ("empty", "slip", "blank", "unknown"))


def test_a_file_keeps_its_metadata_until_it_is_given_other(docs):
    retriever = Retriever(store=MemoryStore())
    retriever.index(docs, metadata={"tenant": "acme"})
    (docs / "pets.txt").write_text("Our dog sleeps.")
    assert retriever.index(docs).indexed == 1
    assert retriever.search("dog", where={"tenant": "acme"})[0].metadata == {"tenant": "acme"}
    assert retriever.index(docs, metadata={"tenant": "zeta"}).indexed == 4
    assert retriever.search("dog", where={"tenant": "acme"}) == []
    for wrong in ({"tenant": {"$ne": "x"}}, {"$or": ["a"]}, "acme"):
        with pytest.raises(ConfigError, match="`where`"):
            retriever.search("dog", where=wrong)
    with pytest.raises(AttributeError, match=r"Use add\(text"):
        retriever.add_texts(["a"])


def test_a_rerank_function_chooses_among_more_than_the_limit():
    async def longest_first(query, hits):
        return sorted(hits, key=lambda hit: -len(hit.text))

    retriever = Retriever(store=MemoryStore())
    for number in range(20):
        retriever.add("tea" + " cup" * number, f"n{number}")
    assert retriever.search("tea", 1)[0].source == "n0"
    assert [hit.source for hit in retriever.search("tea", 2, rerank=longest_first)] == ["n19", "n18"]
    with Hub() as hub:
        hub.add(retriever.as_tool("kb", rerank=longest_first))
        assert hub.requires("kb").call("kb", query="tea").text.startswith("[1] n19")
    with pytest.raises(HubError, match="must return hits"):
        retriever.search("tea", rerank=lambda query, hits: [0.5])


def test_files_are_read_again_once_their_reader_has_changed(docs, monkeypatch):
    with Retriever(store=MemoryStore(), embedder=None) as retriever:
        with monkeypatch.context() as earlier:
            earlier.setattr(reading, "version", lambda name: "")
            earlier.setitem(reading._READERS, ".html", lambda data: reading.markdown("Outside"))
            retriever.index(docs, metadata={"tenant": "acme"})
        assert [hit.text for hit in retriever.search("outside")] == ["Outside"]
        assert counts(retriever.index(docs)) == (2, 2, 0)
        assert "umbrella" in retriever.search("outside", where={"tenant": "acme"})[0].text
        assert counts(retriever.index(docs)) == (0, 4, 0)
