"""`secret set` and `secret remove`."""

import contextlib
import os
import re
import sys
from pathlib import Path

import click

from requisite_hub.cli.common import config_option, examples


def _checked(context: click.Context, parameter: click.Parameter, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise click.UsageError(
            "NAME takes A-Z a-z 0-9 _. The value is asked for, so that it stays out of your history."
        )
    return name


def _tell_running_hubs(config: Path) -> None:
    """They watch the config, and cannot watch a keychain."""
    with contextlib.suppress(OSError):
        os.utime(config)


_name = click.argument("name", callback=_checked)


@click.group(epilog=examples("secret set GITHUB_TOKEN", "secret remove GITHUB_TOKEN"))
def secret() -> None:
    """Keep secrets in the system's keychain.

    The config names one as ${keyring:NAME}. Where there is no keychain, the .env beside the config is used.
    """


@secret.command("set", epilog=examples("secret set GITHUB_TOKEN", "secret set GITHUB_TOKEN < token.txt"))
@_name
@config_option
def set_secret(name: str, config: str | None) -> None:
    """Save a secret, which is asked for or read from stdin."""
    from requisite_hub.cli.adding.config_edit import editing

    value = click.prompt(f"The value of {name}", hide_input=True) if sys.stdin.isatty() else sys.stdin.read()
    value = value.removeprefix("\ufeff").strip()
    if not value:
        raise click.UsageError("The value is empty, so nothing was saved.")
    with editing(config, create=True) as edit:
        reference = edit.keep_secret(name, value)
    _tell_running_hubs(edit.path)
    click.echo(f'Use it in the config as "{reference}".')


@secret.command("remove", epilog=examples("secret remove GITHUB_TOKEN"))
@_name
@config_option
def remove_secret(name: str, config: str | None) -> None:
    """Delete a secret from the keychain and the .env."""
    from requisite_hub.cli.adding.config_edit import config_path
    from requisite_hub.cli.installing.changes import FileChanges
    from requisite_hub.cli.installing.copying import set_variable
    from requisite_hub.config import keychain
    from requisite_hub.errors import HubError

    changes = FileChanges()
    set_variable(changes, config_path(config).with_name(".env"), name, None)
    places = [*map(str, changes.paths), *(["the system's keychain"] if keychain.remove(name) else ())]
    if not places:
        raise HubError(f"There is no secret {name}, in the keychain or in the .env.")
    changes.apply()
    _tell_running_hubs(config_path(config))
    click.echo(f"Removed {name} from {' and '.join(places)}.")
