"""A change of `store` or `name` either finds the runs and conversations again, or stops and says where they are."""

import re
import shutil
from pathlib import Path

import pytest

from requisite_hub import Agent, ConfigError
from requisite_hub.testing import ScriptedModel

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
