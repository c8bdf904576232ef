"""The `requisite-hub` command. Each command imports the hub only when it runs, so that `--help` is quick."""

import sys
from importlib import import_module
from typing import Any

import click

from requisite_hub.core.version import __version__

_COMMANDS = {
    "serve": "serve",
    "tools": "namespace",
    "capabilities": "namespace",
    "agents": "namespace",
    "explain": "namespace",
    "call": "call",
    "run": "run",
    "chat": "chat",
    "providers": "providers",
    "status": "servers",
    "logs": "servers",
    "login": "servers",
    "trust": "servers",
    "runs": "runs",
    "index": "index",
}
"""Each command, in the order of the help, and the module that has it."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        from requisite_hub.core.errors import ConfigError, HubError

        try:
            return super().invoke(ctx)
        except HubError as error:
            from requisite_hub.core.secrets import redact

            click.echo(f"Error: {redact(str(error))}", err=True)
            sys.exit(2 if isinstance(error, ConfigError) else 1)
        except KeyboardInterrupt:
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="requisite-hub")
def main() -> None:
    """One MCP server in front of many."""
