"""`index`: reads files into a knowledge base."""

import sys
from pathlib import Path

import click

from requisite_hub.cli.common import config_option, examples, json_option, plain, print_json


@click.command(epilog=examples("index notes ~/notes", "index notes --rebuild"))
@click.argument("name")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--rebuild", is_flag=True, help="Redo unchanged files too.")
@config_option
@json_option
def index(name: str, paths: tuple[str, ...], rebuild: bool, config: str | None, as_json: bool) -> None:
    """Read text, Markdown, HTML and PDF files into a knowledge base.

    It redoes what changed and drops what was deleted. With no PATH, it takes the base's `paths`, and drops
    what has left them.
    """
    from dataclasses import asdict

    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from requisite_hub.config.loading import Config, find_config
    from requisite_hub.config.variables import expand
    from requisite_hub.errors import ConfigError
    from requisite_hub.knowledge.retriever import Retriever
    from requisite_hub.knowledge.stores import MemoryStore

    if not (found := find_config(config)):
        raise ConfigError(f"No config was found. Pass --config, or create hub.yaml with knowledge: {{{name}: {{}}}}.")
    loaded = Config.load(found)
    with Retriever.from_config(loaded, name) as retriever:
        if isinstance(retriever.store, MemoryStore):
            raise loaded.error(("knowledge", name, "store"), "a memory store would end with this command. Use sqlite.")
        declared = expand(loaded.settings.knowledge[name].paths, loaded.variables)
        places = list(map(Path, paths) if paths else map(loaded.resolve, declared))
        if not places and not retriever.sources():
            raise click.UsageError(f"Name a file or folder, or list some under knowledge.{name}.paths.")
        if not places:
            click.echo(f"No file is checked for changes: give a PATH, or list knowledge.{name}.paths.", err=True)
        console = Console(stderr=True)
        with Progress(
            *Progress.get_default_columns(), MofNCompleteColumn(), console=console, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task("Indexing", total=None)

            def show(done: int, total: int) -> None:
                bar.update(task, completed=done, total=total)
                if done and bar.disable:
                    click.echo(f"{done}/{total} documents", err=True)

            try:
                report = retriever.index(*places, progress=show, rebuild=rebuild, prune=not paths)
            except KeyboardInterrupt:
                click.echo("Stopped. What was finished is kept: run the command again to go on.", err=True)
                raise
    for source, reason in (report.partial | report.failed).items():
        click.echo(plain(f"{source}: {reason}"), err=True)
    if as_json:
        print_json(asdict(report))
    else:
        extra = {"of other kinds ignored": report.ignored, "in part": len(report.partial), "failed": len(report.failed)}
        click.echo(
            f"{name}: {report.indexed} indexed ({report.chunks} chunks), {report.unchanged} unchanged, "
            f"{report.removed} removed{''.join(f', {count} {what}' for what, count in extra.items() if count)}. "
            f"Search goes by keywords{f' and {retriever.embedder.id}' if retriever.embedder else ' alone'}."
        )
    sys.exit(1 if report.failed else 0)
