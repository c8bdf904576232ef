"""The known mappings, held against the real packages."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from requisite_hub.namespace.known import known_capabilities
from tests.namespace import known_scene as scene
from tests.support.node import _once, node_env, npm
from tests.support.services import needs

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("known servers")]

NPM = [
    "--ignore-scripts",  # Or fetcher-mcp would download a browser.
    "@brave/brave-search-mcp-server@2.1.4",
    "tavily-mcp@0.2.22",
    "exa-mcp-server@3.4.1",
    "firecrawl-mcp@3.26.0",
    "mcp-searxng@2.4.0",
    "fetcher-mcp@0.3.9",
    "time-mcp@1.0.6",
]
PYPI = [
    "duckduckgo-mcp-server==0.7.0",
    "markitdown-mcp==0.0.1a8",
    "mcp-server-fetch==2026.10.24",
    "mcp-server-time==2026.10.19",
    "casual-mcp-server-weather==1.0.2",
]
OLD_PYPI = ["mcp-weather-server==0.6.1", "mcp<2"]
ARGUMENTS = {
    "internet_search": {"query": "otters & kelp", "limit": 7},
    "fetch": {"url": scene.PAGE},
    "weather": {"city": "Oslo"},
    "time": {"timezone": "Asia/Tokyo"},
}


def serving(capability):
    return [source.package for source in known_capabilities()[capability].sources if source.package]


def programs(name, packages):
    def install(folder):
        subprocess.run(
            [sys.executable, "-m", "uv", "venv", "-q", "--clear", "-p", sys.executable, folder / "env"], check=True
        )
        subprocess.run(
            [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", folder / "env", *packages], check=True
        )

    return _once(name, packages, install) / "env" / "bin"


def browsers(modules, folder):
    """Put the system's Chromium where Playwright looks for its own."""
    chromium = needs(shutil.which("chromium"), "needs Chromium")
    listed = json.loads((modules / "playwright-core" / "browsers.json").read_text())["browsers"]
    revision = next(browser["revision"] for browser in listed if browser["name"] == "chromium-headless-shell")
    for place in ("chrome-linux/headless_shell", "chrome-headless-shell-linux64/chrome-headless-shell"):
        link = folder / f"chromium_headless_shell-{revision}" / place
        link.parent.mkdir(parents=True)
        link.symlink_to(chromium)
    return str(folder)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    isolated = ["unshare", "--map-root-user", "--net", "--mount"]
    works = shutil.which("unshare") and subprocess.run([*isolated, "true"]).returncode == 0
    needs(works, "needs network namespaces")
    folder = tmp_path_factory.mktemp("known")
    modules, new, old = npm("known-node", NPM), programs("known-python", PYPI), programs("known-old-python", OLD_PYPI)

    def node(program, **env):
        return {"command": str(modules / ".bin" / program), "env": env}

    servers = {
        "@brave/brave-search-mcp-server": node("brave-search-mcp-server", BRAVE_API_KEY="made-up"),
        "tavily-mcp": node("tavily-mcp", TAVILY_API_KEY="made-up"),
        "exa-mcp-server": node("exa-mcp-server", EXA_API_KEY="made-up"),
        "firecrawl-mcp": node("firecrawl-mcp", FIRECRAWL_API_KEY="made-up", FIRECRAWL_API_URL=scene.HERE),
        "mcp-searxng": node("mcp-searxng", SEARXNG_URL=scene.HERE),
        "fetcher-mcp": node("fetcher-mcp", PLAYWRIGHT_BROWSERS_PATH=browsers(modules, folder / "browsers")),
        "time-mcp": node("time-mcp"),
        # With Node.js on its path, it would try to install packages at its first call.
        "mcp-server-fetch": {
            "command": str(new / "mcp-server-fetch"),
            "args": ["--allow-private-ips"],
            "env": {"PATH": str(new)},
        },
        "mcp-weather-server": {"command": str(old / "python"), "args": ["-m", "mcp_weather_server"]},
    }
    for package in ("duckduckgo-mcp-server", "markitdown-mcp", "mcp-server-time", "casual-mcp-server-weather"):
        servers[package] = {"command": str(new / package)}
    calls = {package: [item for item in ARGUMENTS.items() if package in serving(item[0])] for package in servers}
    (folder / "servers.json").write_text(json.dumps(servers))
    (folder / "calls.json").write_text(json.dumps(calls))
    path = os.pathsep.join([node_env()["PATH"], "/usr/sbin"])
    env = {"PATH": path, "HOME": str(folder), "REQUISITE_HUB_HOME": str(folder / "home"), "PYTHONPATH": str(Path.cwd())}
    subprocess.run([*isolated, sys.executable, scene.__file__, folder], env=env, check=True)
    return json.loads((folder / "report.json").read_text())


