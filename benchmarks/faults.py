"""A seeded run of mixed calls to two replicas. Meanwhile servers are killed, frozen and reconfigured, hosts vanish, a
neighbour misbehaves, and the store goes away.

It raises on a wrong or crossed reply, a write made twice, a failed read or run, a leftover process, or growth.
The seed fixes the calls and the faults; how they interleave is up to the machine.
"""

import asyncio
import contextlib
import functools
import json
import random
import signal
import sqlite3
import tempfile
from collections import Counter
from pathlib import Path

import psutil
import uvloop

from benchmarks import neighbours
from benchmarks.harness import Row
from benchmarks.load import HttpHost, serving, upstream
from tests.support.hubs import journal, server

SEED, HOSTS, CALLS_BETWEEN_FAULTS = 20270102, 16, 400
VICTIMS, STEADY = ("first", "second"), "steady"
"""The last source is never harmed, so every read has a healthy one."""
FAULTS = ("kill", "freeze", "pause", "reconfigure", "vanish", "neighbour", "store")
NEIGHBOURS = (
    functools.partial(neighbours.send_huge_requests, megabytes=2),
    functools.partial(neighbours.read_nothing, megabytes=1),
    functools.partial(neighbours.say_nothing, connections=100),
    neighbours.mistype_names,
)


def config_of(folder, generation=0):
    def entry(name, **settings):
        env = {"GENERATION": generation * (name != STEADY)}
        return server(name, journal=folder / "journal", settings={"env": env, "isolation": "none", **settings})

    names = (*VICTIMS, STEADY)
    servers = {name: entry(name, timeout=30 if name == STEADY else 0.3) for name in names}
    step = {"call": f"{STEADY}_count", "args": {"text": "{prompt}"}}
    return {
        "mcpServers": servers | {"b": upstream() | {"isolation": "none"}},
        "capabilities": {
            kind: {"sources": [f"{name}.{tool}" for name in names]}
            for kind, tool in (("read", "echo"), ("write", "change"))
        },
        "workflows": {"post": {"steps": [step], "durable": True}},
        "store": f"sqlite:///{folder}/store.db",
        "auth": {"tokens": {name: {"token": f"{name}-token"} for name in ("good", "bad")}},
        "audit": False,
        "limits": {"session_idle": 5},
    }


