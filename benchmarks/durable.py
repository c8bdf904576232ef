"""Durable runs: a step beside a bare DBOS step, starting, waiting, many items, many hubs, and long conversations."""

import asyncio
import collections
import contextlib
import itertools
import json
import os
import shutil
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

        def tool_definition(self):
            return {"name": self.name, "inputSchema": {"type": "object"}}

        async def execute(self, prompt, run, writes):
            outcomes = [await run.step("function", "step", action, repeatable=not writes) for _ in range(int(prompt))]
            return run.result(str(sum(len(outcome["text"]) for outcome in outcomes) // size))

    with Hub() as hub:
        flow = hub.add(Steps())

        def run(count, **options):
            return int(portal.run(hub.binding.runner.run(flow, str(count), hub.binding.context(), **options)).content)

        ways = {
            "read": lambda count: run(count, writes=False),
            "write": lambda count: run(count, writes=True),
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


def _serve(hub):
    """Has it take runs from the queue, and look for answers and dead hubs all the time."""
    from requisite_hub._runtime import portal

    portal.run(hub.engine.runner.runs.serve())


def _beginning(folder, runs):
    """Milliseconds on a warm hub from a call to the run's first step, and from a Map to its item's."""
    from requisite_hub import Hub, Map, Workflow

    times = []

    def note(_):
        times.append(time.perf_counter())
        return "[1]"

    with Hub() as hub:
        _serve(hub)
        flow = hub.add(Workflow("job", durable=True).add(note).add(Map(note), name="items"))
        for _ in range(runs + 1):
            times.append(time.perf_counter())
            flow.run("go")
    called, began, item = times[3::3], times[4::3], times[5::3]
    return {
        "run": statistics.median(map(float.__sub__, began, called)) * 1000,
        "item": statistics.median(map(float.__sub__, item, began)) * 1000,
    }


def _bytes_stored(folder):
    import sqlite3

    total = 0
    for path in folder.rglob("*.db"):
        with contextlib.closing(sqlite3.connect(path)) as database:
            total += database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]
    return total


def _items(folder, count):
    """The seconds and the megabytes that a Map of this many items takes on a serving hub."""
    from requisite_hub import Hub, Map, Workflow

    with Hub() as hub:
        _serve(hub)
        flow = hub.add(Workflow("job", durable=True).add(Map(str.upper, over="{items}")))
        flow.run({"items": ["warm"]})
        before, started = _bytes_stored(folder), time.perf_counter()
        assert len(flow.run({"items": ["x" * 200] * count}).output["upper"]) == count
        return {"seconds": time.perf_counter() - started, "mb": (_bytes_stored(folder) - before) / 2**20}


def _hubs(folder, hubs, count, store):
    """Items a second, when each has three steps that wait 100 ms and each hub runs two at once."""
    from requisite_hub import Hub
    from tests.support.hubs import http_hub, server, write_config
    from tests.support.raw import RawHttp

    steps = [{"call": "s_sleep", "name": f"wait{number}", "args": {"seconds": 0.1}} for number in range(3)]
    job = {"steps": [{"map": "{prompt}", "workflow": "item", "at_once": 24}], "durable": True, "wait": 0}
    workflows = {"item": {"steps": steps}, "job": job}
    settings = {"mcpServers": {"s": server("s")}, "runs": {"at_once": 2}, "name": f"{hubs} hubs"}
    config = write_config(folder, workflows=workflows, **settings, **({"store": store} if store else {}))
    with contextlib.ExitStack() as stack:
        hosts = [RawHttp(stack.enter_context(http_hub(config)).url, new=True) for _ in range(hubs)]
        runs = stack.enter_context(contextlib.closing(Hub.from_file(config))).runs

        def finish(host, items):
            host.call("job", prompt=json.dumps(list(range(items))))
            while not (run := runs.list(1)[0])["ended"]:
                time.sleep(1)
            assert run["status"] == "done"
            return items / (run["ended"] - run["started"])

        for host in hosts:
            finish(host, 2)
        return finish(hosts[0], count)


def _turns(folder, turns):
    """Milliseconds for a turn of a stored conversation, at a tenth of its length and at its end."""
    from requisite_hub import Agent, Hub
    from requisite_hub.agents.history import LastMessages
    from requisite_hub.testing import ScriptedModel

    with Hub() as hub:
        agent = hub.add(Agent("talker", model=ScriptedModel("x" * 500), memory="store", history=[LastMessages(6)]))
        times = []
        for _ in range(turns):
            started = time.perf_counter()
            agent.run("y" * 500, session_id="one")
            times.append((time.perf_counter() - started) * 1000)
    return {
        "early": statistics.median(times[turns // 10 - 10 : turns // 10 + 10]),
        "late": statistics.median(times[-20:]),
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
        _serve(hub)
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
    began = _apart(_beginning, 5 if quick else 30)
    yield Row("a durable run begins on a warm hub", "ms", began["run"], limit=100)
    yield Row("a queued item begins on a warm hub", "ms", began["item"], limit=100)
    runs = 200 if quick else 1000
    waiting = _apart(_waiting, runs, 3 if quick else 10)
    yield Row(f"{runs:,} waiting runs, idle", "% of a core", waiting["idle"], limit=2)
    yield Row(f"list {runs:,} waiting runs", "ms", waiting["list"])
    yield Row("answer one of them and get its result", "ms", waiting["resume"])
    yield from _growth(quick)
    yield _spread(quick)


def _growth(quick):
    few = 20 if quick else 200
    small, large = _apart(_items, few), _apart(_items, 10 * few)
    for unit, key in (("s", "seconds"), ("MB", "mb")):
        tenfold = {f"ten times {few:,} items": 10 * small[key]}
        yield Row(f"a durable Map of {10 * few:,} items", unit, large[key], tenfold, target=1 / 1.1)
    turns = 200 if quick else 1000
    took = _apart(_turns, turns)
    earlier = {f"turn {turns // 10}": took["early"]}
    yield Row(f"turn {turns:,} of a stored conversation", "ms", took["late"], earlier, target=1 / 1.1)


def _spread(quick):
    from tests.support.services import started_postgres

    count = 36 if quick else 360
    with started_postgres() if shutil.which("initdb") else contextlib.nullcontext() as server:
        store = server and f"{server.url}/postgres"
        one, three = (_apart(_hubs, hubs, count, store) for hubs in (1, 3))
    where = "Postgres" if store else "SQLite"
    return Row(f"three hubs map {count} items, on {where}", "items/s", three, {"one hub": one}, target=2.7)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]), *json.loads(sys.argv[3]))))
