"""Fifteen published servers, as someone who uses a host a good deal might have them. Run them without a network."""

import shutil

from tests.support.node import npm, python_program
from tests.support.services import needs

_NPM = [
    "@playwright/mcp@0.0.88",
    "chrome-devtools-mcp@1.17.0",
    "@modelcontextprotocol/server-memory@2026.8.31",
    "@modelcontextprotocol/server-sequential-thinking@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-github@2025.4.8",
    "@notionhq/notion-mcp-server@2.5.2",
    "@brave/brave-search-mcp-server@2.1.4",
    "@upstash/context7-mcp@4.7.1",
]


def fifteen_servers(folder):
    """Their entries, for a host that has Node 22 on its PATH. `folder` is a git repository for them to work in."""
    programs = npm("fifteen", _NPM) / ".bin"
    chromium = needs(shutil.which("chromium"), "needs Chromium")
    browser = ["--headless", "--isolated"]
    quiet = ["--no-usage-statistics", "--no-performance-crux"]
    no_windows = ["--enable-web-dashboard", "false", "--enable-gui-log-window", "false"]
    lines = {
        "playwright": [programs / "playwright-mcp", *browser, "--no-sandbox", "--executable-path", chromium],
        "chrome-devtools": [programs / "chrome-devtools-mcp", *browser, *quiet, "--executablePath", chromium],
        "memory": [programs / "mcp-server-memory"],
        "sequential-thinking": [programs / "mcp-server-sequential-thinking"],
        "filesystem": [programs / "mcp-server-filesystem", folder],
        "everything": [programs / "mcp-server-everything"],
        "github": [programs / "mcp-server-github"],
        "notion": [programs / "notion-mcp-server"],
        "brave-search": [programs / "brave-search-mcp-server", "--brave-api-key", "dummy-brave-key"],
        "context7": [programs / "context7-mcp"],
        "git": [python_program("mcp-server-git"), "--repository", folder],
        "fetch": [python_program("mcp-server-fetch", "fetch", ["mcp-server-fetch==2026.10.24"])],
        "sqlite": [
            python_program("mcp-server-sqlite", "sqlite", ["mcp-server-sqlite==2025.4.25", "mcp<2"]),
            *("--db-path", folder / "data.db"),
        ],
        "markitdown": [python_program("markitdown-mcp", "markitdown", ["markitdown-mcp==0.0.1a8"])],
        "serena": [python_program("serena", "serena", ["serena-agent==2.1.0"]), "start-mcp-server", *no_windows],
    }
    return {name: {"command": str(line[0]), "args": list(map(str, line[1:]))} for name, line in lines.items()}
