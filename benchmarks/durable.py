"""Durable runs: a step beside a bare DBOS step, and the cost of waiting."""

import asyncio
import collections
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row

ROUNDS = 7


def _steps(folder, steps, size):
    """Milliseconds for a step and for a run of one. Both sides take turns on the same DBOS, file and loop."""
    from dbos import DBOS

    from requisite_hub import Hub
    from requisite_hub._runtime import portal
    from requisite_hub.core.context import Scope
    from requisite_hub.core.runs import Runnable

    async def action():
        return {"text": "x" * size}

    @DBOS.workflow()
    async def bare(count):
        return sum([len((await DBOS.run_step_async({"name": "step"}, action))["text"]) for _ in range(count)]) // size

    class Steps(Runnable):
        name, kind, durable, _scope = "steps", "workflow", True, Scope()

        def scope(self, runner):
            return self._scope

        async def execute(self, prompt, run, writes):
            outcomes = [await run.step("function", "step", action, repeatable=not writes) for _ in range(int(prompt))]
            return run.result(str(sum(len(outcome["text"]) for outcome in outcomes) // size))

    with Hub() as hub:
        flow = hub.add(Steps())
        ways = {
            "read": lambda count: int(flow.run(str(count), writes=False).content),
            "write": lambda count: int(flow.run(str(count), writes=True).content),
            "bare": lambda count: portal.run(bare(count)),
        }
        times = collections.defaultdict(list)
        for _, way, count in itertools.product(range(ROUNDS), ways, (1, steps + 1)):
            started = time.perf_counter()
            assert ways[way](count) == count
            times[way, count].append((time.perf_counter() - started) * 1000)
    one = {way: statistics.median(times[way, 1]) for way in ways}
    return {
        way: {"run": one[way], "step": (statistics.median(times[way, steps + 1]) - one[way]) / steps} for way in ways
    }


def _waiting(folder, runs, seconds):
    """The share of a core that a serving hub uses while this many runs wait, and how long it takes to list them."""
    from requisite_hub import Hub

    config = folder / "hub.json"
    config.write_text(json.dumps({"workflows": {"job": {"steps": [{"ask": "Go on?"}], "durable": True}}}))

    async def start(hub):
        for first in range(0, runs, 200):
            results = await asyncio.gather(*(hub.workflows["job"].arun("go") for _ in range(min(200, runs - first))))
            assert {result.status for result in results} == {"waiting"}

    with Hub.from_file(config) as hub:
        hub.engine.environment.serving = True  # So it looks for answers and orphans all the time.
        asyncio.run(start(hub))
        time.sleep(1)
        before = time.process_time()
        time.sleep(seconds)
        idle, started = (time.process_time() - before) / seconds * 100, time.perf_counter()
        waiting = hub.runs.list(runs, status="waiting")
        listed = time.perf_counter()
        assert len(waiting) == runs
        hub.runs.approve(waiting[0]["id"], {"answer": "on"})
        assert hub.runs.result(waiting[0]["id"]).content == "on"
        return {"idle": idle, "list": (listed - started) * 1000, "resume": (time.perf_counter() - listed) * 1000}


def _apart(function, *arguments):
    """In a process and a home of its own, as DBOS is one per process."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "benchmarks.durable", function.__name__, folder, json.dumps(arguments)]
        return json.loads(subprocess.check_output(command, env=os.environ | {"REQUISITE_HUB_HOME": folder}))


def measure(quick):
    steps = 50 if quick else 200
    for label, size, count in (("2 KB", 2000, steps), ("200 KB", 200_000, steps // 4)):
        took = _apart(_steps, count, size)
        for kind, way in (("read or model", "read"), ("write", "write")):
            bare = {"bare DBOS": took["bare"]["step"]}
            yield Row(f"durable {kind} step, {label}", "ms", took[way]["step"], bare, target=1 / 1.5)
        yield Row(f"durable run of one step, {label}", "ms", took["read"]["run"], {"bare DBOS": took["bare"]["run"]})
    runs = 200 if quick else 1000
    waiting = _apart(_waiting, runs, 3 if quick else 5)
    yield Row(f"{runs:,} waiting runs, idle", "% of a core", waiting["idle"], limit=5)
    yield Row(f"list {runs:,} waiting runs", "ms", waiting["list"])
    yield Row("answer one of them and get its result", "ms", waiting["resume"])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *json.loads(sys.argv[3]))))
