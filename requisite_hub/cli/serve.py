"""`serve`."""

import gc
from typing import Any

import click

from requisite_hub.cli.common import config_option, examples, log_to_stderr, open_hub, profile_option


@click.command(epilog=examples("serve --http --config hub.yaml"))
@config_option
@profile_option
@click.option("--http", is_flag=True, help="Serve HTTP at /mcp instead of stdio.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--tls-cert", metavar="FILE", help="Serve HTTPS with this PEM certificate chain.")
@click.option("--tls-key", metavar="FILE", help="Its private key.")
@click.option(
    "--trusted-proxy", "trusted_proxies", metavar="ADDRESS", multiple=True, help="Believe its X-Forwarded headers."
)
def serve(config: str | None, profile: str | None, http: bool, host: str, port: int, **options: Any) -> None:
    """Serve the hub to MCP hosts."""
    # The process is ours alone. Imports and calls make few cycles, and looking for them so often slows both.
    gc.set_threshold(20_000)
    if not http:
        from requisite_hub.serving.stdio import claim_stdio

        claim_stdio()  # Before any of the config's modules can print.
    log_to_stderr()
    hub = open_hub(config, profile, trust_working_folder=http)
    hub.serve(http=http, host=host, port=port, **options)
