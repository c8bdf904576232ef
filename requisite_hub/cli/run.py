"""`run`."""

import sys

import click

from requisite_hub.cli import asking
from requisite_hub.cli.chat import read_prompt, session_option
from requisite_hub.cli.common import config_option, examples, json_option, open_hub, plain, print_json, profile_option

WAITING = 3
"""The exit code while a durable run waits for a person."""


@click.command(epilog=examples('run packer "Oslo, three days"', "run reviewer - < change.diff"))
@click.argument("name")
@click.argument("prompt")
@session_option
@config_option
@profile_option
@json_option
def run(name: str, prompt: str, session: str | None, config: str | None, profile: str | None, as_json: bool) -> None:
    """Run an agent or a workflow, and print its answer. A PROMPT of - is read from stdin."""
    from requisite_hub._runtime import portal
    from requisite_hub.errors import CapabilityError, did_you_mean

    prompt = read_prompt(prompt)
    with open_hub(config, profile, approve=asking.approve) as hub:
        known = {**hub.agents, **hub.workflows}
        if name not in known:
            hint = did_you_mean(name, known) or " See `requisite-hub agents`."
            raise CapabilityError(f"There is no agent or workflow '{name}'.{hint}")
        if sys.stderr.isatty():
            hub.events.subscribe(lambda event: _show_step(event.data), "step")
        result = known[name].run(prompt, **({"session_id": session} if session else {}))
        while schema := getattr(result, "schema", None):  # A plain workflow's question would end with this command.
            result = result.resume(portal.run(asking.fill_in(result.content, schema)))
    if as_json:
        print_json(result.to_json())
    else:
        click.echo(plain(result.content) if sys.stdout.isatty() else result.content, color=True)
    if result.status == "truncated":
        click.echo("The answer was cut off. Raise the agent's max_tokens.", err=True)
    if result.status == "refused":
        click.echo("The model or its provider's filter declined to go on.", err=True)
    if result.status == "waiting":
        sys.exit(WAITING)


def _show_step(step: dict[str, object]) -> None:
    click.secho(plain(f"{step['step']} {step['name']} ({step['seconds']:.1f} s)"), dim=True, err=True)
