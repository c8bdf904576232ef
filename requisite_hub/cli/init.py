"""`init` and `schema`."""

from pathlib import Path

import click

from requisite_hub.cli.common import examples, plain, print_json

_SCHEMA_LINE = "# yaml-language-server: $schema=./hub.schema.json\n"


@click.command(epilog=examples("init my-hub", "init --from claude-desktop --from cursor"))
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--from", "sources", metavar="HOST", multiple=True, help="Copy the servers of a host, or of a file.")
@click.option("--config", metavar="FILE", default="hub.yaml", help="The config's name in DIR.")
def init(folder: Path, sources: tuple[str, ...], config: str) -> None:
    """Start a project that runs at once.

    With --from, the config has that host's servers, and .env their secrets. The host's own files stay as they are.
    """
    import json
    import shlex
    from importlib import resources
    from importlib.util import find_spec

    from requisite_hub.cli.installing.changes import FileChanges
    from requisite_hub.cli.installing.copying import Copier
    from requisite_hub.config.host_entries import HostReader
    from requisite_hub.config.importing import read_source
    from requisite_hub.config.json_schema import json_schema
    from requisite_hub.errors import ConfigError

    changes, path = FileChanges(), (folder.expanduser() / config).absolute()
    if path.suffix not in (".yaml", ".yml"):
        raise ConfigError("init writes YAML. Give --config a name that ends in .yaml.")
    wanted = {path: _SCHEMA_LINE}
    if not sources:
        starter = resources.files("requisite_hub.cli") / "starter"
        wanted[path] += (starter / "hub.yaml.txt").read_text("utf-8")
        for name in ("tools.py", "test_hub.py"):
            wanted[path.with_name(name)] = (starter / f"{name}.txt").read_text("utf-8").replace("hub.yaml", path.name)
        if taken := [str(file) for file in wanted if file.exists()]:
            raise ConfigError(f"{taken[0]} exists, so nothing was written. Name another folder: requisite-hub init DIR")
    wanted[path.with_name("hub.schema.json")] = json.dumps(json_schema(), indent=2) + "\n"
    for file, text in wanted.items():
        if not file.exists():
            changes.write(file, text)
    if ".env" not in changes.text(ignore := path.with_name(".gitignore")).split():
        changes.append(ignore, ".env\n")
    copier, reader = Copier(changes, path), HostReader(path.parent)
    for entry in [entry for source in sources for entry in read_source(reader, source, Path.cwd())]:
        if entry.problem:
            click.echo(plain(f"{entry.problem} Server '{entry.name}' is not copied."), err=True)
            continue
        name = copier.copy(entry)
        click.echo(plain(f"Server {entry.name} of {entry.origin} is '{name}' in the hub."))
        if entry.needs_host:
            click.echo(plain(f"Check '{name}': {entry.needs_host}."), err=True)
    copier.config()  # Never write what cannot be read back.
    changes.apply()
    for file in changes.paths:
        click.echo(plain(f"Wrote {file}"))
    # Without --config, a hub that is already installed would keep the config that it has.
    option = f"--config {shlex.quote(config)}"
    usual = "" if config == "hub.yaml" else f" {option}"
    if sources:
        steps = [f"requisite-hub check{usual}", f"requisite-hub tools{usual}"]
    else:
        steps = [
            f'requisite-hub run greeter "Ada"{usual}',
            "pytest" if find_spec("pytest") else "pip install pytest && pytest",
        ]
    steps.append(f"requisite-hub install claude-desktop {option}")
    here = [] if path.parent == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    click.echo("Next:\n" + "\n".join(f"  {step}" for step in (*here, *steps)))


@click.command(epilog=examples("schema > hub.schema.json"))
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from requisite_hub.config.json_schema import json_schema

    print_json(json_schema())
