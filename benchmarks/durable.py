"""Durable runs: a step beside a bare DBOS step, and the cost of waiting."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row

ROUNDS = 5


def _per_step(run, steps):
    """Milliseconds for one more step. A run of one step is taken off, as starting a run is measured apart."""
    run(3)
    long, short = [], []
    for _ in range(ROUNDS):
        for times, count in ((long, steps + 1), (short, 1)):
            started = time.perf_counter()
            assert run(count) == count
            times.append(time.perf_counter() - started)
    return {
        "step": (statistics.median(long) - statistics.median(short)) / steps * 1000,
        "run": statistics.median(short) * 1000,
    }


def _ours(folder, steps, size, writes):
    from requisite_hub import Hub
    from requisite_hub.core.context import Scope
    from requisite_hub.core.runs import Runnable

    class Steps(Runnable):
        name, kind, durable, _scope = "steps", "workflow", True, Scope()

        def scope(self, runner):
            return self._scope

        async def execute(self, prompt, run, **options):
            async def action():
                return {"text": "x" * size}

            outcomes = [await run.step("function", "step", action, repeatable=not writes) for _ in range(int(prompt))]
            return run.result(str(sum(len(outcome["text"]) for outcome in outcomes) // size))

    with Hub() as hub:
        flow = hub.add(Steps())
        return _per_step(lambda count: int(flow.run(str(count)).content), steps)


def _dbos(folder, steps, size, writes):
    import contextlib
    import sqlite3

    import uvloop
    from dbos import DBOS, DBOSPortableJSONSerializer

    with contextlib.closing(sqlite3.connect(folder / "dbos.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    config = {"name": "bare", "system_database_url": f"sqlite:///{folder / 'dbos.db'}", "log_level": "ERROR"}
    DBOS(config=config | {"serializer": DBOSPortableJSONSerializer()})

    async def action():
        return {"text": "x" * size}

    @DBOS.workflow()
    async def flow(count):
        return sum([len((await DBOS.run_step_async({"name": "step"}, action))["text"]) for _ in range(count)]) // size

    DBOS.launch()
    loop = uvloop.new_event_loop()
    try:
        return _per_step(lambda count: loop.run_until_complete(flow(count)), steps)
    finally:
        DBOS.destroy()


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
        hub.asgi()  # It serves, so it looks for answers and orphans.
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
        bare = _apart(_dbos, count, size, False)
        for kind, writes in (("read or model", False), ("write", True)):
            ours = _apart(_ours, count, size, writes)
            yield Row(f"durable {kind} step, {label}", "ms", ours["step"], {"bare DBOS": bare["step"]}, target=1 / 1.5)
            if size == 2000 and not writes:
                yield Row("durable run of one step", "ms", ours["run"], {"bare DBOS": bare["run"]})
    runs = 200 if quick else 1000
    waiting = _apart(_waiting, runs, 3 if quick else 5)
    yield Row(f"{runs:,} waiting runs, idle", "% of a core", waiting["idle"], limit=5)
    yield Row(f"list {runs:,} waiting runs", "ms", waiting["list"])
    yield Row("answer one of them and get its result", "ms", waiting["resume"])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *json.loads(sys.argv[3]))))
