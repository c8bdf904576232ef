"""The `requisite-hub` command. Each command imports the hub only when it runs, so that `--help` is quick."""

import io
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from requisite_hub._runtime.version import __version__
from requisite_hub.cli.common import examples

_GROUPS = {
    "Set up": {"init": "init", "install": "install", "uninstall": "install", "check": "check", "serve": "serve"},
    "Choose servers": {
        **dict.fromkeys(("search", "add"), "add"),
        **dict.fromkeys(("remove", "enable", "disable"), "manage"),
        "secret": "secret",
    },
    "Look": {
        **dict.fromkeys(("tools", "capabilities", "agents", "explain"), "namespace"),
        "providers": "providers",
        "suggest": "suggest",
    },
    "Use": {"call": "call", "run": "run", "chat": "chat", "runs": "runs", "index": "index"},
    "Look after servers": {
        **dict.fromkeys(("status", "logs", "login", "logout", "trust"), "servers"),
        "restart": "manage",
    },
    "Watch": {"dashboard": "dashboard", "usage": "usage"},
    "Editors and shells": {"schema": "init", "completion": "completion"},
}
"""Each command, in the order of the help, and the module that has it."""
_COMMANDS = {name: module for group in _GROUPS.values() for name, module in group.items()}


def _fail(message: str, code: int) -> NoReturn:
    from requisite_hub._runtime.redaction import redact
    from requisite_hub.cli.common import plain

    click.echo(f"Error: {plain(redact(message))}", err=True)
    sys.exit(code)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{_COMMANDS[cmd_name]}"), cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            from requisite_hub.errors import did_you_mean

            ctx.fail(f"No such command '{args[0]}'.{did_you_mean(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for title, names in _GROUPS.items():
            commands = {name: command for name in names if (command := self.get_command(ctx, name))}
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), c.get_short_help_str(64)) for name, c in commands.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (KeyboardInterrupt, click.Abort):
            click.echo(err=True)
            sys.exit(130)
        except Exception as error:
            from requisite_hub.errors import ConfigError, HubError, describe

            if os.environ.get("REQUISITE_HUB_DEBUG"):
                raise
            if isinstance(error, HubError):
                _fail(str(error), 2 if isinstance(error, ConfigError) else 1)
            if isinstance(error, OSError) and error.filename:
                _fail(f"{error.filename}: {error.strerror}.", 1)
            _fail(
                f"{describe(error)}\nThe hub did not expect this. Set REQUISITE_HUB_DEBUG=1 to see where it arose.", 1
            )


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples("init my-hub", "install claude-desktop", "call weather city=Oslo", "COMMAND --help"),
)
@click.version_option(__version__, prog_name="requisite-hub")
def main() -> None:
    """One MCP server in front of many."""
    # Windows writes to a pipe or a file in its ANSI code page, in which one arrow would lose a tool's result.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
