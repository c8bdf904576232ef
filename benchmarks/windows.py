"""The memory of three Claude Code windows on fifteen servers, before and after `install`, and a first call's cost.

Memory is the PSS of all that the windows have started, with nothing called. Everything runs without a network.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness import Row
from tests.support.fifteen_servers import fifteen_servers
from tests.support.hubs import HUB, running
from tests.support.raw import RawStdio
from tests.support.real_hosts import environment, without_network

WINDOWS = 3
OPEN_WINDOW = ["claude", "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
"""It starts its servers, and then waits for a prompt that never comes."""


def started_by(windows):
    return [child for window in windows for child in psutil.Process(window.pid).children(recursive=True)]


def megabytes(expected):
    """Opens the windows, and waits until they have this many processes and those have come to rest."""
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        windows = [stack.enter_context(running(OPEN_WINDOW, **pipes)) for _ in range(WINDOWS)]
        deadline, before = time.monotonic() + 480, None
        while True:
            time.sleep(4)
            assert time.monotonic() < deadline, f"{len(started_by(windows))} of {expected} processes started"
            with contextlib.suppress(psutil.NoSuchProcess):
                children = started_by(windows)
                spent = sum(sum(child.cpu_times()[:2]) for child in children)
                if len(children) >= expected and before is not None and abs(spent - before) < 0.2:
                    break
                before = spent
        total = sum(child.memory_full_info().pss for child in children) / 1e6
    for child in psutil.wait_procs(children, 10)[1]:
        child.kill()
    return total


def first_call_ms(entry, tool, *, timed_from_launch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with running([entry["command"], *entry["args"]], env=os.environ | entry.get("env", {}), **pipes) as process:
        host = RawStdio(process).greet()
        if not timed_from_launch:
            assert tool in host.tools()
            time.sleep(1)
            start = time.perf_counter()
        assert "entities" in host.text(tool)
        return (time.perf_counter() - start) * 1000


def without_a_network(runs):
    path = Path.home() / ".claude.json"
    servers = json.loads(path.read_text())["mcpServers"]
    figures = {"no hub": megabytes(WINDOWS * len(servers))}
    done = subprocess.run([*HUB, "install", "claude-code", "--yes"], capture_output=True, text=True)
    installed = json.loads(path.read_text())["mcpServers"]
    assert list(installed) == ["hub"], done.stdout[-4000:] + done.stderr
    figures["hub"] = [megabytes(WINDOWS) for _ in range(runs)]
    pairs = [
        (
            first_call_ms(installed["hub"], "memory_read_graph", timed_from_launch=False),
            first_call_ms(servers["memory"], "read_graph", timed_from_launch=True),
        )
        for _ in range(2 * runs + 1)
    ]
    figures["added"] = statistics.median(through_hub - direct for through_hub, direct in pairs)
    return figures


def measure(quick):
    runs = 1 if quick else 10
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        project = home / "project"
        subprocess.run(["git", "init", "-q", project], check=True)
        servers = fifteen_servers(project)
        if quick:
            servers = {name: servers[name] for name in ("memory", "git")}
        (home / ".claude.json").write_text(json.dumps({"mcpServers": servers}))
        env = environment(home) | {"MCP_TIMEOUT": "400000", "PYTHONPATH": str(Path(__file__).parents[1])}
        command = without_network([sys.executable, "-m", "benchmarks.windows", runs])
        figures = json.loads(subprocess.check_output(command, env=env, cwd=project))
    what = f"Three windows on {len(servers)} servers, nothing called: the most of {runs} runs"
    yield Row(what, "MB", max(figures["hub"]), {"no hub": figures["no hub"]}, target=None if quick else 15)
    yield Row("The same, against its fixed limit", "MB", max(figures["hub"]), limit=150)
    yield Row("A first call, beyond the server's own start and answer", "ms", figures["added"], limit=50)


if __name__ == "__main__":
    del os.environ["PYTHONPATH"]  # The servers would inherit it.
    print(json.dumps(without_a_network(int(sys.argv[1]))))
