"""Hubs that are killed, frozen and replaced. The servers' own journals say what really happened."""

import collections
import contextlib
import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from requisite_hub import Hub
from tests.support import durable
from tests.support.durable import calls, step, write_job
from tests.support.hubs import http_hub, until
from tests.support.raw import RawHttp, raw_host

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]
READS = (2, 5, 8)
TEN_STEPS = [step("echo" if number in READS else "change", f"{{prompt}}:{number}") for number in range(10)]
POINTS = [f"{place}-{number}" for number in range(10) for place in ("before", "inside")]
POINTS += ["before-10", "sent-0", "sent-5"]


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return {"store": request.getfixturevalue("postgres")} if request.param == "postgres" else {}


@contextlib.contextmanager
def onlooker(config):
    """Reads the store, and runs nothing."""
    with contextlib.closing(Hub.from_file(config)) as hub:
        yield hub.runs


def test_killed_at_every_point_of_ten_steps_each_run_ends_or_waits_and_writes_once(tmp_path, store):
    plain = write_job(tmp_path, TEN_STEPS, name="ten", **store).rename(tmp_path / "plain.json")
    config = write_job(tmp_path, TEN_STEPS, name="ten", modules=[durable.__file__], **store)
    with onlooker(plain) as runs:
        for point in POINTS:
            with raw_host(config) as host:
                until(lambda: not runs.list(status="running"), 60)  # The last run goes on, with nobody asking.
                with pytest.raises(json.JSONDecodeError):
                    host.call("job", prompt=point)
                assert host.process.wait(30) == -signal.SIGKILL
        with raw_host(plain) as host:
            until(lambda: not runs.list(status="running"), 60)
            shown = {run["prompt"]: run for run in (runs.show(run["id"]) for run in runs.list(100))}
            in_doubt = {f"inside-{number}" for number in range(10) if number not in READS} | {"sent-0"}
            expected = {point: "waiting" if point in in_doubt else "done" for point in POINTS}
            assert {point: run["status"] for point, run in shown.items()} == expected
            for point in in_doubt:
                assert [question["kind"] for question in shown[point]["waiting_for"]] == ["outcome_unknown"]
                (runs.approve if point.startswith("sent") else runs.deny)(shown[point]["id"])
            until(lambda: len(runs.list(100, status="done")) == len(POINTS), 60)
    wanted = collections.Counter(f"{point}:{number}" for point in POINTS for number in range(10))
    wanted.update(f"inside-{number}:{number}" for number in READS)  # A read in flight is simply made again.
    assert collections.Counter(calls(tmp_path)) == wanted


def test_three_replicas_share_200_runs_while_one_is_killed(tmp_path, store, home):
    pause = {"call": "s_sleep", "args": {"seconds": 2}}
    steps = [step("change", "{prompt}:0"), pause, step("change", "{prompt}:1"), pause, step("change", "{prompt}:2")]
    config = write_job(tmp_path, steps, wait=0, runs={"takeover": 10}, **store)
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(http_hub(config)) for _ in range(3)]
        runs = stack.enter_context(onlooker(config))
        if store:  # As on another machine, only its silence can show that it is dead.
            locks = until(lambda: len(found := list(home.glob("state/projects/*/hubs/*"))) == 3 and found, 60)
            for lock in locks:
                lock.unlink()
        hosts = [RawHttp(replica.url, new=True) for replica in replicas]

        def start(number):
            return hosts[number % 3].call("job", prompt=f"run{number}")["structuredContent"]["run_id"]

        with ThreadPoolExecutor(6) as pool:
            ids = list(pool.map(start, range(200)))
        replicas[0].kill()
        orphans = set(ids[::3]) & {run["id"] for run in runs.list(200, status="running")}
        assert orphans
        until(lambda: not runs.list(1, status="running"), 180)
        waiting = runs.list(200, status="waiting")
        assert {run["id"] for run in waiting} <= orphans
        for run in waiting:
            assert [question["kind"] for question in run["waiting_for"]] == ["outcome_unknown"]
            runs.deny(run["id"])
        until(lambda: len(runs.list(300, status="done")) == 200, 120)
    written = calls(tmp_path, "change")
    assert len(written) == len(set(written)) >= 600 - len(waiting)