class Run:
    def __init__(self, replicas, folder):
        self.replicas = replicas
        self.folder = folder
        self.calls = self.made = 0
        self.writes = {}
        self.posts = []
        self.faults = Counter()
        self.pids = set()
        self.random = random.Random(SEED)

    async def call(self, number):
        chance = random.Random(SEED + number)
        # An old-era session stays with its replica. A new-era host goes to either.
        replicas = self.replicas if number % 2 else [self.replicas[number // 2 % 2]]
        hosts = [await HttpHost(replica.port, number % 2, "good-token").greet() for replica in replicas]
        while self.made < self.calls:
            self.made += 1
            word = f"w{self.made}"
            host = chance.choice(hosts)
            kind = chance.random()
            if kind < 0.7:
                word += "x" * chance.choice([0, 0, 0, 50_000])
                result = await host.call("read", text=word)
                assert result["content"][0]["text"] == word, f"a read failed or was crossed: {result!s:.500}"
            elif kind < 0.995:
                self.writes[word] = (await host.call("write", text=word))["content"][0]["text"]
            else:
                result = await host.call("post", prompt=word)
                assert result["content"][0]["text"].isdecimal(), f"a durable run did not finish: {result}"
                self.posts.append(word)
        for host in hosts:
            host.vanish()

    async def harm(self):
        last = self.made
        while self.made < self.calls:
            await asyncio.sleep(0.02)
            if self.made - last < CALLS_BETWEEN_FAULTS:
                continue
            last = self.made
            fault = FAULTS[self.faults.total() % len(FAULTS)]
            replica = self.random.choice(self.replicas)
            self.faults[fault] += 1
            if fault == "reconfigure":
                replica.config.write_text(json.dumps(config_of(self.folder, self.faults[fault])))
            elif fault == "vanish":
                await self.vanish(replica, new=self.random.random() < 0.5)
            elif fault == "neighbour":
                async with neighbours.misbehaving(self.random.choice(NEIGHBOURS), replica.port, "bad-token"):
                    await asyncio.sleep(0.3)
            elif fault == "store":
                await asyncio.to_thread(self.rename_table, "runs", "away")
                await asyncio.sleep(0.5)
                await asyncio.to_thread(self.rename_table, "away", "runs")
            else:
                await self.signal(replica, self.random.choice(VICTIMS), fault)
            await asyncio.sleep(0.15)

    def rename_table(self, old, new):
        with contextlib.closing(sqlite3.connect(self.folder / "store.db", timeout=30)) as store:
            store.execute("PRAGMA legacy_alter_table = ON")
            store.execute(f"ALTER TABLE {old} RENAME TO {new}")

    async def signal(self, replica, name, fault):
        for process in replica.usage.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                self.pids.add(process)
                if f'"name": "{name}"' in " ".join(process.cmdline()):
                    process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
                    if fault == "pause":
                        await asyncio.sleep(0.4)
                        process.resume()

    async def vanish(self, replica, new):
        host = await HttpHost(replica.port, new, "good-token").greet()
        calls = [asyncio.create_task(host.call(f"{STEADY}_sleep", seconds=0.2)) for _ in range(4)]
        await asyncio.sleep(0.08)
        host.vanish()
        await asyncio.gather(*calls, return_exceptions=True)

    def made_by(self, tool):
        """For each word, the servers that took a call with it."""
        made = {}
        for line in journal(self.folder / "journal", "call", tool):
            if word := json.loads(line[line.index("{") :]).get("text"):
                made.setdefault(word, []).append(line.split()[0])
        return made

    def check_writes(self):
        made = self.made_by("change")
        for word, answer in self.writes.items():
            servers = made.get(word, [])
            if answer.startswith("changed by "):
                assert servers == [answer.removeprefix("changed by ")], f"a write was lost or repeated: {servers}"
            elif answer.startswith("Outcome unknown"):
                assert len(servers) <= 1 and all(f"reached {name}." in answer for name in servers), (answer, servers)
            else:
                assert not servers, f"a write was made, and its caller was told: {answer}"
        assert self.made_by("count") == {word: [STEADY] for word in self.posts}, "a run's write was lost or repeated"

    async def settled(self):
        """Memory and descriptors of the first replica, once every server answers again and old processes have gone."""
        async with asyncio.timeout(90):
            for replica in self.replicas:
                probe = HttpHost(replica.port, True, "good-token")
                for name in VICTIMS:
                    while (await probe.call(f"{name}_count")).get("isError"):
                        await asyncio.sleep(0.2)
                while len(replica.usage.children()) != len(VICTIMS) + 3:  # With the other two, and the watchdog.
                    await asyncio.sleep(0.1)
                probe.vanish()
        await asyncio.sleep(1)
        usage = self.replicas[0].usage
        # The store's pool keeps as many connections as it last needed, up to its size.
        pooled = sum("store.db" in file.path for file in usage.open_files())
        return usage.memory_info().rss / 1e6, usage.num_fds() - pooled


async def run(calls):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = {"http": True, "new": True, "token": "good-token", "folder": folder}
        async with (
            serving("hub", config_of(folder), **options) as one,
            serving("hub", config_of(folder), **options) as two,
        ):
            state = Run([one, two], folder)
            for number, replica in enumerate(state.replicas):
                state.posts.append(f"first{number}")
                await replica.call("post", prompt=state.posts[-1])
            levels = []
            for state.calls in (calls * 2 // 5, calls):  # The first part is the warm-up that growth is measured from.
                await asyncio.gather(state.harm(), *map(state.call, range(HOSTS)))
                levels.append(await state.settled())
            for replica in state.replicas:
                state.pids.update(replica.usage.children(recursive=True))
                replica.usage.terminate()
            _, left = await asyncio.to_thread(psutil.wait_procs, state.pids, 10)
            alive = [process for process in left if process.status() != psutil.STATUS_ZOMBIE]
            assert not alive, "a process was left over"
        state.check_writes()
    memory, descriptors = (after - before for before, after in zip(*levels, strict=True))
    assert memory < 10 and descriptors <= 2, f"the hub grew by {memory} MB and {descriptors} descriptors"
    what = f"{calls:,} calls to two replicas under {state.faults.total()} faults"
    return [
        Row(f"{what}: memory gained", "MB", memory, limit=10),
        Row(f"{what}: descriptors gained", "", descriptors, limit=2),
    ]


def measure(quick):
    return uvloop.run(run(10_000 if quick else 100_000))
