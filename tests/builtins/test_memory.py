import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import Agent, CapabilityError, Hub
from requisite_hub.config.loading import Config
from requisite_hub.testing import ScriptedModel, call
from requisite_hub.tools.builtins import erase_caller
from tests.support.builtins import Builtin, builtin
from tests.support.hubs import free_port, write_config

SERVERS = {"memory": {"builtin": "memory", "consolidate": True}}


@pytest.fixture(params=["file", pytest.param("postgres", marks=pytest.mark.slow)])
def hub(request, make_hub):
    return make_hub(mcpServers=SERVERS, store=None if request.param == "file" else request.getfixturevalue("postgres"))


@pytest.fixture
def memory(hub):
    return Builtin(hub, "memory")


def texts(memory, query):
    return [one["text"] for one in memory("search", query=query)["memories"]]


def test_it_outlasts_the_hub_in_a_private_file(make_hub, home):
    first = make_hub()
    id = Builtin(first, "memory")("remember", text="Ada drinks tea.", topic="Ada")["id"]
    first.close()
    memory = Builtin(make_hub(), "memory")
    assert memory("recall", ids=[id])["memories"][0]["text"] == "Ada drinks tea."
    assert memory("remember", text=" Ada drinks tea. ", topic="Ada")["id"] == id
    assert "memory_consolidate" not in memory.tools
    [file] = home.rglob("memory.sqlite")
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_callers_are_kept_apart(hub):
    ada, bo = (Builtin(hub.as_caller(name), "memory") for name in ("ada", "bo"))
    id = ada("remember", text="The code is swordfish.")["id"]
    assert texts(bo, "swordfish") == [] and bo("index")["total"] == 0
    for tool, arguments in (
        ("recall", {"ids": [id]}),
        ("forget", {"id": id}),
        ("consolidate", {"ids": [id], "text": "x"}),
    ):
        assert "no memory" in bo.error(tool, **arguments)
    assert texts(ada, "swordfish") == ["The code is swordfish."]


def test_an_agent_remembers_and_starts_its_next_run_with_the_index(make_hub):
    model = ScriptedModel(call("memory_remember", text="Ada drinks oolong."), "Noted.", "Oolong.")
    agent = make_hub().add(Agent("butler", model=model).requires("memory"))
    agent.run("I drink oolong.")
    agent.run("What do I drink?")
    assert "Ada drinks oolong." not in str(model.requests[0].messages)
    assert "Ada drinks oolong." in str(model.requests[-1].messages)


def test_search(memory):
    facts = ["Chloé is running a marathon.", "Ada runs the shop.", "我喜欢喝绿茶", "Bo drinks tea."]
    for fact in facts:
        memory("remember", text=fact)
    assert texts(memory, "chloe's run") == facts[:2]
    assert texts(memory, "绿茶") == facts[2:3]
    assert texts(memory, 'tea" NOT (x* : -') == facts[3:]
    assert texts(memory, "") == texts(memory, "?") == []


def test_the_index_stays_short(memory):
    assert memory.result("index").text == "[Nothing is remembered yet.]"
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda number: memory("remember", text=f"Fact {number}\n" + "word " * 200), range(44)))
    id = memory("remember", text="Latest", topic="News")["id"]
    lines = memory.result("index").text.splitlines()
    assert (len(lines), lines[0]) == (41, f"{id} News: Latest") and "5 older" in lines[-1]
    assert max(map(len, lines)) < 100


def test_what_is_forgotten_leaves_the_file(make_hub, home):
    memory = builtin(make_hub, "memory")
    id = memory("remember", text="zebracorn")["id"]
    memory("remember", text="kept")
    assert memory("forget", id=id)["ids"] == [id]
    assert (texts(memory, "zebracorn"), texts(memory, "kept")) == ([], ["kept"])
    assert b"zebracorn" not in next(home.rglob("memory.sqlite")).read_bytes()


def test_consolidation_keeps_the_originals(memory):
    facts = ["Ada likes tea.", "ada  likes tea", "Ada dislikes tea.", "It is -5.", "It is 5.", "Her drink is oolong."]
    ids = [memory("remember", text=fact)["id"] for fact in facts]
    [merged] = memory("consolidate")["memories"]
    assert [one["text"] for one in merged["originals"]] == facts[:2]
    assert "already" in memory.error("consolidate", ids=[ids[5], ids[0]], text="x")
    assert memory("index")["total"] == 5
    [again] = memory("consolidate", ids=[merged["id"], ids[5]], text="Ada likes it.")["memories"]
    assert texts(memory, "oolong") == ["Ada likes it."]
    assert memory("recall", ids=ids[:1])["memories"][0]["text"] == facts[0]
    assert set(memory("forget", id=again["id"])["ids"]) == {again["id"], merged["id"], ids[0], ids[1], ids[5]}


