"""The entry to paste into a host whose files `install` does not edit."""

import json

from requisite_hub.cli.installing.hub_entry import hub_entry
from requisite_hub.config.access import no_profile
from requisite_hub.config.hosts import CONTINUE, HOSTS
from requisite_hub.config.loading import Config, required_config
from requisite_hub.errors import ConfigError


def entry_to_paste(name: str, given: str | None, profile: str | None) -> tuple[str, str]:
    """Returns where the entry goes, and its text."""
    config = Config.load(required_config(given))
    if profile and profile not in config.settings.profiles:
        raise ConfigError(f"{config.path}: {no_profile(profile, config.settings.profiles)}")
    host = HOSTS.get(name)
    entry = hub_entry(host, config, profile, name, (), {})
    servers = [{"name": "hub", **entry}] if host is CONTINUE else {"hub": entry}
    text = json.dumps({host.key if host else "mcpServers": servers}, indent=2, ensure_ascii=False)
    place = host.file() if host else "the file in which your host lists its MCP servers"
    return f"Add this to {place}, and restart the host:", text
