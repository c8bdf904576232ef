"""Commands that use the hub without a host."""

import sys
from typing import Any

import click

from requisite_hub.cli import asking
from requisite_hub.cli.common import (
    config_option,
    examples,
    json_option,
    open_hub,
    plain,
    print_json,
    profile_option,
    progress,
)


def read_arguments(pairs: tuple[str, ...], schema: dict[str, Any]) -> dict[str, Any]:
    """A value is JSON if it can be, unless the schema wants text: `zip=01234` and `name=true` stay as typed."""
    from requisite_hub._runtime.codec import decode
    from requisite_hub.core.schemas import types_of

    arguments = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.UsageError(f"'{pair}' has no value. Write each argument as key=value.")
        is_text = "string" in types_of((schema.get("properties") or {}).get(key), schema)
        if key in arguments:
            raise click.UsageError(f"'{key}' is given twice. Write a list as JSON: {key}='[1, 2]'.")
        try:
            arguments[key] = value if is_text else decode(value)
        except ValueError:
            arguments[key] = value
    return arguments


def _block_as_text(block: dict[str, Any]) -> str:
    return str(block.get("text", "")) if block.get("type") == "text" else f"[{block.get('type')}; see --json]"


@click.command(epilog=examples("call weather city=Oslo", "call notes_tag tags='[1, 2]' --json"))
@click.argument("name")
@click.argument("pairs", metavar="[KEY=VALUE]...", nargs=-1)
@config_option
@profile_option
@json_option
def call(name: str, pairs: tuple[str, ...], config: str | None, profile: str | None, as_json: bool) -> None:
    """Call a tool. Exits with 1 if it answers with an error."""
    from requisite_hub._runtime import portal
    from requisite_hub.hub.handles import Tools

    with open_hub(config, profile, approve=asking.approve) as hub:
        tools = Tools(hub.engine, hub.binding, None)
        with progress("Starting servers"):
            entry = portal.run(hub.engine.guard.entry(name, tools.context()))
        result = tools.call(name, read_arguments(pairs, entry.definition["inputSchema"] if entry else {}))
    if as_json:
        print_json(result.to_dict())
    elif result.content or result.structured is None:
        text = "\n".join(map(_block_as_text, result.content))
        click.echo(plain(text) if sys.stdout.isatty() else text, err=result.is_error)
    else:
        print_json(result.structured)
    if result.notice and not as_json and not result.text.endswith(result.notice):
        click.echo(plain(result.notice), err=True)
    sys.exit(int(result.is_error))
