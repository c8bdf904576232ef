"""`check`."""

import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli.common import (
    HOST_NAMES,
    OTHER_HOST_NAMES,
    config_option,
    examples,
    json_option,
    open_hub,
    plain,
    print_json,
    print_table,
    profile_option,
    progress,
    yes_option,
)

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub


@dataclass
class _Report:
    servers: list[dict[str, Any]] = field(default_factory=list)
    hosts: list[dict[str, Any]] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)


async def _examine(hub: "Hub", host: str | None) -> _Report:
    import asyncio

    from requisite_hub.cli.findings import Examination
    from requisite_hub.cli.host_findings import host_views

    engine, context = hub.engine, hub.binding.context()
    await engine.start()
    # A saved catalog says nothing of whether its server still starts.
    await asyncio.gather(*(server.try_start(context) for server in engine.guard.servers(context)))
    examination = Examination(engine, context, await hub.astatus())
    views = await host_views(engine, context, host)
    report = _Report(examination.servers(), [view.summary() for view in views if view.host])
    for finding in await examination.findings(views):
        (report.faults if finding.level == "fault" else report.advice).append(finding.message)
    return report


def _try_models(report: _Report, hub: "Hub", *, yes: bool) -> None:
    from requisite_hub.agents.agent import Agent
    from requisite_hub.cli.live_check import try_models

    agents = [agent for agent in hub.engine.runner.runnables("agent").values() if isinstance(agent, Agent)]
    for result in try_models(hub.engine.config, ask=not yes, agents=agents):
        report.models.append({"model": result.model, "ok": result.ok, "message": result.message})
        if not result.ok:
            report.faults.append(result.message)


def _show(report: _Report) -> None:
    from requisite_hub.config.hosts import HOSTS

    rows = [(row["name"], row["state"], row["tools"], row["tokens"]) for row in report.servers]
    if len(rows) > 1:
        rows.append(("Total", "", sum(row[2] for row in rows), sum(row[3] for row in rows)))
    if rows:
        print_table(("SERVER", "STATE", "TOOLS", "CONTEXT"), ((*row[:3], f"about {row[3]:,} tokens") for row in rows))
    for summary in report.hosts:
        host = HOSTS[summary["name"]]
        when = ", which it loads as its search finds them" if host.defers_tools else " on every turn"
        click.echo(f"{host.title} gets {summary['tools']} tools: about {summary['tokens']:,} tokens{when}.")
    for model in report.models:
        if model["ok"]:
            click.echo(plain(model["message"]))
    for level, colour, lines in (("fault", "red", report.faults), ("advice", "yellow", report.advice)):
        for line in lines:
            click.echo(f"{click.style(level, fg=colour)}: {plain(line)}")
    click.echo(f"{len(report.faults) or 'No'} fault{'' if len(report.faults) == 1 else 's'}.")


@click.command(epilog=examples("check", "check --config team.yaml --json", "check --for cursor", "check --live"))
@config_option
@profile_option
@click.option(
    "--for",
    "host",
    metavar="HOST",
    type=click.Choice([*HOST_NAMES, *OTHER_HOST_NAMES]),
    help="Judge by this host. Default: by those that have the hub installed.",
)
@click.option(
    "--live", is_flag=True, help="Also make one tiny call to each model in use, after asking. It costs a little."
)
@yes_option
@json_option
def check(config: str | None, profile: str | None, host: str | None, live: bool, yes: bool, as_json: bool) -> None:
    """Try the config, servers, mappings and keys.

    Each fault gets one line with its fix. Exits with 1 if there is any. No tool is called, and no model without --live.
    """
    from requisite_hub._runtime import portal
    from requisite_hub._runtime.redaction import redact
    from requisite_hub.config.loading import required_config
    from requisite_hub.errors import ConfigError

    report = _Report()
    try:
        required_config(config)
        with open_hub(config, profile) as hub, progress("Trying the servers"):
            report = portal.run(_examine(hub, host))
        if live:
            _try_models(report, hub, yes=yes)
    except ConfigError as error:
        report.faults += redact(str(error)).splitlines()
    if as_json:
        print_json({"ok": not report.faults, "tokens": sum(row["tokens"] for row in report.servers), **vars(report)})
    else:
        _show(report)
    sys.exit(1 if report.faults else 0)
