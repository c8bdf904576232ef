"""`remove`, `enable`, `disable` and `restart`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from requisite_hub.cli.add import report_trial
from requisite_hub.cli.common import HOST_NAMES, OTHER_HOST_NAMES, config_option, examples, for_option, plain

if TYPE_CHECKING:
    from requisite_hub.cli.adding.config_edit import ConfigEdit

_RESTART_WAIT = 10
"""Seconds that a running hub is given to take a request."""


def _report(edit: "ConfigEdit", message: str) -> None:
    click.echo(plain(f"{message} Running hubs follow." if edit.changes.paths else "There is nothing to change."))


@click.command(epilog=examples("remove git"))
@click.argument("name")
@config_option
def remove(name: str, config: str | None) -> None:
    """Take a server out of the config."""
    from requisite_hub.cli.adding.config_edit import editing
    from requisite_hub.cli.installing.editing import REMOVE
    from requisite_hub.config.variables import names_in
    from requisite_hub.errors import ConfigError

    with editing(config) as edit:
        server = edit.server(name)
        if name in edit.servers.own():
            edit.changes.put(edit.path, edit.servers.place_of(name), REMOVE)
        settings = edit.servers.config().settings
        if name in settings.servers:
            raise ConfigError(f"'{name}' is imported. Remove it from its host, or run: requisite-hub disable {name}")
    _report(edit, f"Removed '{name}' from {edit.path}.")
    for capability, declared in settings.capabilities.items():
        if any(source.split([name]) for source in declared.sources or ()):
            click.echo(plain(f"Capability '{capability}' still names it as a source."))
    unused = names_in(server.definition) - names_in(settings.model_dump())
    for variable in sorted(unused & edit.servers.saved().keys()):
        click.echo(f"{variable} stays in the .env. To delete it: requisite-hub secret remove {variable}")


def _switch(edit: "ConfigEdit", name: str, *, on: bool) -> None:
    from requisite_hub.cli.installing.editing import REMOVE

    if edit.server(name).disabled != on:
        return
    place = edit.servers.place_of(name)
    written = edit.changes.document(edit.path).get(*place) or {}
    if not on and "enabled" in written:
        edit.put(name, "enabled", False)
    elif not on:
        edit.put(name, "disabled", True)
    elif written.keys() == {"disabled"}:  # It only stood there to switch off an imported server.
        edit.changes.put(edit.path, place, REMOVE)
    else:
        if "disabled" in written:
            edit.put(name, "disabled", REMOVE)
        if "enabled" in written:
            edit.put(name, "enabled", True)
    if on and edit.server(name).disabled:  # Its host has it switched off.
        edit.put(name, "disabled", False)


@click.command(epilog=examples("enable git", "enable git --for cursor"))
@click.argument("name")
@for_option
@config_option
def enable(name: str, hosts: tuple[str, ...], config: str | None) -> None:
    """Switch a server on, or give it to another host."""
    from requisite_hub.cli.adding.config_edit import editing
    from requisite_hub.cli.installing.installed import labels_of

    with editing(config) as edit:
        _switch(edit, name, on=True)
        had = edit.server(name).hosts
        if had is not None and (added := [label for label in labels_of(hosts, edit.path) if label not in had]):
            edit.put(name, "hosts", [*had, *added])
    _report(edit, f"'{name}' is on for {', '.join(edit.server(name).hosts or ['every host'])}.")
    if hosts and edit.changes.paths:
        click.echo("A host's rules about its tools hold in that host alone.")


@click.command(epilog=examples("disable git", "disable git --for cursor"))
@click.argument("name")
@for_option
@config_option
def disable(name: str, hosts: tuple[str, ...], config: str | None) -> None:
    """Switch a server off, and keep its entry."""
    from requisite_hub.cli.adding.config_edit import editing
    from requisite_hub.cli.installing.installed import labels_of

    with editing(config) as edit:
        had = edit.server(name).hosts
        if not hosts:
            _switch(edit, name, on=False)
        else:
            labels = labels_of([*HOST_NAMES, *OTHER_HOST_NAMES], edit.path) if had is None else had
            kept = [label for label in labels if label.partition(":")[0] not in hosts]
            if kept != labels:
                edit.put(name, "hosts", kept)
    _report(edit, f"'{name}' is off for {', '.join(hosts) or 'every host'}.")


@click.command(epilog=examples("restart playwright"))
@click.argument("name")
@config_option
def restart(name: str, config: str | None) -> None:
    """Restart a server in every hub that is serving it.

    With no such hub, it starts the server once, which renews its saved list of tools.
    """
    from requisite_hub.cli.adding.config_edit import ConfigEdit, config_path
    from requisite_hub.errors import ConfigError, Unavailable
    from requisite_hub.hub.status_file import request_restart, serving_hubs

    hubs = [hub for hub in serving_hubs(Path(config) if config else None) if name in hub["servers"]]
    if not hubs:
        edit = ConfigEdit(config_path(config))
        if edit.server(name).disabled:
            raise ConfigError(f"'{name}' is switched off. Run: requisite-hub enable {name}")
        click.echo(plain(f"No hub is serving '{name}', so it is tried now."))
        sys.exit(0 if report_trial(edit.servers.config(), name) else 1)
    requests = {hub["pid"]: request_restart(hub["id"], name) for hub in hubs}
    deadline = time.monotonic() + _RESTART_WAIT
    while (waiting := [pid for pid, path in requests.items() if path.exists()]) and time.monotonic() < deadline:
        time.sleep(0.05)
    for path in requests.values():
        path.unlink(missing_ok=True)
    if waiting:
        raise Unavailable(f"The hub in process {waiting[0]} did not answer. Restart its host.")
    click.echo(plain(f"Restarted '{name}' in {len(hubs)} running hub{'s' * (len(hubs) > 1)}."))
