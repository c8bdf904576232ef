"""`run`."""

import click

from requisite_hub.cli.call import ask_on_terminal
from requisite_hub.cli.common import config_option, json_option, open_hub, plain, print_json, profile_option


@click.command()
@click.argument("name")
@click.argument("prompt")
@config_option
@profile_option
@json_option
def run(name: str, prompt: str, config: str | None, profile: str | None, as_json: bool) -> None:
    """Run an agent or a workflow."""
    with open_hub(config, profile, approve=ask_on_terminal) as hub:
        result = (hub.workflows if name in hub.workflows else hub.agents)[name].run(prompt)
    if as_json:
        print_json({"content": result.content, "tool_calls_executed": result.tool_calls_executed})
    else:
        click.echo(plain(result.content))