def answer(report, package, capability):
    row = report[f"{package} {capability}"]
    assert not row["error"] and row["source"].startswith("mine."), row
    return row


@pytest.mark.parametrize("package", serving("internet_search"))
def test_every_search_server_gives_the_same_hits(report, package):
    row = answer(report, package, "internet_search")
    assert row["structured"]["results"] == scene.HITS and json.loads(row["text"]) == row["structured"]
    assert any("otters & kelp" in asked.values() for asked in row["sent"])


@pytest.mark.parametrize("package", sorted({*serving("internet_search")} - {"duckduckgo-mcp-server"}))
def test_finding_nothing_is_an_answer(report, package):
    empty = report[f"{package} internet_search"]["nothing"]
    assert (empty["error"], empty["structured"]["results"]) == (False, []), empty


@pytest.mark.parametrize(
    ("capability", "package"), [(name, package) for name in ("internet_search", "weather") for package in serving(name)]
)
def test_an_outage_of_a_servers_service_moves_the_call_on(report, capability, package):
    outage = report[f"{package} {capability}"]["outage"]
    assert outage["error"] and f"{capability}.{capability}" in (outage["source"] or outage["text"]), outage


@pytest.mark.parametrize("package", serving("fetch"))
def test_every_fetch_server_gives_the_page_and_none_a_file(report, package):
    row = answer(report, package, "fetch")
    page = row["structured"]
    assert page["url"] == scene.PAGE
    assert " ".join(page["markdown"].split()) in (scene.WORDS.strip(), f"Otters {scene.WORDS.strip()}")
    assert row["file"]["error"] and row["file"]["source"] is None


@pytest.mark.parametrize("package", serving("internet_search"))
def test_no_hit_is_lost_or_given_another_address(report, package):
    row = answer(report, package, "internet_search")
    assert row["untidy"]["structured"]["results"] == scene.UNTIDY
    assert has_moved_on(row["long"]) or row["long"]["structured"]["results"] == scene.LONG


def has_moved_on(outcome):
    return not (outcome["source"] or "").startswith("mine.")


def test_blocked_engines_do_not_pass_for_an_empty_web(report):
    assert has_moved_on(report["mcp-searxng internet_search"]["blocked"])


@pytest.mark.parametrize("package", serving("fetch"))
def test_a_failure_does_not_pass_for_the_page(report, package):
    row = answer(report, package, "fetch")
    assert "Otters hold hands" in row["spaced"]["structured"]["markdown"]
    assert row["gone"]["error"] or package in ("fetcher-mcp", "tavily-mcp")  # Neither is told the status here.
    for outcome in (row["blank"], row["past the end"]):
        assert has_moved_on(outcome) or "<error>" not in outcome["structured"]["markdown"]


@pytest.mark.parametrize("package", serving("weather"))
def test_every_weather_server_gives_the_same_figures(report, package):
    now = answer(report, package, "weather")["structured"]["now"]
    assert (now["temperature"], now["humidity_percent"], now["wind_speed"], now["conditions"]) == (
        -3.5,
        81,
        12,
        "Overcast",
    )


@pytest.mark.parametrize("package", serving("time"))
def test_every_time_server_gives_the_time_in_the_zone(report, package):
    from datetime import datetime
    from zoneinfo import ZoneInfo

    told = answer(report, package, "time")["structured"]
    zone = ZoneInfo("Asia/Tokyo")
    assert told["timezone"] == "Asia/Tokyo"
    assert (
        abs((datetime.now(zone) - datetime.fromisoformat(told["datetime"]).replace(tzinfo=zone)).total_seconds()) < 1000
    )
