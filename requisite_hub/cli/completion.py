"""`completion`."""

import click

from requisite_hub.cli.common import examples


@click.command(epilog=examples("completion bash >> ~/.bashrc", "completion fish > ~/.config/fish/conf.d/hub.fish"))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that sets up tab completion."""
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "requisite-hub", "_REQUISITE_HUB_COMPLETE", f"{shell}_source")
