"""Commands that look after servers."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
)

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub
    from requisite_hub.upstream.external import ExternalServer
    from requisite_hub.upstream.link import Link
    from requisite_hub.upstream.login import Way
    from requisite_hub.upstream.oauth import Account


def _serving(config: str | None) -> list[dict[str, Any]]:
    """The serving hubs of this config, or with none given, all of them."""
    from requisite_hub.hub.status_file import serving_hubs

    return serving_hubs(Path(config) if config else None)


def _external(hub: "Hub", name: str) -> "ExternalServer":
    from requisite_hub.errors import ConfigError, did_you_mean

    servers = {server.name: server for server in hub.engine.pool.external}
    if name not in servers:
        raise ConfigError(f"The config has no command or URL called '{name}'.{did_you_mean(name, servers)}")
    return servers[name]


def _show_status(report: dict[str, Any]) -> None:
    about = f"Serving as process {report['pid']}" if report["pid"] else "Not serving, so its servers were tried now"
    click.echo(f"{about}: {report['config'] or 'no config'}")
    rows = (
        (name, facts["state"], facts["tools"], facts.get("problem", "")) for name, facts in report["servers"].items()
    )
    print_table(("SERVER", "STATE", "TOOLS", "PROBLEM"), rows)
    for problem in report["problems"]:
        click.echo(plain(problem))


@click.command(epilog=examples("status --json"))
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
    else:
        for report in hubs:
            _show_status(report)
    sys.exit(any(facts["state"] == "down" for report in hubs for facts in report["servers"].values()))


@click.command(epilog=examples("logs github -n 20"))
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
    log = ServerLog(Path(serving["state"]), server) if serving else _external(open_hub(config), server).log
    if as_json:
        print_json(log.tail(lines))
    else:
        click.echo(plain("\n".join(log.tail(lines)) or f"{server} has logged nothing yet."))


def _account(server: "ExternalServer") -> "tuple[Link, Account]":
    from requisite_hub.core.context import LOCAL
    from requisite_hub.errors import ConfigError

    link = server.links.supervisor(LOCAL)
    if link.address is None or link.address.credentials is None:
        why = "is a command, or has its own Authorization header or oauth: false, so it takes no sign-in."
        raise ConfigError(link.unset or f"'{server.name}' {why}")
    return link, link.address.credentials.account


async def _log_in(server: "ExternalServer", way: "Way") -> int:
    """Returns how many tools the server has for the user."""
    from requisite_hub.errors import Unavailable
    from requisite_hub.upstream.login import log_in

    try:
        link, account = _account(server)
        await link.try_start()  # Its refusal says where to sign in, and for which scopes.
        problem = None if link.needs_sign_in else link.instance.problem
        link.instance.stop()  # Its retries would only fill the terminal.
        try:
            await log_in(account, way, lambda text: click.echo(plain(text), err=True))
        except Unavailable as error:
            raise Unavailable(f"{error} Besides, {problem}" if problem else str(error)) from error
        try:
            await link.connected()
        except Unavailable as error:
            raise Unavailable(f"Signed in, but {server.name} still does not work: {error}") from error
        return len(link.catalog.tools) if link.catalog else 0
    finally:
        await server.close()


@click.command(epilog=examples("login linear"))
@click.argument("server")
@config_option
@click.option("--no-browser", is_flag=True, help="Use a code on another device, or else paste an address.")
@click.option("--paste", is_flag=True, help="Open no browser, and paste the address that yours ends at.")
def login(server: str, config: str | None, no_browser: bool, paste: bool) -> None:
    """Sign in to a remote SERVER afresh. Running hubs pick up the token by themselves."""
    from requisite_hub._runtime import portal
    from requisite_hub.upstream.login import has_browser

    way: Way = "browser"
    if paste:
        way = "paste"
    elif no_browser or not has_browser():
        way = "code"
    tools = portal.run(_log_in(_external(open_hub(config), server), way))
    click.echo(f"Signed in to {server}, which has {tools} tools.")


@click.command(epilog=examples("logout linear"))
@click.argument("server")
@config_option
def logout(server: str, config: str | None) -> None:
    """Forget the sign-in to a remote SERVER. Running hubs stop using it."""
    from requisite_hub._runtime import portal

    remote = _external(open_hub(config), server)

    async def sign_out() -> bool | None:
        _, account = _account(remote)
        return await account.sign_out()

    is_revoked = portal.run(sign_out())
    if is_revoked is None:
        click.echo(f"There is no sign-in to {server}.")
    elif is_revoked:
        click.echo(f"Signed out of {server}, and its issuer has revoked the tokens.")
    else:
        click.echo(f"Signed out of {server}. The tokens are deleted here, but its issuer has not revoked them.")


@click.command(epilog=examples("trust github"))
@click.argument("server")
@config_option
def trust(server: str, config: str | None) -> None:
    """Show how the tools of SERVER have changed, and accept them as they are now."""
    from requisite_hub._runtime import portal
    from requisite_hub.core.context import LOCAL

    changed = _external(open_hub(config), server)

    async def accept() -> dict[str, str]:
        try:
            if changed.personal:  # What callers' own connections have found is all that there is to go by.
                return await changed.pins.accept(None)
            link = changed.links.supervisor(LOCAL)
            await link.connected()
            return await changed.pins.accept(link.catalog)
        finally:
            await changed.close()

    diffs = portal.run(accept())
    for diff in diffs.values():
        click.echo(plain(diff))
    if diffs:
        click.echo(plain(f"Trusted: {', '.join(diffs)}."))
    else:
        click.echo(f"Nothing of {server} has changed since it was trusted.")
