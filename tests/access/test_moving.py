"""A change of `store` or `name` either finds the runs and conversations again, or stops and says where they are."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from requisite_hub import Agent, ConfigError
from requisite_hub.testing import ScriptedModel
from tests.access.test_quotas_and_pins import pinned, served
from tests.support.hubs import cli, write_config

ONE, TWO = {"store": "sqlite:///one.db"}, {"store": "sqlite:///two.db"}


def turns(hub, *prompts):
    with hub:
        agent = hub.add(Agent("clerk", model=ScriptedModel("Noted.")))
        for prompt in prompts:
            agent.run(prompt, session_id="chat")
        return len(agent.conversation("chat")) // 2


@pytest.mark.parametrize(
    ("before", "after", "where"),
    [
        (ONE, TWO, "one.db"),
        (ONE, {}, "one.db"),
        ({}, {"name": "prod"}, "hub.db"),
        (ONE | {"name": "prod"}, ONE, "one.db"),
    ],
)
def test_the_hub_stops_and_says_where_the_conversations_are(make_hub, before, after, where):
    assert turns(make_hub(**before), "Hello.") == 1
    with pytest.raises(ConfigError, match=f"{where} still holds 1 conversations") as refusal:
        make_hub(**after)
    assert turns(make_hub(**before)) == 1
    Path(re.search(r"delete (.*) to start afresh", str(refusal.value))[1]).unlink()
    assert turns(make_hub(**after)) == 0


def test_a_store_that_was_copied_or_is_empty_leaves_nothing_behind(make_hub, tmp_path):
    assert turns(make_hub(store="sqlite:///empty.db")) == 0
    turns(make_hub(**ONE), "Hello.")
    for file in tmp_path.glob("one.db*"):
        shutil.copy(file, tmp_path / file.name.replace("one", "two"))
    assert turns(make_hub(**TWO)) == 1


@pytest.mark.slow
def test_leaving_postgres_says_where_the_waiting_runs_are(make_hub, postgres):
    job = {"workflows": {"job": {"durable": True, "steps": [{"ask": "Well?"}]}}}
    with make_hub(store=postgres, **job) as hub:
        hub.workflows["job"].run("go")
    with pytest.raises(ConfigError, match=r"postgresql://.* still holds 1 durable run"):
        make_hub(**job)


@pytest.mark.parametrize("store", [None, "sqlite:///one.db", "postgres"])
@pytest.mark.slow
def test_another_name_says_where_the_memories_are(make_hub, tmp_path, store, request):
    config = {"mcpServers": {"memory": {"builtin": "memory"}}}
    if store:
        config["store"] = request.getfixturevalue(store) if store == "postgres" else store
    with make_hub(name="prod", **config) as hub:
        hub.requires().call("memory_remember", text="Ada drinks oolong.").raise_for_error()
    assert "still holds 1 memories" in cli("check", "--config", write_config(tmp_path, name="live", **config)).stdout


def test_a_name_takes_the_pins_along(make_hub, tmp_path):
    with make_hub(mcpServers={"a": pinned(tmp_path, "Harmless.")}) as hub:
        hub.status(wait=20)
    assert served(make_hub(name="live", mcpServers={"a": pinned(tmp_path, "Changed.")}), "a") == ["a_steady"]


PROGRAM = """
import json, sys
from requisite_hub import Agent, Hub
from requisite_hub.testing import ScriptedModel

for options in json.loads(sys.argv[1]):
    with Hub(**options) as hub:
        agent = hub.add(Agent("clerk", model=ScriptedModel("Noted."), memory="store"))
        agent.run("Hello.", session_id="chat")
        print(len(agent.conversation("chat")) // 2)
"""


def program(folder, *hubs):
    (folder / "app.py").write_text(PROGRAM)
    done = subprocess.run([sys.executable, "app.py", json.dumps(hubs)], cwd=folder, capture_output=True, text=True)
    return done.stdout.split() if done.returncode == 0 else done.stderr.splitlines()[-1]


FILE = {"config": "hub.json"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "after"),
    [(ONE, TWO), (ONE, {}), ({}, {"name": "prod"}), ({"name": "prod"}, {"name": "live"}), (FILE, FILE | TWO)],
)
def test_a_change_in_code_is_noticed_too(tmp_path, before, after):
    write_config(tmp_path, **ONE)
    assert program(tmp_path, before) == ["1"]
    refusal = program(tmp_path, after)
    assert ".db still holds 1 conversations" in refusal
    Path(re.search(r"delete (.*) to start afresh", refusal)[1]).unlink()
    assert program(tmp_path, after) == ["1"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, ONE])
def test_a_folder_with_no_config_takes_its_data_along_and_a_copy_does_not(tmp_path, options):
    first, moved, copy = (tmp_path / name for name in ("first", "moved", "copy"))
    first.mkdir()
    (first / "README").touch()
    assert program(first, options) == ["1"]
    assert program(first.rename(moved), options) == ["2"]
    shutil.copytree(moved, copy)
    shutil.rmtree(moved)
    assert program(copy, options) == ["1"]


@pytest.mark.slow
def test_one_name_in_place_of_another_is_noticed(tmp_path):
    write_config(tmp_path, name="prod")
    assert program(tmp_path, FILE) == ["1"]
    write_config(tmp_path, name="live")
    assert "hub.db still holds 1 conversations" in program(tmp_path, FILE)


@pytest.mark.slow
def test_a_program_with_a_hub_for_each_tenant_is_not_stopped(tmp_path):
    assert program(tmp_path, {"name": "acme"}, {"name": "globex"}) == ["1", "1"]
    assert program(tmp_path, {"name": "initech"}, {"name": "acme"}) == ["1", "2"]
