"""`python -m requisite_hub_servers NAME key=value...`: one built-in server alone."""

import inspect
import json
from importlib.metadata import entry_points
from typing import Any

import click

_SERVERS = {entry.name: entry for entry in entry_points(group="requisite_hub.servers")}


def _option(word: str) -> tuple[str, Any]:
    key, equals, value = word.partition("=")
    if not equals:
        raise click.UsageError(f"Write '{word}' as key=value.")
    try:
        return key, json.loads(value) if value.startswith(("[", "{")) else value
    except ValueError as error:
        raise click.UsageError(f'{key} is not JSON. Write a list as {key}=\'["a", "b"]\'.') from error


@click.command(epilog="Example: python -m requisite_hub_servers filesystem root=~/notes write=true")
@click.argument("name", type=click.Choice(sorted(_SERVERS)))
@click.argument("options", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--http", is_flag=True, help="Serve at /mcp on loopback, in place of stdio.")
@click.option("--port", default=8000, show_default=True, help="For --http.")
def main(name: str, options: tuple[str, ...], http: bool, port: int) -> None:
    """Run one built-in as an MCP server."""
    from requisite_hub import Hub, HubError

    given = dict(map(_option, options))
    if not given.get("root") and "root" in inspect.signature(_SERVERS[name].load()).parameters:
        raise click.UsageError(f"{name} needs a root folder, such as root=~/notes.")
    try:
        hub = Hub()
        hub.add_server(name, **{"prefix": False, **given, "builtin": name})
        hub.requires(name)
        hub.serve(http=http, port=port)
    except HubError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
