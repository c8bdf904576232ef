"""`search` and `add`."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli.common import (
    agreed,
    config_option,
    examples,
    for_option,
    json_option,
    plain,
    print_json,
    print_table,
    progress,
    yes_option,
)

if TYPE_CHECKING:
    from requisite_hub.cli.adding.registry import Registry
    from requisite_hub.config.loading import Config


def _registry(given: str | None) -> "Registry":
    from requisite_hub.cli.adding.config_edit import config_path
    from requisite_hub.cli.adding.registry import OFFICIAL, Registry
    from requisite_hub.config.loading import Config
    from requisite_hub.config.variables import expand

    path = config_path(given)
    config = Config.load(path) if path.exists() else None
    written = config and config.settings.registry
    return Registry(expand(written, config.variables) if config and written else OFFICIAL)


@click.command(epilog=examples("search postgres", "search weather forecast --json"))
@click.argument("words", nargs=-1, required=True)
@config_option
@json_option
def search(words: tuple[str, ...], config: str | None, as_json: bool) -> None:
    """Look for servers in the MCP registry.

    It finds those with one of the WORDS in their name, and the others in their name or description.
    """
    registry = _registry(config)
    with progress("Searching the registry"):
        found = registry.search(" ".join(words).split())
    if registry.stopped_early:
        click.echo("The registry has more than was read. Use a rarer word.", err=True)
    if as_json:
        print_json(found)
    elif found:
        rows = ((server["name"], server.get("version", ""), server.get("description", "")) for server in found)
        print_table(("NAME", "VERSION", "DESCRIPTION"), rows)
        click.echo("Anyone may publish there. To add one: requisite-hub add SHORT-NAME --from NAME", err=True)
    else:
        click.echo("No server was found. The registry searches by name, so try the name of the service.")


def _pairs(written: tuple[str, ...], separator: str, flag: str) -> dict[str, str]:
    pairs = {}
    for pair in written:
        name, found, value = pair.partition(separator)
        if not found or not name.strip():
            raise click.UsageError(f"Write each {flag} as NAME{separator}VALUE.")
        pairs[name.strip()] = value.strip() if separator == ":" else value
    return pairs


@click.command(
    epilog=examples(
        "add git -- uvx mcp-server-git",
        "add acme --url https://acme.example/mcp -H 'Authorization: Bearer ${keyring:ACME}'",
        "add weather --from io.github.example/weather",
    )
)
@click.argument("name")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--url", metavar="URL", help="The address of a remote server.")
@click.option("--from", "source", metavar="NAME[@VERSION]", help="The server's full name in the registry.")
@click.option("--via", type=click.Choice(["npm", "pypi", "oci", "remote"]), help="Which of the registry's forms.")
@click.option("--env", "-e", metavar="NAME=VALUE", multiple=True, help="A variable, or an input of the registry's.")
@click.option("--header", "-H", metavar="NAME:VALUE", multiple=True, help="A header for a remote server.")
@for_option
@config_option
@yes_option
def add(
    name: str,
    command: tuple[str, ...],
    url: str | None,
    source: str | None,
    via: str | None,
    env: tuple[str, ...],
    header: tuple[str, ...],
    hosts: tuple[str, ...],
    config: str | None,
    yes: bool,
) -> None:
    """Add a server to the config, and try it.

    Credentials go into the keychain or the .env. Running hubs follow. Exits with 1 if the server does not start.
    """
    from requisite_hub.cli.adding.config_edit import ConfigEdit, config_path, editing
    from requisite_hub.cli.installing.borrowed_rules import borrowed_rules
    from requisite_hub.cli.installing.installed import installed_hubs, labels_of

    if sum(map(bool, (command, url, source))) != 1 or (via and not source):
        raise click.UsageError("Give exactly one of: -- COMMAND, --url URL, and --from NAME.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
        raise click.UsageError("NAME begins each of its tools' names, so keep it short, and use A-Z a-z 0-9 _ -.")
    variables, headers = _pairs(env, "=", "-e"), _pairs(header, ":", "-H")
    before = ConfigEdit(config_path(config), create=True).servers.config()
    _refuse_taken(name, before)
    for installed in installed_hubs(config_path(config)):
        if not hosts or installed.host.name in hosts:
            for message in borrowed_rules(installed, name, before.settings.servers):
                raise click.UsageError(message)
    secrets: dict[str, str] = {}
    if source:
        settings, variables, secrets = _from_registry(name, source, via, variables, before, yes=yes)
    else:
        settings = {"url": url} if url else _local(command, config_path(config).parent)
    if variables if "url" in settings else headers:
        raise click.UsageError("A command takes -e, and a remote server takes -H.")
    for key, added in (("env", variables), ("headers", headers)):
        if added:
            settings[key] = settings.get(key, {}) | added
    if source:
        _confirm(settings, yes=yes)
    with editing(config, create=True) as edit:
        _refuse_taken(name, edit.servers.config())
        for variable, value in secrets.items():
            edit.keep_secret(variable, value)
        edit.servers.add(name, settings | ({"hosts": labels_of(hosts, edit.path)} if hosts else {}))
    click.echo(plain(f"Added '{name}' to {edit.path}."))
    if not installed_hubs(edit.path):
        click.echo(
            plain(f"To give a host this config: requisite-hub install HOST --config {shlex.quote(str(edit.path))}")
        )
    sys.exit(0 if report_trial(edit.servers.config(), name) else 1)


def _refuse_taken(name: str, config: "Config") -> None:
    from requisite_hub.errors import ConfigError

    if name in config.settings.servers:
        raise ConfigError(f"The config already has a server '{name}'. Remove that one first, or choose another name.")


def _local(command: tuple[str, ...], config_folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {"command": command[0]}
    if command[1:]:
        settings["args"] = list(command[1:])
    # A host starts the hub in whatever folder it has open, where a relative script would not be found.
    if any(not Path(word).is_absolute() and os.path.isfile(word) for word in command):  # noqa: PTH113
        settings["cwd"] = "." if Path.cwd() == config_folder else str(Path.cwd())
    return settings


def _from_registry(
    name: str, source: str, via: str | None, given: dict[str, str], config: "Config", *, yes: bool
) -> tuple[dict[str, Any], dict[str, str], dict[str, str]]:
    """Returns the entry, the given variables that it did not ask for, and the secrets to save."""
    from requisite_hub.cli.adding.inputs import Inputs
    from requisite_hub.cli.adding.registry import status_of
    from requisite_hub.cli.adding.server_json import ServerJson

    full_name, _, version = source.partition("@")
    with progress("Asking the registry"):
        entry = _registry(str(config.path)).entry(full_name, version or "latest")
    server = ServerJson.read(entry["server"])
    click.echo(plain(f"{server.name} {server.version}: {server.description}"))
    if status_of(entry) == "deprecated":
        click.echo("Its publisher has marked it as deprecated.")
    inputs = Inputs(name, given, config.variables, ask_for_optional=not yes)
    return server.settings(via, inputs), inputs.unused, inputs.secrets


def _confirm(settings: dict[str, Any], *, yes: bool) -> None:
    from requisite_hub.cli.installing.secret_values import without_secrets

    if "url" in settings:
        lines = [f"It connects to: {settings['url']}"]
    else:
        lines = [f"It runs: {shlex.join([settings['command'], *settings['args']])}"]
    for label, value in (settings.get("env") or settings.get("headers") or {}).items():
        lines.append(f"  with {label}={without_secrets(label, value, lambda _: '***')}")
    for line in lines:
        click.echo(plain(line).replace("\n", "\\n"))
    if not yes and not agreed("Add it, and try it now?", default=False):
        click.echo("Nothing was changed.")
        sys.exit(1)


def report_trial(config: "Config", name: str) -> bool:
    """Starts a server, which saves its catalog, and says how it went. Returns whether it works."""
    from requisite_hub.cli.installing.trial import try_servers

    with progress(f"Trying {name}"):
        tried = try_servers(config, [name]).servers[name]
    if tried.needs_sign_in:
        click.echo(f"It needs you to sign in. Run: requisite-hub login {name}")
    elif tried.problem:
        click.echo(plain(f"It does not work: {tried.problem.rstrip('.')}."), err=True)
        click.echo(plain(f"Correct it in {config.path}, or run: requisite-hub remove {name}"), err=True)
    else:
        click.echo(plain(f"It works, and has these tools: {', '.join(tried.tools.values()) or 'none'}."))
    for notice in tried.notices:
        click.echo(plain(notice))
    return tried.needs_sign_in or not tried.problem