def test_a_frozen_hub_loses_its_run_and_writes_nothing_when_it_wakes(tmp_path, postgres):
    steps = [{"call": "s_sleep", "args": {"seconds": 2}}, step("change", "once")]
    config = write_job(tmp_path, steps, wait=0, runs={"takeover": 2}, store=postgres)
    with onlooker(config) as runs, raw_host(config) as frozen:
        run = frozen.call("job", prompt="go")["structuredContent"]["run_id"]
        until(lambda: calls(tmp_path, "sleep"))
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            with raw_host(config):
                until(lambda: runs.show(run)["status"] == "done", 90)
        finally:
            frozen.process.send_signal(signal.SIGCONT)
        assert frozen.text("hub_run", run_id=run) == "changed by s"
    assert calls(tmp_path, "change") == ["once"]


def test_only_a_serving_hub_of_the_same_project_takes_over(tmp_path, store):
    store = store or {"store": "sqlite:///shared.db"}
    steps = [{"call": "s_sleep", "args": {"seconds": 2}}, step("change", "once")]
    other = write_job(tmp_path, steps, name="other", **store).rename(tmp_path / "other.json")
    config = write_job(tmp_path, steps, name="ours", wait=0, **store)
    with raw_host(other) as stranger, Hub.from_file(config) as script:
        with raw_host(config) as host:
            run = host.call("job", prompt="go")["structuredContent"]["run_id"]
            host.process.kill()
        assert stranger.call("hub_run", run_id=run)["isError"]
        assert stranger.text("job", prompt="theirs") == "changed by s"  # This takes it several looks at the store.
        assert (script.runs.show(run)["status"], calls(tmp_path, "change")) == ("running", ["once"])
        with raw_host(config):
            until(lambda: script.runs.show(run)["status"] == "done", 60)
    assert calls(tmp_path, "change") == ["once", "once"]


LEAVER = """
import sys, threading, time
from requisite_hub import Hub, Workflow
begun = threading.Event()

def write(text):
    print("write", flush=True)
    begun.set()
    time.sleep(0.5)

hub = Hub()
flow = hub.add(Workflow("job", durable=True).add(write).add(str.upper))
if resumed := hub.runs.resume():
    print(hub.runs.result(resumed[0]["id"]).content)
else:
    flow.start("go")
    begun.wait()
"""


def test_a_script_that_just_ends_lets_its_write_finish(tmp_path):
    for printed in ("write\n", "GO\n"):
        done = subprocess.run([sys.executable, "-c", LEAVER], cwd=tmp_path, capture_output=True, text=True, timeout=90)
        assert (done.stdout, done.stderr) == (printed, "")


AGENT = """
import os, signal, sys
from requisite_hub import Agent, Hub
from requisite_hub.testing import ScriptedModel, call

def turn(number, answer):
    def pay(request):
        print("model", number, flush=True)
        if sys.argv[1:] == [str(number)]:
            os.kill(os.getpid(), signal.SIGKILL)
        return answer
    return pay

def write(text: str) -> str:
    print("write", text, flush=True)
    return text

model = ScriptedModel(turn(1, call("write", text="a")), turn(2, call("write", text="b")), turn(3, "end"), cost_usd=1)
with Hub() as hub:
    agent = hub.add(Agent("scribe", model=model, tools=[write], durable=True))
    resumed = hub.runs.resume()
    result = hub.runs.result(resumed[0]["id"]) if resumed else agent.run("go")
    print(result.content, result.cost_usd)
"""


def test_a_killed_script_goes_on_and_pays_only_for_the_model_call_in_flight(tmp_path):
    def script(*dies_at):
        command = [sys.executable, "-c", AGENT, *dies_at]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=90).stdout.splitlines()

    assert script("2") == ["model 1", "write a", "model 2"]
    assert script("3") == ["model 2", "write b", "model 3"]
    assert script() == ["model 3", "end 3.0"]
