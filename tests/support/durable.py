"""What the tests of durable runs share: workflows on the test server, and hubs that die on cue."""

import json
import os
import signal

from requisite_hub._runtime import portal
from tests.support.hubs import cli, journal, server, write_config

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}, "elicitation": {}}


def step(tool, text, **arguments):
    return {"call": f"s_{tool}", "args": {"text": text, **arguments}}


def config_of(folder, steps, *, wait=45, server_settings=None, **more):
    """A durable workflow `job` on a server `s` that keeps a journal."""
    return {
        "mcpServers": {"s": server("s", journal=folder / "journal", settings=server_settings)},
        "workflows": {"job": {"steps": steps, "durable": True, "wait": wait}},
        **more,
    }


def write_job(folder, steps, **options):
    return write_config(folder, **config_of(folder, steps, **options))


def serving(hub):
    """Has a hub in this process take up its project's runs, as an application's lifespan does."""
    portal.run(hub.engine.start())
    portal.run(hub.engine.runner.runs.serve())
    return hub


def calls(folder, tool=None):
    """The text of each call that reached the server, by the server's own account."""
    lines = journal(folder / "journal", "call", *([tool] if tool else []))
    return [json.loads(line.split(" ", 4)[4]).get("text") for line in lines]


def runs_cli(config, *arguments):
    done = cli("runs", *arguments, "--config", config, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def setup(hub):
    """As a config's module: `kill -9` the hub at a point of the run whose prompt names that point.

    The points are `before-N` (step N has not begun), `inside-N` (the server has acted, and nothing is kept yet) and
    `sent-N` (step N has begun, and the call has not left). Each kills only the first hub to reach it.
    """
    from requisite_hub.agents.hooks import Hooks

    folder = hub.engine.config.folder

    def reach(point, text):
        prompt, _, number = text.rpartition(":")
        if prompt == f"{point}-{number}" and not (folder / prompt).exists():
            (folder / prompt).touch()
            os.kill(os.getpid(), signal.SIGKILL)

    class Killer(Hooks):
        async def before_tool(self, use):
            reach("sent", use.arguments.get("text", ""))

        async def after_tool(self, use, result):
            reach("inside", use.arguments.get("text", ""))
            last[use.context.run_id] = use.arguments.get("text", "")

    def finished(event):
        prompt, _, number = last.get(event.data["run"], ":-1").rpartition(":")
        reach("before", f"{prompt}:{int(number) + 1}")

    def started(event):
        if not (folder / "before-0").exists():  # That run comes first.
            reach("before", "before-0:0")

    last = {}
    hub.events.subscribe(started, "run_started")
    hub.add(Killer())
    hub.events.subscribe(finished, "step")
