"""A busy hub with something to show in every view. `python -m tests.support.dashboard_demo` renews the screenshot."""

import contextlib
import os
import random
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.hubs import http_hub, server, write_config
from tests.support.watching import TOKENS, client

MODULE = """
import asyncio
from requisite_hub import Agent, Map, Workflow
from requisite_hub.core.usage import Usage
from requisite_hub.testing import ScriptedModel, call
from requisite_hub.workflows.steps import Call

def model(*turns):
    def slowly(turn):
        async def take(request):
            await asyncio.sleep(0.25)
            return turn
        return take
    return ScriptedModel(*map(slowly, turns), usage=Usage(1840, 126), cost_usd=0.0037)

def read(page: str) -> str:
    if page == "pricing.md":
        raise ValueError("The page has no text.")
    return f"Read {page}."

def setup(hub):
    turns = call("weather", city="Tromsø"), call("search", query="packing", then="fail"), "Wool, a shell and a torch."
    hub.add(Agent("packer", model=model(*turns)).requires("weather", "search"))
    merge = call("github_merge_pull", repo="acme/site", number=482, method="squash")
    turns = call("github_get_issue", repo="acme/site", number=482), merge, "Merged."
    hub.add(Agent("release", model=model(*turns), durable=True, wait=2).requires("github"))
    digest = Workflow("digest", durable=True, input={"pages": {"type": "array", "items": {"type": "string"}}})
    hub.add(digest.add(Map(read, over="{pages}", on_error="collect")))
    schedule = {"cron": "0 2 * * *", "timezone": "Europe/Oslo", "caller": "root"}
    hub.add(Workflow("nightly", durable=True, schedule=schedule).add(Call("weather", city="Oslo")))
"""


def _tool(description, *, hints=None, **properties):
    schema = {name: {"type": kind} for name, kind in properties.items()}
    return {
        "description": description,
        "inputSchema": {"type": "object", "properties": schema, "required": list(schema)[:1]},
        "annotations": hints or {"readOnlyHint": True},
    }


GITHUB = {
    "get_issue": _tool("Reads an issue or a pull request, with its comments.", repo="string", number="integer"),
    "list_commits": _tool("Lists the commits of a branch, the latest first.", repo="string", branch="string"),
    "search_code": _tool("Finds code in all the repositories that you can read.", query="string"),
    "merge_pull": _tool(
        "Merges a pull request.", hints={"destructiveHint": True}, repo="string", number="integer", method="string"
    ),
}


@contextlib.contextmanager
def demo_hub(folder):
    (folder / "demo.py").write_text(MODULE, "utf-8")
    forecast = {"current": _tool("Gives the weather in a city now.", city="string")}
    servers = {
        "acme": {"command": "acme-mcp", "env": {"KEY": "${ACME_KEY}"}},
        "meteo": server("meteo", only=True, tools=forecast),
        "gh-cloud": server("gh-cloud", only=True, tools=GITHUB),
        "gh-local": server("gh-local", only=True, tools=GITHUB),
        "wiki": server("wiki", tools={"search": _tool("Searches the team's wiki.", query="string", then="string")}),
    }
    capabilities = {
        "weather": {"sources": [{"tool": "acme.forecast", "priority": 10}, "meteo.current"]},
        "github": {"sources": ["gh-cloud.*", "gh-local.*"]},
        "search": {"sources": ["wiki.search"]},
    }
    tokens = {name: {"token": token, "profile": "admin" if name == "root" else None} for name, token in TOKENS.items()}
    team = {"profiles": {"admin": {"admin": True}}, "auth": {"tokens": tokens}}
    config = write_config(folder, mcpServers=servers, capabilities=capabilities, modules="demo.py", **team)
    with http_hub(config) as hub:
        client(hub, "bob").call("digest", pages=["index.md", "pricing.md", "faq.md", "about.md"])
        client(hub, "ada").call("packer", prompt="What should I pack for Tromsø in March?")
        client(hub, "bob").call("release", prompt="Release pull request 482.")
        yield hub


def make_calls(hub, name, amount, pause=0.0):
    chance = random.Random(name)
    host = client(hub, name)
    for _ in range(amount):
        tool, arguments = chance.choice(
            [
                *[("weather", {"city": "Oslo"})] * 8,
                *[("github_get_issue", {"repo": "acme/site", "number": 7})] * 6,
                *[("wiki_sleep", {"seconds": chance.lognormvariate(-2.6, 0.8)})] * 5,
                ("search", {"query": "leave", "then": "fail"}),
            ]
        )
        host.call(tool, **arguments)
        time.sleep(chance.uniform(0, pause))


def _renew_screenshot(folder):
    from playwright.sync_api import sync_playwright

    from tests.support.browser import after_an_update, open_page, point_away

    os.environ["REQUISITE_HUB_HOME"] = str(folder / "home")
    with demo_hub(folder) as hub, sync_playwright() as playwright, ThreadPoolExecutor() as pool:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 900}, device_scale_factor=1.5, locale="en-GB")
        open_page(page, hub, as_="root", unlocked=True)
        point_away(page)
        list(pool.map(lambda name: make_calls(hub, name, 50, 0.5), ("ada", "bob")))
        after_an_update(page)
        page.screenshot(path=sys.argv[1] if sys.argv[1:] else "docs/dashboard.png", full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        _renew_screenshot(Path(temporary))
