"""The hosts whose files the hub knows, and where they keep them."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


def _application_folder() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    if sys.platform == "win32":
        return _folder("APPDATA", "AppData/Roaming")
    return _folder("XDG_CONFIG_HOME", ".config")


def _folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual)


def _desktop_file() -> Path:
    # The Store's build of the application sees a folder of its own in place of %APPDATA%.
    packaged = _folder("LOCALAPPDATA", "AppData/Local").glob("Packages/Claude_*/LocalCache/Roaming/Claude")
    return next(packaged, _application_folder() / "Claude") / "claude_desktop_config.json"


@dataclass(frozen=True)
class KnownHost:
    name: str
    title: str
    user_file: Callable[[], Path]
    project_file: str | None
    key: str = "mcpServers"
    tool_limit: int | None = None
    """How many tools it hands to a model."""

    def file(self, project: Path | None = None) -> Path:
        return project / self.project_file if project and self.project_file else self.user_file()

    def rule_files(self, project: Path | None = None) -> list[Path]:
        """Where it saves which tools are allowed and denied: for a project, or else for the user."""
        if self is CLAUDE_CODE:
            folder = project / ".claude" if project else _folder("CLAUDE_CONFIG_DIR", ".claude")
            return [folder / "settings.json", folder / "settings.local.json"]
        if self is CURSOR:
            folder = (project or Path.home()) / ".cursor"
            return [folder / "permissions.json", folder / ("cli.json" if project else "cli-config.json")]
        return []


CLAUDE_DESKTOP = KnownHost("claude-desktop", "Claude Desktop", _desktop_file, None)
CLAUDE_CODE = KnownHost(
    "claude-code", "Claude Code", lambda: _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json", ".mcp.json"
)
CURSOR = KnownHost("cursor", "Cursor", lambda: Path.home() / ".cursor/mcp.json", ".cursor/mcp.json", tool_limit=80)
VSCODE = KnownHost(
    "vscode", "VS Code", lambda: _application_folder() / "Code/User/mcp.json", ".vscode/mcp.json", "servers", 128
)
CODEX = KnownHost(
    "codex", "Codex", lambda: _folder("CODEX_HOME", ".codex") / "config.toml", ".codex/config.toml", "mcp_servers"
)
HOSTS = {host.name: host for host in (CLAUDE_DESKTOP, CLAUDE_CODE, CURSOR, VSCODE, CODEX)}