def test_a_newer_or_damaged_file_is_left_alone(make_hub, home):
    memory = builtin(make_hub, "memory")
    memory("remember", text="x")
    [file] = home.rglob("memory.sqlite")
    with contextlib.closing(sqlite3.connect(file)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
        connection.execute("PRAGMA user_version = 2")
    assert "newer" in memory.error("remember", text="y")
    file.write_text("not a database, and long enough to tell")
    assert "cannot be used" in memory.error("remember", text="y")
    assert file.read_text().startswith("not a database")


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_replicas_share_it_through_the_store(kind, request, make_hub, tmp_path, monkeypatch):
    store = "sqlite:///data/hub.db" if kind == "sqlite" else request.getfixturevalue("postgres")

    def on(machine, name):
        monkeypatch.setenv("REQUISITE_HUB_HOME", str(tmp_path / machine))
        return Builtin(make_hub(name=name, store=store, mcpServers=SERVERS), "memory")

    replicas, other = [on("a", "shop"), on("b", "shop")], on("a", "school")
    fact = "Mail ada@example.org 100%?"
    with ThreadPoolExecutor(4) as threads:
        ids = set(threads.map(lambda memory: memory("remember", text=fact)["id"], replicas * 4))
    assert len(ids) == 1
    assert [texts(memory, "Ada") for memory in (*replicas, other)] == [[fact], [fact], []]


def test_a_store_that_cannot_be_used_costs_only_the_memory(make_hub):
    hub = make_hub(store="${UNSET_STORE}")
    assert hub.requires("calculator").call("calculator", expression="1 + 1").text == "2"
    with pytest.raises(CapabilityError, match="UNSET_STORE"):
        hub.requires("memory")
    down = Builtin(make_hub(store=f"postgresql://hub:swordfish@127.0.0.1:{free_port()}/hub"), "memory")
    assert "Check `store`" in (message := down.error("index")) and "swordfish" not in message


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_memories_follow_a_change_of_store(kind, request, make_hub, home):
    first = Builtin(make_hub(mcpServers=SERVERS).as_caller("ada"), "memory")
    ids = [first("remember", text=text)["id"] for text in ("Allergic to penicillin.", "No penicillin.")]
    [merged] = first("consolidate", ids=ids, text="Avoid it.")["memories"]
    store = "sqlite:///hub.db" if kind == "sqlite" else request.getfixturevalue("postgres")
    second = Builtin(make_hub(mcpServers=SERVERS, store=store).as_caller("ada"), "memory")
    assert second("search", query="penicillin")["memories"] == [merged]
    assert not list(home.rglob("memory.sqlite"))
    back = Builtin(make_hub(mcpServers=SERVERS).as_caller("ada"), "memory")
    if kind == "sqlite":
        assert texts(back, "penicillin") == ["Avoid it."]
    else:
        assert "The memories are in postgresql://" in back.error("index")


@pytest.mark.parametrize("kind", ["file", pytest.param("postgres", marks=pytest.mark.slow)])
def test_a_renamed_server_says_where_its_memories_are(kind, request, make_hub):
    store = None if kind == "file" else request.getfixturevalue("postgres")

    def notes(others, **options):
        return Builtin(make_hub(store=store, mcpServers={"notes": {"builtin": "memory", **options}, **others}), "notes")

    Builtin(make_hub(store=store, mcpServers=SERVERS), "memory")("remember", text="Allergic to penicillin.")
    assert "stored_as: memory" in notes({}).error("index")
    assert notes({}, stored_as="memory")("index")["total"] == 1
    assert notes(SERVERS)("index")["total"] == 0


def test_erasing_a_caller_leaves_nothing_of_theirs(hub, home, tmp_path):
    ada, bo = (Builtin(hub.as_caller(name), "memory") for name in ("ada", "bo"))
    ada("remember", text="zebracorn")
    bo("remember", text="kept")
    erase_caller(Config.load(tmp_path / "hub.json"), "ada")
    assert (ada("index")["total"], texts(ada, "zebracorn"), texts(bo, "kept")) == (0, [], ["kept"])
    assert not any(b"zebracorn" in file.read_bytes() for file in home.rglob("memory.sqlite*"))


def test_memories_beside_the_config_are_found_after_a_move(tmp_path):
    def memory(hub):
        return Builtin(hub, "memory")

    (tmp_path / "old").mkdir()
    with Hub.from_file(write_config(tmp_path / "old", name="shop", store="sqlite:///hub.db")) as hub:
        memory(hub)("remember", text="Allergic to penicillin.")
    folder = (tmp_path / "old").rename(tmp_path / "new")
    (folder / "hub.db-memory").rename(folder / "away")
    with Hub.from_file(write_config(folder, name="shop")) as hub:
        assert "not there now" in memory(hub).error("index")
        (folder / "away").rename(folder / "hub.db-memory")
        assert memory(hub)("index")["total"] == 1
