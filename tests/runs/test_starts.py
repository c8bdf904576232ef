"""A run is started once, and its caller is told the truth about whether it was."""

import re
import threading

import pytest

from requisite_hub import HubError, Workflow
from requisite_hub.runs.records import Records
from requisite_hub.store.errors import StoreOutage
from tests.support.hubs import until


def test_the_order_of_an_inputs_keys_does_not_make_it_another_input(make_hub):
    flow = make_hub().add(Workflow("job", input={"a": "integer", "tags": "object"}, durable=True).add(str.upper))
    first = flow.run({"a": 1, "tags": {"x": 1, "y": 2}}, key="one")
    assert flow.run({"tags": {"y": 2, "x": 1}, "a": 1}, key="one").run_id == first.run_id
    with pytest.raises(HubError, match="other input"):
        flow.run({"a": 1, "tags": {"x": 2, "y": 1}}, key="one")


@pytest.mark.parametrize("committed", [False, True])
def test_a_start_that_meets_an_outage_either_never_runs_or_gives_its_id(make_hub, monkeypatch, committed):
    hub, written, back, add_one = make_hub(), [], threading.Event(), Records.add_one
    flow = hub.add(Workflow("job", durable=True).add(written.append))
    flow.run("warm")

    async def goes_away(*arguments):
        stored = await add_one(*arguments) if committed or back.is_set() else None
        if not back.is_set():
            raise StoreOutage("The connection broke.")
        return stored

    monkeypatch.setattr(Records, "add_one", goes_away)
    monkeypatch.setattr("requisite_hub.runs.queueing.DEADLINE", 0.5)
    with pytest.raises(StoreOutage, match="do not start it again" if committed else "was not started") as raised:
        flow.run("order")
    monkeypatch.setattr("requisite_hub.runs.queueing.DEADLINE", 10)
    back.set()
    if committed:
        assert hub.runs.result(re.search(r"run (\w{16})", str(raised.value))[1]).status == "done"
    flow.run("later")
    until(lambda: not hub.runs.list(status="running"))
    assert written == (["warm", "order", "later"] if committed else ["warm", "later"])
