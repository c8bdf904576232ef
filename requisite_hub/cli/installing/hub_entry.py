"""The entry by which a host starts the hub, from any folder and with a bare environment."""

import os
import shutil
import sys
from pathlib import Path

from requisite_hub._runtime.codec import Json
from requisite_hub.config.hosts import CLAUDE_CODE, CODEX, CURSOR, VSCODE, KnownHost
from requisite_hub.config.loading import Config
from requisite_hub.config.variables import names_in

_LAUNCHERS = ("npx", "node", "uvx", "docker")


def option_of(entry: Json, flag: str) -> str | None:
    args = entry.get("args") or []
    return str(args[args.index(flag) + 1]) if flag in args[:-1] else None


def hub_entry(host: KnownHost, config: Config, profile: str | None, saved: set[str], before: Json) -> Json:
    """`saved` has the variables in `.env`, and `before` the entry as it stands, whose other keys are kept."""
    servers = [server for server in config.settings.servers.values() if not server.disabled]
    env = dict(before.get("env") or {})
    env["PATH"] = _search_path(env.get("PATH"), [server.command for server in servers if server.command])
    if home := os.environ.get("REQUISITE_HUB_HOME"):
        env["REQUISITE_HUB_HOME"] = str(Path(home).expanduser().absolute())
    # -P keeps Python from importing out of the working folder, which may be a stranger's repository.
    args = [
        "-P",
        "-m",
        "requisite_hub",
        "serve",
        "--config",
        str(config.path),
        *(["--profile", profile] if profile else ()),
    ]
    if option_of(before, "--config") == str(config.path) and option_of(before, "--profile") == profile:
        args = before["args"] if before.get("command") == sys.executable else args
    entry = before | ({"type": "stdio"} if host in (CLAUDE_CODE, VSCODE) else {})
    entry |= {"command": sys.executable, "args": args, "env": env}
    wanted = sorted(name for name in names_in([s.definition for s in servers]) - saved if "." not in name)
    if host is CODEX:
        if passed := list(dict.fromkeys([*entry.get("env_vars", ()), *wanted])):
            entry["env_vars"] = passed
        entry.setdefault(
            "tool_timeout_sec", int(max([config.settings.limits.timeout, *(s.timeout or 0 for s in servers)]))
        )
    elif host in (CURSOR, VSCODE):
        env |= {name: f"${{env:{name}}}" for name in wanted if name not in env}
    return entry


def _search_path(before: str | None, commands: list[str]) -> str:
    """This shell's PATH, on which the launchers are known to work. Later it only grows by what it lacks."""
    folders = (before or os.environ.get("PATH", os.defpath)).split(os.pathsep)
    if before is None:
        folders = [folder for folder in dict.fromkeys(folders) if Path(folder).is_absolute()]
    for command in (*_LAUNCHERS, *commands):
        if not shutil.which(command, path=os.pathsep.join(folders)) and (found := shutil.which(command)):
            folders.append(str(Path(found).absolute().parent))
    return os.pathsep.join(folders)
