"""`dashboard`."""

import contextlib
import socket
from pathlib import Path

import click

from requisite_hub.cli.common import examples, log_to_stderr, open_hub


@click.command(epilog=examples("dashboard", "dashboard --config hub.yaml --no-open"))
@click.option("--config", metavar="FILE", help="Show only the hubs of this config. Default: all of your hubs.")
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="The port on 127.0.0.1. Default: a free one.")
@click.option("--open/--no-open", "opens", default=True, help="Whether to open a browser.")
def dashboard(config: str | None, port: int, opens: bool) -> None:
    """Open the dashboard on the hubs that are running.

    It reaches those that hosts have started too, and follows them as they come and go. Only you can open it.
    """
    import asyncio

    from requisite_hub.errors import ConfigError
    from requisite_hub.serving.application import bind

    path = secret = None
    if config:
        engine = open_hub(config).engine
        if not engine.dashboard.enabled:
            raise ConfigError(f"{config} has `dashboard: false`. Take that out to have the page.")
        path = engine.config.path
        secret = engine.dashboard.configured_secret
    log_to_stderr()
    with bind("127.0.0.1", port) as listener, contextlib.suppress(KeyboardInterrupt):
        asyncio.run(_serve(listener, path, secret, opens=opens))


async def _serve(listener: socket.socket, config: Path | None, secret_text: str | None, *, opens: bool) -> None:
    import asyncio
    import threading
    import webbrowser

    from requisite_hub.hub.status_file import request_dashboard, serving_hubs
    from requisite_hub.serving.dashboard.board import Secret
    from requisite_hub.serving.dashboard.front import Front
    from requisite_hub.serving.dashboard.private import serve_until
    from requisite_hub.serving.gate import Gate
    from requisite_hub.serving.owner import can_tell

    gate = Gate(listens=True)
    secret = Secret(secret_text)
    stopping = asyncio.Event()
    front = Front(gate, secret, stopping, find_hubs=lambda: serving_hubs(config), open_port=request_dashboard)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    click.echo(f"The dashboard is at {address}")
    if secret_text is None:
        click.echo(f"The dashboard's secret, for approving calls, is {secret.text}")
    if not await can_tell("127.0.0.1"):
        click.echo(f"This system does not say whose a connection is, so sign in with the token {gate.owner_token}")
    if not serving_hubs(config):
        click.echo("No hub is running yet. The page will show one as soon as a host starts it.")
    click.echo("Press Ctrl-C to stop.")
    if opens:  # A browser that runs in the terminal does not return.
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    try:
        await serve_until(front.app, listener, stopping)
    finally:
        await front.close()
