"""Tool search through the hub, on made-up catalogs."""

import random
import tempfile
import time
from itertools import cycle

from benchmarks.harness import Row, median_ms
from requisite_hub import Hub, Result, Tool
from requisite_hub._runtime import portal
from requisite_hub.knowledge import local
from tests.support.hubs import write_config

VERBS = ["get", "list", "create", "delete", "update", "search", "move", "export", "compare", "archive"]
THINGS = """invoice ticket branch message calendar image report customer order playlist dashboard cluster secret
shipment contract recipe lesson patient flight sensor"""
OWNERS = """sales legal design support finance travel school clinic garden studio factory library museum harbour
bakery theatre airline bank farm mine hotel prison zoo court lab"""


class Idle(Tool):
    def __init__(self, verb, thing, owner):
        self.definition = {
            "name": f"{owner}_{verb}_{thing}",
            "description": f"Use this to {verb} one {thing} that belongs to the {owner} team, given its id.",
            "inputSchema": {"type": "object", "properties": {"id": {"type": "string", "description": "Which one."}}},
        }

    async def call(self, arguments, context):
        return Result.of_text("")


def measure(quick):
    every = [(verb, thing, owner) for verb in VERBS for thing in THINGS.split() for owner in OWNERS.split()]
    random.Random(1).shuffle(every)
    for embeddings in ("off", "fastembed") if local.installed() and not quick else ("off",):
        for count in (10, 5000):
            with tempfile.TemporaryDirectory() as folder:
                config = write_config(folder, profiles={"s": {"search": True}}, tool_search={"embeddings": embeddings})
                with Hub.from_file(config, profile="s") as hub:
                    yield from _rows(hub, every[:count], "keywords" if embeddings == "off" else "hybrid")


def _rows(hub, catalog, ranking):
    portal.apply(
        lambda: hub.engine.local.publish("python", {tool.name: tool for tool in (Idle(*each) for each in catalog)})
    )
    started, wanted = time.perf_counter(), cycle(catalog)
    tools = hub.requires()
    while tools.call("hub_search", query="ready").meta["requisite-hub/ranking"] != ranking:
        assert not hub.status()["problems"], hub.status()["problems"]
        time.sleep(0.2)
    if ranking == "keywords":
        yield Row(f"tool search, {len(catalog):,} tools, first search", "ms", (time.perf_counter() - started) * 1000)

    def search():
        verb, thing, owner = next(wanted)
        found = tools.call("hub_search", query=f"Please {verb} the {thing} for {owner}", limit=10).structured["tools"]
        assert f"{owner}_{verb}_{thing}" in [tool["name"] for tool in found]

    yield Row(f"tool search, {len(catalog):,} tools, {ranking}", "ms", median_ms(search), limit=20)
