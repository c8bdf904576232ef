"""Commands that look after servers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli.common import START_WAIT, config_option, json_option, open_hub, plain, print_json, print_table

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub
    from requisite_hub.upstream.external import ExternalServer


def _serving(config: str | None) -> list[dict[str, Any]]:
    """The serving hubs of this config, or with none given, all of them."""
    from requisite_hub.hub.status_file import serving_hubs

    wanted = config and Path(config).expanduser().resolve()
    return [hub for hub in serving_hubs() if not wanted or (hub["config"] and Path(hub["config"]).resolve() == wanted)]


def _outside(hub: "Hub", name: str) -> "ExternalServer":
    from requisite_hub.errors import ConfigError, did_you_mean

    servers = {server.name: server for server in hub.engine.pool.external}
    if name not in servers:
        raise ConfigError(f"The config has no command or URL called '{name}'.{did_you_mean(name, servers)}")
    return servers[name]


@click.command(epilog="Example: requisite-hub status --json")
@config_option
@json_option
def status(config: str | None, as_json: bool) -> None:
    """Show how each server stands. Exits with 1 if one is down.

    It reports on the hubs that are serving, even those that a host started. With none, it tries the servers itself.
    """
    if not (hubs := _serving(config)):
        with open_hub(config) as hub:
            path = hub.engine.config.path
            hubs = [{"pid": None, "config": path and str(path), **hub.status(START_WAIT)}]
    if as_json:
        print_json(hubs)
    for report in () if as_json else hubs:
        about = f"Serving as process {report['pid']}" if report["pid"] else "Not serving, so its servers were tried now"
        click.echo(f"{about}: {report['config'] or 'no config'}")
        rows = (
            (name, facts["state"], facts["tools"], facts.get("problem", ""))
            for name, facts in report["servers"].items()
        )
        print_table(("SERVER", "STATE", "TOOLS", "PROBLEM"), rows)
        for problem in report["problems"]:
            click.echo(plain(problem))
    sys.exit(any(facts["state"] == "down" for report in hubs for facts in report["servers"].values()))


@click.command(epilog="Example: requisite-hub logs github -n 20")
@click.argument("server")
@config_option
@click.option(
    "-n", "--lines", default=100, show_default=True, type=click.IntRange(1), help="How many of the last lines."
)
@json_option
def logs(server: str, config: str | None, lines: int, as_json: bool) -> None:
    """Show what SERVER wrote to stderr, and what the hub noticed about it."""
    from requisite_hub.upstream.logs import ServerLog

    serving = next((hub for hub in _serving(config) if server in hub["servers"]), None)
    log = ServerLog(Path(serving["state"]), server) if serving else _outside(open_hub(config), server).log
    if as_json:
        print_json(log.tail(lines))
    else:
        click.echo(plain("\n".join(log.tail(lines)) or f"{server} has logged nothing yet."))


@click.command(epilog="Example: requisite-hub login linear")
@click.argument("server")
@config_option
def login(server: str, config: str | None) -> None:
    """Sign in to a remote SERVER in the browser. Running hubs pick up the token by themselves."""
    from requisite_hub._runtime import portal
    from requisite_hub.core.context import CallContext
    from requisite_hub.errors import ConfigError, Unavailable
    from requisite_hub.upstream.sign_in import on_this_machine

    remote = _outside(open_hub(config), server)

    async def sign_in() -> int:
        link = remote.link(CallContext())
        if link.address is None or link.address.credentials is None:
            raise ConfigError(
                link.unset or f"'{server}' is a command, or has its own Authorization header, so it takes no sign-in."
            )
        try:
            try:
                await remote.connected(link)  # Its refusal says where to sign in, and for which scopes.
            except Unavailable:
                if not link.needs_sign_in:
                    raise
            if not (remote.settings.oauth and remote.settings.oauth.grant == "client_credentials"):
                await on_this_machine(link.address.credentials.account, server, link.caller.id, None)
            await remote.connected(link)
            return len(link.catalog.tools) if link.catalog else 0
        finally:
            await remote.close()

    click.echo(f"Signed in to {server}, which has {portal.run(sign_in())} tools.")


@click.command(epilog="Example: requisite-hub trust github")
@click.argument("server")
@config_option
def trust(server: str, config: str | None) -> None:
    """Show how the tools of SERVER have changed, and accept them as they are now."""
    from requisite_hub._runtime import portal
    from requisite_hub.core.context import CallContext

    pinned = _outside(open_hub(config), server)

    async def accept() -> dict[str, str]:
        link = pinned.link(CallContext())
        try:
            if (
                not pinned.personal
            ):  # Otherwise, what callers' own connections have found is all that there is to go by.
                await pinned.connected(link)
                assert link.catalog is not None
                pinned.pins.hold(link.catalog)
            return pinned.pins.trust_held()
        finally:
            await pinned.close()

    diffs = portal.run(accept())
    for diff in diffs.values():
        click.echo(plain(diff))
    click.echo(
        plain(f"Trusted: {', '.join(diffs)}." if diffs else f"Nothing of {server} has changed since it was trusted.")
    )
