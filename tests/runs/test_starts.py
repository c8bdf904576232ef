"""A run is started once, and its caller is told the truth about whether it was."""

import subprocess
import sys
import threading
import uuid

import pytest
from pydantic import BaseModel, Field

from requisite_hub import HubError, Workflow
from requisite_hub.runs.records import Records
from requisite_hub.store.errors import StoreOutage
from tests.support.hubs import free_port, running


def test_the_order_of_an_inputs_keys_does_not_make_it_another_input(make_hub):
    flow = make_hub().add(Workflow("job", input={"a": "integer", "tags": "object"}, durable=True).add(str.upper))
    first = flow.run({"a": 1, "tags": {"x": 1, "y": 2}}, key="one")
    assert flow.run({"tags": {"y": 2, "x": 1}, "a": 1}, key="one").run_id == first.run_id
    with pytest.raises(HubError, match="other input"):
        flow.run({"a": 1, "tags": {"x": 2, "y": 1}}, key="one")


def test_neither_does_a_default_that_is_made_anew_or_the_order_of_a_set(make_hub):
    class Order(BaseModel):
        items: set[int]
        id: uuid.UUID = Field(default_factory=uuid.uuid4)

    flow = make_hub().add(Workflow("job", input=Order, durable=True).add(str.upper))
    first = flow.run({"items": [0, 8]}, key="one")
    for same in ({"items": [0, 8]}, Order(items=[0, 8]), Order(items=[8, 0])):
        assert flow.run(same, key="one").content == first.content
    for other in (Order(items=[0]), Order(items=[0, 8], id=uuid.uuid4())):
        with pytest.raises(HubError, match="other input"):
            flow.run(other, key="one")
    with pytest.raises(HubError, match="other input"):
        flow.run({"items": [0, 8]}, key="one", session_id="another")


def test_a_default_that_was_filled_in_place_does(make_hub):
    class Order(BaseModel):
        items: list[str] = []

    flow, order = make_hub().add(Workflow("job", input=Order, durable=True).add(str.upper)), Order()
    flow.run(order, key="one")
    order.items.append("tea")
    with pytest.raises(HubError, match="other input"):
        flow.run(order, key="one")


@pytest.fixture
def outage(monkeypatch):
    """While it is set, the store is away. With `committed`, it goes just after it has taken a new run."""
    away, change = threading.Event(), Records.change

    async def unless_away(records, work, *arguments):
        if not away.is_set():
            return await change(records, work, *arguments)
        if away.committed and "add_one" in work.__qualname__:
            await change(records, work, *arguments)
        raise StoreOutage("The connection broke.")

    away.committed = False
    monkeypatch.setattr(Records, "change", unless_away)
    return away


@pytest.mark.parametrize("committed", [False, True])
def test_a_run_started_in_an_outage_has_its_id_at_once_and_runs_once(make_hub, outage, committed):
    hub, written = make_hub(), []
    flow = hub.add(Workflow("job", durable=True).add(written.append))
    outage.committed = committed
    outage.set()
    run = flow.start("order")
    assert (len(run.id), written) == (16, [])
    outage.clear()
    assert (run.result().status, written) == ("done", ["order"])
    assert [listed["id"] for listed in hub.runs.list()] == [run.id]


def test_a_key_used_twice_in_an_outage_is_checked_when_the_store_is_back(make_hub, outage):
    written = []
    flow = make_hub().add(Workflow("job", durable=True).add(written.append))
    outage.set()
    first, same, other = (flow.start(prompt, key="one") for prompt in ("tea", "tea", "coffee"))
    outage.clear()
    assert (first.result().content, same.result().content, written) == ("tea", "tea", ["tea"])
    with pytest.raises(HubError, match="other input"):
        other.result()


def test_a_start_that_the_disk_cannot_keep_either_is_refused(make_hub, outage):
    hub, written = make_hub(), []
    flow = hub.add(Workflow("job", durable=True).add(written.append))
    flow.run("warm")
    (hub.engine.config.state / "backlog").touch()
    outage.set()
    with pytest.raises(StoreOutage, match="was not started"):
        flow.run("order")
    outage.clear()
    assert (len(hub.runs.list()), written) == (1, ["warm"])


def refused_and_not_kept(hub, why):
    with pytest.raises(HubError, match=f"The run was not started.*{why}"):
        hub.add(Workflow("job", durable=True).add(str.upper)).run("order")
    assert not list(hub.engine.config.state.glob("backlog/*"))


@pytest.mark.parametrize(("path", "why"), [("notes.txt", "not a database"), ("notes.txt/runs.db", "notes.txt")])
def test_a_file_that_can_be_no_store_is_no_outage(make_hub, tmp_path, path, why):
    (tmp_path / "notes.txt").write_text("Some notes.\n" * 20)
    refused_and_not_kept(make_hub(store=f"sqlite:///{tmp_path / path}"), why)


@pytest.mark.slow
@pytest.mark.parametrize(("user", "database"), [("hub", "typo"), ("typo", "postgres")])
def test_neither_is_a_postgres_that_refuses_the_hub(make_hub, postgres_server, user, database):
    store = f"{postgres_server.replace('hub@', f'{user}@')}/{database}"
    refused_and_not_kept(make_hub(store=store), "does not exist")


@pytest.mark.slow
def test_a_script_without_logging_says_why_it_waits():
    store = f"postgresql://hub:hunter2-secret@127.0.0.1:{free_port()}/runs"
    script = f"from requisite_hub import *; Hub(store={store!r}).add(Workflow('job', durable=True).add(str)).run()"
    with running([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.readline()
    assert "is waiting. The store at postgresql://hub:" in said
    assert "hunter2" not in said
