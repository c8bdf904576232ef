"""Commands that use the hub without a host."""

import sys
from typing import Any

import click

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


def ask_on_terminal(approval: Any) -> bool | None:
    """With nobody at the terminal, a plain call is denied and a durable run keeps waiting."""
    question = plain(f"Allow {approval.tool} with {approval.arguments}?")
    return click.confirm(question, default=False, err=True) if sys.stdin.isatty() else None


def read_arguments(pairs: tuple[str, ...], schema: dict[str, Any]) -> dict[str, Any]:
    """A value is JSON if it can be, unless the schema wants text: `zip=01234` and `name=true` stay as typed."""
    from requisite_hub._runtime.codec import decode

    arguments = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.UsageError(f"'{pair}' has no value. Write each argument as key=value.")
        wanted = (schema.get("properties") or {}).get(key)
        kinds = [option.get("type") for option in wanted.get("anyOf", [wanted])] if isinstance(wanted, dict) else []
        if key in arguments:
            raise click.UsageError(f"'{key}' is given twice. Write a list as JSON: {key}='[1, 2]'.")
        try:
            is_text = any(kind == "string" or (isinstance(kind, list) and "string" in kind) for kind in kinds)
            arguments[key] = value if is_text else decode(value)
        except ValueError:
            arguments[key] = value
    return arguments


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

    with open_hub(config, profile, approve=ask_on_terminal) as hub:
        tools = Tools(hub.engine, hub.binding, None)
        with progress("Starting servers"):
            entry = portal.run(hub.engine.guard.entry(name, tools.context()))
        result = tools.call(name, read_arguments(pairs, entry.definition["inputSchema"] if entry else {}))
    if as_json:
        print_json(result.to_dict())
    elif result.content or result.structured is None:
        shown = (
            b.get("text", "") if b.get("type") == "text" else f"[{b.get('type')}; see --json]" for b in result.content
        )
        text = "\n".join(shown)
        click.echo(plain(text) if sys.stdout.isatty() else text, err=result.is_error)
    else:
        print_json(result.structured)
    sys.exit(int(result.is_error))
