"""What the commands share."""

import json
import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub

config_option = click.option(
    "--config", metavar="FILE", help="The config. Default: ./hub.yaml, then your config folder's."
)
profile_option = click.option("--profile", metavar="NAME", help="Use only what this profile allows.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
START_WAIT = 30
"""Seconds that a command which lists things gives servers to start."""


def open_hub(
    config: str | None, profile: str | None = None, *, trust_working_folder: bool = True, **options: Any
) -> "Hub":
    from requisite_hub.config.loading import Config, find_config
    from requisite_hub.core import files
    from requisite_hub.hub.hub import Hub

    if path := find_config(config, trust_working_folder=trust_working_folder):
        return Hub.from_file(path, profile=profile, **options)
    click.echo(
        f"No config was found, so the hub is empty. Pass --config, or create {files.config_folder() / 'hub.yaml'}.",
        err=True,
    )
    return Hub(None if trust_working_folder else Config.empty(files.config_folder()), profile=profile, **options)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.getLogger("requisite_hub").addHandler(handler)


def plain(text: object) -> str:
    """Text from servers and models must not steer the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in str(text))


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(header), *([plain(cell).partition("\n")[0] for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
