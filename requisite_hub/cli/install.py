"""`install` and `uninstall`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from requisite_hub.cli.common import (
    HOST_NAMES,
    OTHER_HOST_NAMES,
    agreed,
    config_option,
    examples,
    plain,
    profile_option,
    progress,
    yes_option,
)

if TYPE_CHECKING:
    from requisite_hub.cli.installing.changes import FileChanges

_project = click.option("--project", is_flag=True, help="Use the host's file for this folder, not the user's.")
_dry_run = click.option("--dry-run", is_flag=True, help="Show the change and stop.")


def _carry_out(changes: "FileChanges", apply: Callable[[], list[Path]], *, yes: bool, dry_run: bool) -> bool:
    """Returns whether anything was written."""
    for line in changes.shown():
        click.secho(plain(line), fg={"+": "green", "-": "red"}.get(line[:1]), bold=line[:1] not in "+-")
    for note in changes.notes:
        click.echo(plain(note))
    if not changes.paths or dry_run:
        click.echo("Nothing was changed." if changes.paths else "There is nothing to change.")
        return False
    if not yes and not agreed("Make these changes?"):
        click.echo("Nothing was changed.")
        sys.exit(1)
    for backup in apply():
        click.echo(plain(f"Backup: {backup}"))
    return True


@click.command(epilog=examples("install claude-code", "install cursor --project --no-move --yes", "install other"))
@click.argument("host", type=click.Choice([*HOST_NAMES, *OTHER_HOST_NAMES]), metavar="HOST")
@config_option
@profile_option
@_project
@click.option("--move/--no-move", default=None, help="Put the host's servers behind the hub. With --yes, the default.")
@yes_option
@_dry_run
def install(
    host: str, config: str | None, profile: str | None, project: bool, move: bool | None, yes: bool, dry_run: bool
) -> None:
    """Add the hub to a host.

    HOST is claude-desktop, claude-code, cursor, vscode, codex, gemini or opencode. Its servers are started, and those
    that work just as before behind the hub are moved. The change is shown first, and backed up.

    For zed, windsurf, cline, continue and other, it prints an entry to paste.
    """
    from requisite_hub.config.hosts import HOSTS

    if host in OTHER_HOST_NAMES:
        from requisite_hub.cli.installing.pasting import entry_to_paste

        advice, text = entry_to_paste(host, config, profile)
        click.echo(plain(advice), err=True)
        click.echo(text)
        return
    from requisite_hub.cli.installing.installation import Installation

    installation = Installation(HOSTS[host], Path.cwd() if project else None, config, profile)
    if move is None:
        names = ", ".join(candidate.entry.name for candidate in installation.candidates)
        # A project's file may be a stranger's, so even a dry run asks before it starts what is in it.
        unasked = yes or not names or (dry_run and not project)
        move = unasked or agreed(f"Move {names} behind the hub? They will be started now, to compare their tools.")
    with progress("Trying the servers"):
        plan = installation.plan(move=move)
    if "archive-v0" in Path(sys.prefix).parts:
        plan.changes.notes.append("This copy runs from uv's cache, which may be cleared. Prefer `uv tool install`.")
    if _carry_out(plan.changes, lambda: installation.apply(plan), yes=yes, dry_run=dry_run):
        click.echo(plain(f"Restart {HOSTS[host].title}. The hub's config is {installation.config_path}"))
        click.echo(f"To undo: requisite-hub uninstall {host}{' --project' if project else ''}")


@click.command(epilog=examples("uninstall claude-desktop"))
@click.argument("host", type=click.Choice(HOST_NAMES), metavar="HOST")
@click.option("--config", hidden=True, expose_value=False)
@_project
@yes_option
@_dry_run
def uninstall(host: str, project: bool, yes: bool, dry_run: bool) -> None:
    """Take the hub out of a host, and give back its servers."""
    from requisite_hub.cli.installing.removal import Removal
    from requisite_hub.config.hosts import HOSTS

    removal = Removal(HOSTS[host], Path.cwd() if project else None)
    if _carry_out(removal.changes, removal.apply, yes=yes, dry_run=dry_run):
        click.echo(f"Restart {HOSTS[host].title}.")
