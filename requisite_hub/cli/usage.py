"""`usage`."""

import time
from typing import Any

import click

from requisite_hub.cli.common import (
    START_WAIT,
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


@click.command(epilog=examples("usage", "usage --json"))
@config_option
@profile_option
@json_option
@click.option("--reset", is_flag=True, help="Forget the counts, and begin again.")
def usage(config: str | None, profile: str | None, as_json: bool, reset: bool) -> None:
    """Show what each tool costs, and which are never used.

    The counts are those of all hubs of this config. Tokens are estimated from sizes.
    """
    from requisite_hub._runtime import portal
    from requisite_hub.core.context import LOCAL
    from requisite_hub.telemetry.usage_report import usage_report

    hub = open_hub(config, profile)
    engine = hub.engine
    if reset:
        engine.calls.usage.reset()
        click.echo("The counts begin again now.")
        return

    async def make_report() -> dict[str, Any]:
        counts = await engine.calls.usage.counts()
        return usage_report(engine.guard, engine.callers.context(LOCAL), counts)

    with hub, progress("Starting servers"):
        status = hub.status(START_WAIT)
        report = portal.run(make_report())
    for name, facts in status["servers"].items():
        if "problem" in facts:
            click.echo(plain(f"Server {name} is down, so its tools may be missing: {facts['problem']}"), err=True)
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _print_report(report: dict[str, Any]) -> None:
    tools = report["tools"]
    header = "TOOL", "CALLS", "FAILURES", "TIME", "DEFINITION TOKENS", "RESULT TOKENS", "LAST USED"
    print_table(header, map(_cells, tools))
    click.echo(f"\nThe definitions of these tools take about {sum(t['definition_tokens'] for t in tools):,} tokens.")
    if report["since"] is None:
        click.echo("No call has been counted yet.")
        return
    unused = report["never_used"]
    click.echo(f"Never used since {_day(report['since'])}: {len(unused)} of {len(tools)}, besides the hub's own.")
    if report["deny"]:
        saved = f"about {report['deny_saves_tokens']:,} tokens"
        click.echo(f"To drop {len(report['deny_drops'])} of them and save {saved}, give these servers this `deny`:\n")
        click.echo(plain(report["deny_yaml"]), nl=False)


def _cells(tool: dict[str, Any]) -> tuple[object, ...]:
    seconds = tool["seconds"]
    return (
        tool["name"],
        f"{tool['calls']:,}",
        f"{tool['failures']:,}",
        f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms",
        f"{tool['definition_tokens']:,}",
        f"{tool['result_tokens']:,}",
        _day(tool["last_used"]) if tool["last_used"] else "never",
    )


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))
