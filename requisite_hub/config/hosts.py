"""The hosts whose files the hub knows, where they keep them, and how they treat a server."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HOST_VARIABLE = "REQUISITE_HUB_HOST"
"""In a host's entry for the hub: the labels, parted by `;`, that a server's `hosts` key is held against."""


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


def _zed_file() -> Path:
    if sys.platform == "win32":
        return _application_folder() / "Zed/settings.json"
    return _folder("XDG_CONFIG_HOME", ".config") / "zed/settings.json"


def _cline_file() -> Path:
    name = "settings/cline_mcp_settings.json"
    in_editor = _application_folder() / "Code/User/globalStorage/saoudrizwan.claude-dev" / name
    alone = _folder("CLINE_DIR", ".cline") / "data" / name
    return alone if alone.exists() else in_editor


def claude_folder() -> Path:
    """Returns the folder of the user's settings, subagents and skills in Claude Code."""
    return _folder("CLAUDE_CONFIG_DIR", ".claude")


@dataclass(frozen=True)
class KnownHost:
    name: str
    title: str
    user_file: Callable[[], Path]
    project_file: str | None
    key: str = "mcpServers"
    installs: bool = True
    """Whether `install` can edit its file. For the others it prints an entry to paste."""
    general_file: bool = False
    """Whether that file also holds the host's other settings, whose keys may look like the hub's."""
    capabilities: tuple[str, ...] = ()
    """What it offers a server. Without `elicitation`, the hub cannot ask its user anything."""
    passes_environment: bool = False
    """Whether a server gets the host's own environment, and not only a few variables."""
    timeout: float | None = None
    """The seconds that it gives a call, where that is longer than the hub's default."""
    tool_limit: int | None = None
    """How many tools it hands to a model."""
    defers_tools: bool = False
    """Whether it keeps definitions out of the model's context until its own search finds them."""

    def file(self, project: Path | None = None) -> Path:
        """Returns the file with the user's servers, or with a project's."""
        path = project / self.project_file if project and self.project_file else self.user_file()
        if self is OPENCODE and path.with_suffix(".jsonc").exists():
            return path.with_suffix(".jsonc")
        return path

    def rule_files(self, project: Path | None = None) -> list[Path]:
        """Returns the settings that say which tools are allowed and denied: a project's, or else the user's."""
        if self is CLAUDE_CODE:
            folder = project / ".claude" if project else claude_folder()
            return [folder / "settings.json", folder / "settings.local.json"]
        if self is CURSOR:
            folder = (project or Path.home()) / ".cursor"
            return [folder / "permissions.json", folder / ("cli.json" if project else "cli-config.json")]
        if self is OPENCODE:
            folders = [project, project / ".opencode"] if project else [self.user_file().parent]
            names = (
                ["opencode.json", "opencode.jsonc"] if project else ["config.json", "opencode.json", "opencode.jsonc"]
            )
            return [folder / name for folder in folders for name in names]
        if self is CONTINUE:
            return [] if project else [self.user_file().with_name("permissions.yaml")]
        return [self.file(project)] if self in (GEMINI, ZED) else []


CLAUDE_DESKTOP = KnownHost("claude-desktop", "Claude Desktop", _desktop_file, None)
CLAUDE_CODE = KnownHost(
    "claude-code",
    "Claude Code",
    lambda: _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json",
    ".mcp.json",
    capabilities=("elicitation", "roots"),
    passes_environment=True,
    timeout=100_000,
    defers_tools=True,
)
CURSOR = KnownHost(
    "cursor",
    "Cursor",
    lambda: Path.home() / ".cursor/mcp.json",
    ".cursor/mcp.json",
    capabilities=("elicitation", "roots"),
    passes_environment=True,
    tool_limit=80,
)
VSCODE = KnownHost(
    "vscode",
    "VS Code",
    lambda: _application_folder() / "Code/User/mcp.json",
    ".vscode/mcp.json",
    "servers",
    capabilities=("elicitation", "roots", "sampling"),
    passes_environment=True,
    tool_limit=128,
)
CODEX = KnownHost(
    "codex",
    "Codex",
    lambda: _folder("CODEX_HOME", ".codex") / "config.toml",
    ".codex/config.toml",
    "mcp_servers",
    general_file=True,
    capabilities=("elicitation",),
    defers_tools=True,
)
GEMINI = KnownHost(
    "gemini",
    "Gemini CLI",
    lambda: _folder("GEMINI_CLI_HOME", "") / ".gemini/settings.json",
    ".gemini/settings.json",
    general_file=True,
    capabilities=("roots",),
    passes_environment=True,
    timeout=600,
)
OPENCODE = KnownHost(
    "opencode",
    "opencode",
    lambda: _folder("XDG_CONFIG_HOME", ".config") / "opencode/opencode.json",
    "opencode.json",
    "mcp",
    general_file=True,
    capabilities=("roots",),
    passes_environment=True,
)
ZED = KnownHost("zed", "Zed", _zed_file, ".zed/settings.json", "context_servers", installs=False, general_file=True)
WINDSURF = KnownHost(
    "windsurf",
    "Windsurf",
    lambda: Path.home() / ".codeium/windsurf/mcp_config.json",
    None,
    installs=False,
    tool_limit=100,
)
CLINE = KnownHost("cline", "Cline", _cline_file, None, installs=False)
CONTINUE = KnownHost(
    "continue", "Continue", lambda: Path.home() / ".continue/config.yaml", None, installs=False, general_file=True
)
HOSTS = {
    host.name: host
    for host in (CLAUDE_DESKTOP, CLAUDE_CODE, CURSOR, VSCODE, CODEX, GEMINI, OPENCODE, ZED, WINDSURF, CLINE, CONTINUE)
}
_TELLING_NAMES = {
    "claude_desktop_config.json": CLAUDE_DESKTOP,
    "cline_mcp_settings.json": CLINE,
    "gemini-extension.json": GEMINI,
    "mcp_config.json": WINDSURF,
    "opencode.jsonc": OPENCODE,
}


def host_by_path(path: Path) -> tuple[KnownHost | None, Path | None]:
    """Returns the host that keeps a file in this place, and the project if it is not the user's own file."""
    for host in HOSTS.values():
        if path.name == host.user_file().name and path == host.user_file():
            return host, None
        if host.project_file and path.match(host.project_file):
            return host, path.parents[host.project_file.count("/")]
    if ".continue" in path.parts[-3:-1]:
        return CONTINUE, None
    return _TELLING_NAMES.get(path.name), None
