"""The entry by which a host starts the hub, from any folder and with a bare environment."""

import os
import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from requisite_hub._runtime.codec import Json
from requisite_hub.config import hosts
from requisite_hub.config.host_entries import command_line
from requisite_hub.config.hosts import HOST_VARIABLE, KnownHost
from requisite_hub.config.loading import Config
from requisite_hub.config.servers import ServerSettings
from requisite_hub.config.variables import names_in
from requisite_hub.upstream.child_environment import PASSED_VARIABLE, PROXY_AND_CA

_LAUNCHERS = ("npx", "node", "uvx", "docker")
_OWN_PATH = {
    hosts.CLAUDE_CODE.name: "${PATH}",
    hosts.GEMINI.name: "$PATH",
    hosts.CURSOR.name: "${env:PATH}",
    hosts.VSCODE.name: "${env:PATH}",
}
"""How a host writes its own PATH. That comes first, so that a server still finds the open project's tools."""


def option_of(entry: Json, flag: str) -> str | None:
    """Returns the value that a host's entry gives the hub for an option."""
    words = command_line(entry)
    return words[words.index(flag) + 1] if flag in words[:-1] else None


def environment_key(host: KnownHost) -> str:
    return "environment" if host is hosts.OPENCODE else "env"


def hub_entry(
    host: KnownHost | None, config: Config, profile: str | None, labels: str, saved: Collection[str], before: Json
) -> Json:
    """`saved` has the variables in `.env`, and `before` the entry as it stands, whose other keys are kept."""
    servers = [server for server in config.settings.for_host(labels).servers.values() if not server.disabled]
    env_key = environment_key(host) if host else "env"
    env = dict(before.get(env_key) or {})
    if host is not hosts.OPENCODE:  # It runs in a terminal, and its way to fill in a variable breaks on a backslash.
        path = _search_path(env.get("PATH"), [server.command for server in servers if server.command])
        own = _OWN_PATH.get(host.name) if host and "PATH" not in env else None
        env["PATH"] = f"{own}{os.pathsep}{path}" if own else path
    env[HOST_VARIABLE] = labels
    if home := os.environ.get("REQUISITE_HUB_HOME"):
        env["REQUISITE_HUB_HOME"] = str(Path(home).expanduser().absolute())
    command, *args = _command_line(config, profile, before)
    entry = dict(before)
    if host is hosts.OPENCODE:
        entry |= {"type": "local", "command": [command, *args], env_key: env}
    else:
        entry |= {"type": "stdio"} if host in (hosts.CLAUDE_CODE, hosts.VSCODE) else {}
        entry |= {"command": command, "args": args, env_key: env}
    named = names_in([server.definition for server in servers])
    _pass_variables(host, entry, env, sorted(name for name in named if name not in saved and "." not in name))
    _allow_time(host, entry, servers, config.settings.limits.timeout)
    if host is hosts.CODEX:
        _choose_deferral(entry, config, profile, before)
    return entry


def _choose_deferral(entry: Json, config: Config, profile: str | None, before: Json) -> None:
    """Codex would otherwise keep `hub_search` behind its own search."""
    chosen = config.settings.profiles.get(profile or "")
    if chosen and chosen.search:
        entry.setdefault("omit_tools_from", ["deferred"])
    elif option_of(before, "--profile") != profile and entry.get("omit_tools_from") == ["deferred"]:
        entry["omit_tools_from"] = []


def _command_line(config: Config, profile: str | None, before: Json) -> list[str]:
    is_current = option_of(before, "--config") == str(config.path) and option_of(before, "--profile") == profile
    if is_current and command_line(before)[0] == sys.executable:
        return command_line(before)
    # -P keeps Python from importing out of the working folder, which may be a stranger's repository.
    words = [sys.executable, "-P", "-m", "requisite_hub", "serve", "--config", str(config.path)]
    return [*words, "--profile", profile] if profile else words


def _pass_variables(host: KnownHost | None, entry: Json, env: Json, wanted: list[str]) -> None:
    """Codex hands a server only the variables that its entry names, and Gemini CLI holds back those like keys."""
    if host is hosts.CODEX:
        entry["env_vars"] = list(dict.fromkeys([*entry.get("env_vars", ()), *wanted, *_network_variables()]))
    elif host in (hosts.CURSOR, hosts.VSCODE, hosts.GEMINI):
        for name in wanted:
            env.setdefault(name, f"${name}" if host is hosts.GEMINI else f"${{env:{name}}}")
    if wanted and host in (hosts.CODEX, hosts.GEMINI):
        env[PASSED_VARIABLE] = ",".join(wanted)


def _network_variables() -> list[str]:
    """The hub now makes the connections that the host made, so it needs the host's proxies and certificates."""
    proxies = [name.lower() for name in PROXY_AND_CA if name.endswith("_PROXY")]
    return sorted({*PROXY_AND_CA, *proxies})


def _allow_time(host: KnownHost | None, entry: Json, servers: Sequence[ServerSettings], usual: float) -> None:
    """The host's one time-out must cover the slowest server, whose first call also waits for its start."""
    longest = int(max([usual, *((server.timeout or usual) + server.start_timeout for server in servers)]))
    if host is hosts.CODEX:
        entry["tool_timeout_sec"] = max(entry.get("tool_timeout_sec", 0), longest)
        if starts := [server.start_timeout for server in servers if server.required]:
            entry["required"] = True
            entry["startup_timeout_sec"] = max(entry.get("startup_timeout_sec", 0), int(max(starts)) + 10)
    elif host in (hosts.GEMINI, hosts.OPENCODE):
        entry["timeout"] = max(entry.get("timeout", 0), min(longest * 1000, 2**31 - 1))


def _search_path(before: str | None, commands: list[str]) -> str:
    """This shell's PATH, on which the launchers are known to work. Later it only grows by what it lacks."""
    folders = (before or os.environ.get("PATH", os.defpath)).split(os.pathsep)
    if before is None:
        folders = [folder for folder in dict.fromkeys(folders) if Path(folder).is_absolute()]
    for command in (*_LAUNCHERS, *commands):
        if not shutil.which(command, path=os.pathsep.join(folders)) and (found := shutil.which(command)):
            folders.append(str(Path(found).absolute().parent))
    return os.pathsep.join(folders)
