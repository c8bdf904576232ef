"""Writes a full run's figures into docs/performance.md, and draws its chart."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
CHARTED = re.compile(
    r"^(stdio: (calls|one call|list)|HTTP(, .*)?: calls|An? .*Python tool|Start to|.*\bturn\b.*\b10 turns)"
)
PEERS = ("mcp", "fastmcp", "pydantic-ai-slim", "openai-agents", "langgraph", "dbos")


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _line(row):
    peers = ", ".join(f"{name} {_number(value)}" for name, value in row.peers.items())
    target = f"{row.limit:g} {row.unit}" if row.limit is not None else f"{row.target:.2g}×" if row.target else ""
    ratio = f"{_number(row.ratio)}×" if row.peers else ""
    target += " **missed**" if row.met is False else ""
    return f"| {row.what} | {_number(row.ours)} {row.unit} | {peers} | {ratio} | {target} |"


def _machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in PEERS)
    cores = f"{os.cpu_count()} cores ({named[1] if named else platform.machine()})"
    return f"{cores}, {platform.system()}, Python {platform.python_version()}; {versions}."


def write(results):
    """Replaces the section of each benchmark in `results`."""
    page = DOCS / "performance.md"
    method, *earlier = page.read_text("utf-8").split("\n### ")
    sections = dict(section.split("\n", 1) for section in earlier)
    for name, rows in results.items():
        sections[name] = "\n".join(
            ["", "| Measure | Hub | Beside | Better by | Target |", "|---|---|---|---|---|", *map(_line, rows), ""]
        )
    method = re.sub(r"Measured on .*", lambda _: f"Measured on {_machine()}", method)
    ordered = sorted(sections.items(), key=lambda section: (section[0] != "relay", section[0]))
    page.write_text(method + "".join(f"\n### {name}\n{text}" for name, text in ordered), "utf-8")
    if {"relay", "agents"} <= results.keys():
        _draw([row for name in ("relay", "agents") for row in results[name] if CHARTED.match(row.what)])


def _draw(rows):
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "hub"}
    figure = Figure((8, 0.32 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row.what for row in rows], [row.ratio for row in rows], color="#3b6fd4")
    axes.bar_label(bars, [f"{_number(row.ratio)}×" for row in rows], padding=4)
    axes.plot(
        [row.target for row in rows], range(len(rows)), "|", color="#d98324", markersize=14, mew=2, label="target"
    )
    axes.set_xlabel("times better than the faster peer")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})
