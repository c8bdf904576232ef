"""`check`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli.common import (
    config_option,
    examples,
    json_option,
    open_hub,
    plain,
    print_json,
    print_table,
    profile_option,
    progress,
)

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub


async def _examine(hub: "Hub") -> tuple[list[dict[str, Any]], list[tuple[str, str]]]:
    import asyncio

    from requisite_hub.cli.findings import Examination

    context = hub.binding.context()
    servers = list(hub.engine.guard.servers(context))
    for server in servers:  # A saved catalog says nothing of whether its server still starts.
        server.configure(server.settings.model_copy(update={"lazy": False}))
    await asyncio.gather(*(server.settled(context) for server in servers))
    examination = Examination(hub.engine, context, await hub.astatus())
    return examination.servers(), [(finding.level, finding.message) for finding in await examination.findings()]


@click.command(epilog=examples("check", "check --config team.yaml --json"))
@config_option
@profile_option
@json_option
def check(config: str | None, profile: str | None, as_json: bool) -> None:
    """Try the config, servers, mappings and keys.

    Each fault gets one line with its fix. Exits with 1 if there is any. No tool and no model is called.
    """
    from requisite_hub._runtime import portal
    from requisite_hub._runtime.redaction import redact
    from requisite_hub.config.loading import find_config
    from requisite_hub.errors import ConfigError

    try:
        if find_config(config) is None:
            raise ConfigError("No config was found. Pass --config, or make one: requisite-hub init")
        with open_hub(config, profile) as hub, progress("Trying the servers"):
            servers, findings = portal.run(_examine(hub))
    except ConfigError as error:
        servers, findings = [], [("fault", line) for line in redact(str(error)).splitlines()]
    faults = [message for level, message in findings if level == "fault"]
    if as_json:
        advice = [message for level, message in findings if level == "advice"]
        print_json({"ok": not faults, "servers": servers, "faults": faults, "advice": advice})
    else:
        if servers:
            rows = ((row["name"], row["state"], row["tools"], f"about {row['tokens']:,} tokens") for row in servers)
            print_table(("SERVER", "STATE", "TOOLS", "CONTEXT"), rows)
        for level, message in findings:
            click.echo(f"{click.style(level, fg='red' if level == 'fault' else 'yellow')}: {plain(message)}")
        click.echo(f"{len(faults) or 'No'} fault{'' if len(faults) == 1 else 's'}.")
    sys.exit(1 if faults else 0)
