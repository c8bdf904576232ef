"""A seeded run of mixed calls while servers are killed, frozen and reconfigured, and hosts vanish.

It raises on a wrong or crossed reply, a write made twice, a failed read, a leftover process, or growth.
The seed fixes the calls and the faults; how they interleave is up to the machine.
"""

import asyncio
import contextlib
import json
import random
import signal
import tempfile
from collections import Counter
from pathlib import Path

import psutil
import uvloop

from benchmarks.harness import Row
from benchmarks.load import HttpHost, serving
from tests.support.hubs import journal, server

SEED, HOSTS, CALLS_BETWEEN_FAULTS = 20270102, 16, 400
VICTIMS, STEADY = ("first", "second"), "steady"
"""The last source is never harmed, so every read has a healthy one."""


def config_of(log, generation=0):
    def entry(name, **settings):
        return server(name, journal=log, settings={"env": {"GENERATION": generation * (name != STEADY)}, **settings})

    names = (*VICTIMS, STEADY)
    return {
        "mcpServers": {name: entry(name, timeout=30 if name == STEADY else 0.3) for name in names},
        "capabilities": {
            kind: {"sources": [f"{name}.{tool}" for name in names]}
            for kind, tool in (("read", "echo"), ("write", "change"))
        },
        "limits": {"session_idle": 5},
    }


class Run:
    def __init__(self, first, log, calls):
        self.first, self.log, self.calls = first, log, calls
        self.made, self.writes, self.faults, self.pids = 0, {}, Counter(), set()

    async def call(self, number):
        random_, host = random.Random(SEED + number), await HttpHost(self.first.port, new=number % 2).greet()
        while self.made < self.calls:
            self.made += 1
            word = f"w{self.made}"
            if random_.random() < 0.7:
                word += "x" * random_.choice([0, 0, 0, 50_000])
                result = await host.call("read", text=word)
                assert result["content"][0]["text"] == word, f"a read failed or was crossed: {result!s:.500}"
            else:
                result = await host.call("write", text=word)
                self.writes[word] = answer = result["content"][0]["text"]
                assert answer.startswith(("changed by ", "Outcome unknown")), answer
        host.vanish()

    async def harm(self):
        random_, last = random.Random(SEED), 0
        while self.made < self.calls:
            await asyncio.sleep(0.02)
            if self.made - last < CALLS_BETWEEN_FAULTS:
                continue
            last, fault = self.made, random_.choice(["kill", "freeze", "pause", "reconfigure", "vanish"])
            self.faults[fault] += 1
            if fault == "reconfigure":
                self.first.config.write_text(json.dumps(config_of(self.log, self.faults[fault])))
            elif fault == "vanish":
                await self.vanish(new=random_.random() < 0.5)
            else:
                await self.signal(random_.choice(VICTIMS), fault)
            await asyncio.sleep(0.15)

    async def signal(self, name, fault):
        for process in self.first.usage.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                self.pids.add(process)
                if f'"name": "{name}"' in " ".join(process.cmdline()):
                    process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
                    if fault == "pause":
                        await asyncio.sleep(0.4)
                        process.resume()

    async def vanish(self, new):
        host = await HttpHost(self.first.port, new).greet()
        calls = [asyncio.create_task(host.call(f"{STEADY}_sleep", seconds=0.2)) for _ in range(4)]
        await asyncio.sleep(0.08)
        host.vanish()
        await asyncio.gather(*calls, return_exceptions=True)

    def check_writes(self):
        made = Counter()
        for line in journal(self.log, "call", "change"):
            name, word = line.split()[0], json.loads(line[line.index("{") :])["text"]
            made[word] += 1
            assert self.writes[word] == f"changed by {name}" or f"reached {name}." in self.writes[word], line
        assert max(made.values()) == 1, "a write was made twice"
        assert all(made[word] for word, answer in self.writes.items() if answer.startswith("changed")), (
            "a write was lost"
        )

    async def settled(self):
        """Memory and descriptors, once every server answers again and the old processes have gone."""
        probe, usage = HttpHost(self.first.port, new=True), self.first.usage
        async with asyncio.timeout(90):
            for name in VICTIMS:
                while (await probe.call(f"{name}_count")).get("isError"):
                    await asyncio.sleep(0.2)
            while len(usage.children()) != len(VICTIMS) + 2:  # With the steady one and the watchdog.
                await asyncio.sleep(0.1)
        probe.vanish()
        await asyncio.sleep(1)
        return usage.memory_info().rss / 1e6, usage.num_fds()


async def run(calls):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "journal")
        async with serving("hub", config_of(log), http=True, new=True) as first:
            state, levels = Run(first, log, 0), []
            for state.calls in (calls // 5, calls):  # The first fifth is the warm-up that growth is measured from.
                await asyncio.gather(state.harm(), *map(state.call, range(HOSTS)))
                levels.append(await state.settled())
            state.pids.update(first.usage.children(recursive=True))
            first.usage.terminate()
            _, left = await asyncio.to_thread(psutil.wait_procs, state.pids, 5)
            assert not [process for process in left if process.status() != psutil.STATUS_ZOMBIE], (
                "a process was left over"
            )
        state.check_writes()
    memory, descriptors = (after - before for before, after in zip(*levels, strict=True))
    assert memory < 10 and descriptors <= 2, f"the hub grew by {memory} MB and {descriptors} descriptors"
    what = f"{calls:,} calls under {state.faults.total()} faults"
    return [
        Row(f"{what}: memory gained", "MB", memory, limit=10),
        Row(f"{what}: descriptors gained", "", descriptors, limit=2),
    ]


def measure(quick):
    return uvloop.run(run(10_000 if quick else 100_000))
