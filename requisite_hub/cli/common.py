"""What the commands share."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub

config_option = click.option(
    "--config",
    metavar="FILE",
    type=click.Path(readable=False),
    help="The config. Default: $REQUISITE_HUB_CONFIG, ./hub.yaml, then your config folder's.",
)
profile_option = click.option("--profile", metavar="NAME", help="Use only what this profile allows.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
START_WAIT = 30
"""Seconds that a command which lists things gives servers to start."""
HOST_NAMES = ("claude-desktop", "claude-code", "cursor", "vscode", "codex", "gemini", "opencode")
"""The hosts whose files `install` edits."""
OTHER_HOST_NAMES = ("zed", "windsurf", "cline", "continue", "other")
for_option = click.option(
    "--for",
    "hosts",
    metavar="HOST",
    multiple=True,
    type=click.Choice([*HOST_NAMES, *OTHER_HOST_NAMES]),
    help="For this host alone. Default: for all.",
)


def agreed(question: str, *, default: bool = True) -> bool:
    """Asks for a yes or a no. With nobody there to answer, the command ends and says how to go ahead."""
    try:
        return click.confirm(plain(question), default=default)
    except click.Abort as error:
        if isinstance(error.__context__, EOFError):
            raise click.UsageError("Nothing was changed, as nobody answered. Pass --yes to go ahead.") from None
        raise


def examples(*commands: str) -> str:
    """An epilog for a command's help."""
    return "\b\nExamples:\n" + "\n".join(f"  requisite-hub {command}" for command in commands)


@contextlib.contextmanager
def progress(message: str) -> Iterator[None]:
    """Show on a terminal that slow work goes on. Scripts see nothing of it."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(plain(message))):
        yield


def open_hub(
    config: str | None, profile: str | None = None, *, trust_working_folder: bool = True, **options: Any
) -> "Hub":
    from requisite_hub._runtime import files
    from requisite_hub.config.loading import Config, find_config
    from requisite_hub.hub.hub import Hub

    if path := find_config(config, trust_working_folder=trust_working_folder):
        return Hub.from_file(path, profile=profile, **options)
    click.echo(
        f"No config was found, so the hub is empty. Pass --config, run `requisite-hub init`, "
        f"or create {files.config_folder() / 'hub.yaml'}.",
        err=True,
    )
    return Hub(None if trust_working_folder else Config.empty(files.config_folder()), profile=profile, **options)


def log_to_stderr() -> None:
    import logging

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.getLogger("requisite_hub").addHandler(handler)


def plain(text: object) -> str:
    """Text from servers and models must not steer the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in str(text))


def print_json(data: object) -> None:
    import json

    click.echo(json.dumps(data, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """On a terminal the last column is cut to fit. A pipe gets all of it."""
    import shutil

    cells = [list(header), *([plain(str(cell).strip()).partition("\n")[0] for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    room = max(shutil.get_terminal_size().columns, sum(widths[:-1]) + 2 * len(widths) + 30)
    for row in cells:
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
        cut = sys.stdout.isatty() and len(line) > room
        click.secho(f"{line[: room - 1]}…" if cut else line, bold=row is cells[0])
