"""Every format of the store that was ever released must open, and its runs must go on.

`python -m tests.runs.test_stored N` makes stores/N.sql and stores/N-cut with the version at hand.
Never make an old one again.
"""

import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from requisite_hub import Agent, Hub, Permission, ToolError, tool
from requisite_hub.config.loading import Config
from requisite_hub.testing import ScriptedModel, call
from tests.support import durable
from tests.support.durable import calls, config_of, step, write_job
from tests.support.hubs import http_hub, until, write_config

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


@pytest.mark.parametrize("dump", sorted(STORES.glob("?.sql")), ids=lambda path: path.stem)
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


CUT_STEPS = [step("echo" if number == 2 else "change", f"{{prompt}}:{number}") for number in range(4)]
CUTS = ["before-0", "before-2", "inside-1", "inside-2"]


def cut_config(folder, **more):
    return write_job(folder, CUT_STEPS, name="cut", runs={"keep_days": 1e6, "takeover": 2}, **more)


def make_cut(folder):
    """Runs whose scripts were killed, in the default store, which is two files."""
    os.environ["REQUISITE_HUB_HOME"] = str(folder)
    config = cut_config(folder, modules=[durable.__file__])
    script = "import sys, requisite_hub; requisite_hub.Hub.from_file(sys.argv[1]).workflows['job'].run(sys.argv[2])"
    for point in CUTS:
        assert subprocess.run([sys.executable, "-c", script, config, point]).returncode == -signal.SIGKILL
    for path in folder.rglob("*.db"):
        with contextlib.closing(sqlite3.connect(path)) as database:
            yield path.stem, "\n".join(database.iterdump()) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("dumps", sorted(STORES.glob("*-cut")), ids=lambda path: path.name)
def test_runs_that_a_released_version_left_cut_short_finish_with_no_step_repeated(tmp_path, home, dumps):
    config = cut_config(tmp_path)
    for name, folder in (("hub", Config.load(config).state), ("checkpoints", home / "state")):
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(folder / f"{name}.db")) as database:
            database.executescript((dumps / f"{name}.sql").read_text())
    with http_hub(config), contextlib.closing(Hub.from_file(config)) as hub:
        until(lambda: not hub.runs.list(status="running"), 60)
        (in_doubt,) = hub.runs.list(status="waiting")
        assert hub.runs.show(in_doubt["id"])["prompt"] == "inside-1"
        hub.runs.deny(in_doubt["id"])
        until(lambda: len(hub.runs.list(status="done")) == len(CUTS), 60)
    first_left = {"before-0": 0, "before-2": 2, "inside-1": 2, "inside-2": 2}
    assert sorted(calls(tmp_path)) == [f"{cut}:{number}" for cut in CUTS for number in range(first_left[cut], 4)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (STORES / f"{sys.argv[1]}.sql").write_text(make(Path(temporary)))
    with tempfile.TemporaryDirectory() as temporary:
        (cut := STORES / f"{sys.argv[1]}-cut").mkdir()
        for name, dump in make_cut(Path(temporary)):
            (cut / f"{name}.sql").write_text(dump)
