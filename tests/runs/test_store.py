"""The store: its migrations, what is erased from it, and how it grows."""

import asyncio
import contextlib
import sqlite3
import stat

import pytest

from requisite_hub import Agent, Ask, HubError, Map, Permission, Workflow, tool
from requisite_hub._runtime import portal
from requisite_hub.agents.history import LastMessages
from requisite_hub.errors import ConfigError
from requisite_hub.store.conversations import InProcess
from requisite_hub.store.database import Database, Schema, statements
from requisite_hub.testing import ScriptedModel, call


@pytest.mark.parametrize("where", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_migrations_run_once_whole_or_not_at_all(request, tmp_path, where):
    url = f"sqlite:///{tmp_path}/new/hub.db" if where == "sqlite" else request.getfixturevalue(where)

    async def opened(*tables):
        database = Database(url)
        schema = Schema("things", [statements(f"CREATE TABLE {table} (n INTEGER)") for table in tables])
        try:
            await database.execute(schema, "SELECT 1")
        finally:
            await database.close()

    async def together():
        await asyncio.gather(*(opened("a") for _ in range(5)))

    portal.run(together())
    with pytest.raises(HubError, match="already exists"):
        portal.run(opened("a", "b", "a"))
    portal.run(opened("a", "b", "c"))
    with pytest.raises(HubError, match="A later requisite-hub"):
        portal.run(opened("a"))
    if where == "sqlite":
        assert stat.S_IMODE((tmp_path / "new/hub.db").stat().st_mode) == 0o600
        with contextlib.closing(sqlite3.connect(tmp_path / "new/hub.db")) as connection:
            assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


@tool(permission=Permission.DANGEROUS)
def send() -> str:
    return "sent"


def sends_when_told():
    def first_turn(request):
        said = request.messages[-1].content
        return call("send") if "go" in said.split() else f"Noted: {said}"

    return ScriptedModel(first_turn, "Sent.")


def files_with(text, folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def test_erasing_a_caller_leaves_none_of_their_text_in_the_files_and_nothing_comes_back(make_hub, home):
    hub = make_hub()
    hub.add(Agent("clerk", model=sends_when_told(), tools=[send], durable=True))
    hub.add(Workflow("each", durable=True).add(Map(str.upper, over="{items}")))
    ada, bob = hub.as_caller("ada"), hub.as_caller("bob")
    ada.agents["clerk"].run("ada-private " * 2000, session_id="one")
    paused = ada.agents["clerk"].run("go ada-private", session_id="two")
    ada.workflows["each"].run({"items": ["ada-private"] * 3})
    bob.agents["clerk"].run("bob-private", session_id="one")
    assert [conversation.id for conversation in ada.agents["clerk"].conversations()] == ["one"]
    assert files_with("ada-private", home)
    ada.erase()
    with pytest.raises(HubError, match="no run"):
        paused.resume(True)
    assert files_with("ada-private", home) == files_with("ADA-PRIVATE", home) == []
    assert (ada.runs.list(), ada.agents["clerk"].conversations()) == ([], [])
    assert (len(bob.runs.list()), len(bob.agents["clerk"].conversation("one"))) == (1, 2)


def test_a_conversation_that_is_deleted_while_its_run_waits_stays_deleted(make_hub):
    agent = make_hub().add(Agent("clerk", model=sends_when_told(), tools=[send], durable=True))
    paused = agent.run("go", session_id="one")
    agent.forget("one")
    assert (paused.resume(True).content, agent.conversation("one")) == ("Sent.", [])
    agent.run("again", session_id="one")
    assert len(agent.conversation("one")) == 2


def test_a_resumed_run_sees_its_conversation_as_it_was_and_checkpoints_hold_no_copy_of_it(make_hub, home):
    model = sends_when_told()
    agent = make_hub().add(Agent("clerk", model=model, tools=[send], durable=True))
    agent.run("first", session_id="one")
    paused = agent.run("go", session_id="one")
    agent.run("later", session_id="one")
    paused.resume(True)
    assert [message.content for message in model.requests[-1].messages[:3]] == ["first", "Noted: first", "go"]
    with contextlib.closing(sqlite3.connect(home / "state" / "checkpoints.db")) as database:
        assert sum("first" in output for (output,) in database.execute("SELECT output FROM operation_outputs")) == 1


def test_a_turn_reads_no_more_of_a_long_conversation_than_its_history_needs():
    class Counting(InProcess):
        read = 0

        async def load(self, key):
            raise AssertionError("The whole conversation was read.")

        async def load_last(self, key, count):
            self.read += len(records := await super().load_last(key, count))
            return records

    store, model = Counting(), sends_when_told()
    agent, read = Agent("a", model=model, memory=store, history=[LastMessages(6)]), []
    for turn in range(60):
        store.read = 0
        agent.run(f"q{turn}", session_id="one")
        read.append(store.read)
    assert read[20] == read[59]
    assert [message.content for message in model.requests[-1].messages[::2]] == ["q56", "q57", "q58", "q59"]


def test_setting_a_store_says_where_the_waiting_runs_are(make_hub):
    with make_hub() as first:
        run = first.add(Workflow("job", durable=True).add(Ask("Well?"))).run("go").run_id
    with pytest.raises(ConfigError, match=r"hub\.db still holds 1 durable run"):
        make_hub(store="sqlite:///other.db")
    make_hub().runs.cancel(run)
    assert make_hub(store="sqlite:///other.db").runs.list() == []
