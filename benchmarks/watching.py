"""What each way of watching adds to a call, in CPU time of the whole process, background writing included."""

import asyncio
import json
import socket
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row
from requisite_hub import Hub, Permission, tool
from requisite_hub._runtime import portal


@tool(permission=Permission.READ_ONLY)
async def echo(text: str) -> str:
    return text


def microseconds(config, calls, *, pages=False):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "hub.json").write_text(json.dumps(config | {"dashboard": {"secret": "s" * 16}}))
        with Hub.from_file(path) as hub:
            hub.add(echo)
            if pages:
                hub.asgi()
            tools = hub.requires()

            async def round_of_calls():
                started = time.process_time()
                for number in range(calls):
                    assert (await tools.acall("echo", text="hello")).text == "hello"
                    if number % 100 == 0:
                        await asyncio.sleep(0)
                await asyncio.sleep(0.1)
                return (time.process_time() - started) / calls * 1e6

            best = min(portal.run(round_of_calls()) for _ in range(5))
        if "audit" in config:
            assert (Path(folder) / "audit.jsonl").read_bytes().count(b"\n") == 5 * calls
        return best


def measure(quick):
    calls, audit = 3000 if quick else 10_000, {"path": "audit.jsonl"}
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cases = {
            "metrics and the dashboard": ({}, True),
            "those and the audit log": ({"audit": audit}, True),
            "the audit log with arguments": ({"audit": audit | {"arguments": True}}, False),
            "a broker that never answers": ({"events": f"redis://127.0.0.1:{silent.getsockname()[1]}"}, False),
        }
        for name, (config, pages) in cases.items():
            plain = microseconds({}, calls)  # Beside each, as the machine's own speed drifts by more than they add.
            yield Row(f"Added to a call by {name}", "µs", microseconds(config, calls, pages=pages) - plain)
