"""`run`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli import asking
from requisite_hub.cli.call import read_arguments
from requisite_hub.cli.chat import read_prompt, remarks_on, session_option
from requisite_hub.cli.common import config_option, examples, json_option, open_hub, plain, print_json, profile_option

if TYPE_CHECKING:
    from requisite_hub.agents.agent import Agent
    from requisite_hub.workflows.flow import Flow

WAITING = 3
"""The exit code while a durable run waits for a person."""


@click.command(
    epilog=examples('run packer "Oslo, three days"', "run reviewer - < change.diff", "run digest folder=inbox limit=5")
)
@click.argument("name")
@click.argument("given", nargs=-1, metavar="PROMPT | KEY=VALUE...")
@click.option("--key", help="Start a durable run at most once with this key.")
@session_option
@config_option
@profile_option
@json_option
def run(
    name: str,
    given: tuple[str, ...],
    key: str | None,
    session: str | None,
    config: str | None,
    profile: str | None,
    as_json: bool,
) -> None:
    """Run an agent or a workflow, and print its answer.

    A PROMPT of - is read from stdin. A workflow with a typed input takes its fields as KEY=VALUE.
    """
    from requisite_hub._runtime import portal
    from requisite_hub.errors import CapabilityError, did_you_mean

    with open_hub(config, profile, approve=asking.approve) as hub:
        known: dict[str, Agent | Flow] = {**hub.agents, **hub.workflows}
        if name not in known:
            hint = did_you_mean(name, known) or " See `requisite-hub agents`."
            raise CapabilityError(f"There is no agent or workflow '{name}'.{hint}")
        if sys.stderr.isatty():
            hub.events.subscribe(lambda event: _show_step(event.data), "step")
        runnable = known[name]
        result = runnable.run(_input(runnable.tool_definition(), given), session_id=session, key=key)
        while not runnable.durable and (schema := result.schema):  # A plain run's question would end with this command.
            result = result.resume(portal.run(asking.fill_in(result.content, schema)))
    if as_json:
        print_json(result.to_json())
    else:
        click.echo(plain(result.content) if sys.stdout.isatty() else result.content, color=True)
    for remark in remarks_on(result):
        click.echo(plain(remark), err=True)
    if result.status == "waiting":
        sys.exit(WAITING)


def _input(definition: dict[str, Any], given: tuple[str, ...]) -> Any:
    from requisite_hub.agents.publishing import PROMPT_INPUT

    if definition["inputSchema"] != PROMPT_INPUT:
        return read_arguments(given, definition["inputSchema"])
    if len(given) != 1:
        raise click.UsageError(f"'{definition['name']}' takes one PROMPT. Put it in quotes if it has several words.")
    return read_prompt(given[0])


def _show_step(step: dict[str, object]) -> None:
    click.secho(plain(f"{step['step']} {step['name']} ({step['seconds']:.1f} s)"), dim=True, err=True)
