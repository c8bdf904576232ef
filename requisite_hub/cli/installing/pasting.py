"""The entry to paste into a host whose files `install` does not edit."""

import json
from pathlib import Path

from requisite_hub.cli.installing.hub_entry import hub_entry
from requisite_hub.config.hosts import CONTINUE, HOSTS
from requisite_hub.config.loading import Config, find_config
from requisite_hub.errors import ConfigError, did_you_mean


def entry_to_paste(name: str, given: str | None, profile: str | None) -> tuple[str, str]:
    """Returns where the entry goes, and its text."""
    path = find_config(given)
    if path is None:
        raise ConfigError("No config was found. Pass --config, or make one: requisite-hub init")
    config = Config.load(Path(path))
    if profile and profile not in config.settings.profiles:
        hint = did_you_mean(profile, config.settings.profiles) or " Declare it under profiles."
        raise ConfigError(f"There is no profile '{profile}' in {config.path}.{hint}")
    host = HOSTS.get(name)
    entry = hub_entry(host, config, profile, name, (), {})
    servers = [{"name": "hub", **entry}] if host is CONTINUE else {"hub": entry}
    text = json.dumps({host.key if host else "mcpServers": servers}, indent=2, ensure_ascii=False)
    place = host.file() if host else "the file in which your host lists its MCP servers"
    return f"Add this to {place}, and restart the host:", text
