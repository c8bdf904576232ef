"""`providers`: which model vendors there are, and which are ready."""

import click

from requisite_hub.cli.common import config_option, examples, json_option, print_json, print_table


@click.command(epilog=examples("providers", "providers --json"))
@config_option
@json_option
def providers(config: str | None, as_json: bool) -> None:
    """List model providers, and whether each has its key. Nothing is sent."""
    from requisite_hub.config.loading import Config, find_config
    from requisite_hub.models.providers import Providers

    path = find_config(config)
    rows = Providers(Config.load(path) if path else Config.empty()).describe()
    if as_json:
        return print_json(rows)
    print_table(
        ("PROVIDER", "ADAPTER", "DEFAULT MODEL", "STATUS"),
        (
            (row["name"] + " (default)" * row["default"], row["adapter"], row["default_model"] or "", row["status"])
            for row in rows
        ),
    )
    return None
