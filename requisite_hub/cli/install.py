"""`install` and `uninstall`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from requisite_hub.cli.common import HOST_NAMES, config_option, examples, plain, profile_option

if TYPE_CHECKING:
    from requisite_hub.cli.installing.changes import FileChanges

_host = click.argument("host", type=click.Choice(HOST_NAMES), metavar="HOST")
_project = click.option("--project", is_flag=True, help="Use the host's file for this folder, not the user's.")
_yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the change and stop.")


def _agreed(question: str) -> bool:
    try:
        return click.confirm(question, default=True)
    except click.Abort as error:
        if isinstance(error.__context__, EOFError):
            raise click.UsageError("Nothing was changed, as nobody answered. Pass --yes to go ahead.") from None
        raise


def _carry_out(changes: "FileChanges", apply: Callable[[], list[Path]], *, yes: bool, dry_run: bool) -> bool:
    """Whether anything was written."""
    for line in changes.shown():
        click.secho(plain(line), fg={"+": "green", "-": "red"}.get(line[:1]), bold=line[:1] not in "+-")
    for note in changes.notes:
        click.echo(plain(note))
    if not changes.paths or dry_run:
        click.echo("Nothing was changed." if changes.paths else "There is nothing to change.")
        return False
    if not yes and not _agreed("Make these changes?"):
        click.echo("Nothing was changed.")
        sys.exit(1)
    for backup in apply():
        click.echo(plain(f"Backup: {backup}"))
    return True


@click.command(epilog=examples("install claude-desktop", "install cursor --project --no-move --yes"))
@_host
@config_option
@profile_option
@_project
@click.option("--move/--no-move", default=None, help="Put the host's servers behind the hub. With --yes, the default.")
@_yes
@_dry_run
def install(
    host: str, config: str | None, profile: str | None, project: bool, move: bool | None, yes: bool, dry_run: bool
) -> None:
    """Add the hub to a host.

    HOST is claude-desktop, claude-code, cursor, vscode or codex. The change is shown first, and backed up.
    """
    from requisite_hub.cli.installing.installation import Installation
    from requisite_hub.config.hosts import HOSTS

    plan = Installation(HOSTS[host], Path.cwd() if project else None)
    if move is None:
        names = plain(", ".join(entry.name for entry in plan.entries))
        move = yes or dry_run or not names or _agreed(f"Move {names} behind the hub, so that no tool appears twice?")
    path = plan.config_path(config)
    plan.install(path, profile, move=move)
    if "archive-v0" in Path(sys.prefix).parts:
        plan.changes.notes.append("This copy runs from uv's cache, which may be cleared. Prefer `uv tool install`.")
    if _carry_out(plan.changes, plan.apply_install, yes=yes, dry_run=dry_run):
        click.echo(plain(f"Restart {plan.host.title}. To try the servers now: requisite-hub check --config '{path}'"))
        click.echo(f"To undo: requisite-hub uninstall {host}{' --project' if project else ''}")


@click.command(epilog=examples("uninstall claude-desktop"))
@_host
@click.option("--config", hidden=True, expose_value=False)
@_project
@_yes
@_dry_run
def uninstall(host: str, project: bool, yes: bool, dry_run: bool) -> None:
    """Take the hub out of a host, and give back its servers."""
    from requisite_hub.cli.installing.installation import Installation
    from requisite_hub.config.hosts import HOSTS

    plan = Installation(HOSTS[host], Path.cwd() if project else None)
    plan.uninstall()
    if _carry_out(plan.changes, plan.apply_uninstall, yes=yes, dry_run=dry_run):
        click.echo(f"Restart {plan.host.title}.")
