"""Every format of the store that was ever released must open, and its runs must go on.

`python -m tests.runs.test_stored N` makes stores/N.sql with the version at hand. Never make an old one again.
"""

import contextlib
import sqlite3
import sys
import tempfile
from pathlib import Path

import pytest

from requisite_hub import Agent, Hub, Permission, ToolError, tool
from requisite_hub.testing import ScriptedModel, call
from tests.support.durable import calls, config_of, step
from tests.support.hubs import write_config

STORES = Path(__file__).with_name("stores")
STEPS = [
    step("change", "{prompt}:before"),
    step("change", "{prompt}:middle", then="{prompt}"),
    {"ask": "Go on?"},
    step("change", "{prompt}:after"),
]


def open_hub(folder):
    @tool(permission=Permission.DANGEROUS)
    def refund(order: int) -> str:
        return f"refunded {order}"

    @tool(permission=Permission.READ_ONLY)
    def look() -> str:
        raise ToolError("not found")

    config = config_of(folder, STEPS, name="fixture", store="sqlite:///hub.db", runs={"keep_days": 1e6})
    hub = Hub.from_file(write_config(folder, **config, secret="the fixture's own secret, long enough to be one"))
    hub.model = ScriptedModel(call("look"), call("refund", order=7), "{result}", cost_usd=0.5)
    hub.add(Agent("clerk", model=hub.model, tools=[look, refund], durable=True))
    return hub


def make(folder):
    with open_hub(folder) as hub:
        job = hub.workflows["job"]
        hub.runs.approve(done := job.run("done").run_id, {"answer": "yes"})
        hub.runs.result(done)
        hub.runs.cancel(job.run("cancelled").run_id)
        job.run("asking")
        with contextlib.suppress(Exception):
            job.run("fail")
        hub.as_caller("ada", secrets={"KEY": "sealed-in-the-fixture"}).agents["clerk"].run("approval")
        job.run("die")
    with contextlib.closing(sqlite3.connect(folder / "hub.db")) as database:
        return "\n".join(database.iterdump()) + "\n"


@pytest.mark.parametrize("dump", sorted(STORES.glob("*.sql")), ids=lambda path: path.stem)
def test_a_released_store_opens_whole_and_its_runs_go_on(tmp_path, dump):
    with contextlib.closing(sqlite3.connect(tmp_path / "hub.db")) as database:
        database.executescript(dump.read_text())
    with open_hub(tmp_path) as hub:
        runs = {run["prompt"]: run for run in (hub.runs.show(run["id"]) for run in hub.runs.list())}
        assert {prompt: (run["status"], len(run["steps"])) for prompt, run in runs.items()} == {
            "done": ("done", 3),
            "cancelled": ("cancelled", 2),
            "asking": ("waiting", 2),
            "fail": ("failed", 2),
            "approval": ("waiting", 3),
            "die": ("waiting", 1),
        }
        assert (runs["done"]["content"], runs["approval"]["cost_usd"]) == ("changed by s", 1.0)
        assert "s failed" in runs["fail"]["error"]
        hub.runs.approve(runs["approval"]["id"])
        assert hub.runs.result(runs["approval"]["id"]).content == "refunded 7"
        hub.runs.deny(runs["die"]["id"])
        for prompt in ("asking", "die"):
            assert hub.runs.result(runs[prompt]["id"]).status == "waiting"
            hub.runs.approve(runs[prompt]["id"], {"answer": "yes"})
            assert hub.runs.result(runs[prompt]["id"]).status == "done"
    assert (calls(tmp_path), len(hub.model.requests)) == (["asking:after", "die:after"], 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (STORES / f"{sys.argv[1]}.sql").write_text(make(Path(temporary)))
