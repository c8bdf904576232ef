"""`suggest`: drafts capabilities from the servers at hand."""

from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli.common import (
    START_WAIT,
    config_option,
    examples,
    json_option,
    open_hub,
    plain,
    print_json,
    progress,
)

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub

_CAUTION = "Read them first: the sources of a capability must be able to stand in for one another."


async def _draft(hub: "Hub") -> dict[str, Any]:
    from requisite_hub.errors import HubError
    from requisite_hub.knowledge.cache import VectorCache
    from requisite_hub.knowledge.embedders import embedder_for
    from requisite_hub.namespace.suggest.drafts import drafts

    config = hub.engine.config
    table = hub.engine.namespace.table(hub.binding.context())
    for server in table.unlisted:
        click.echo(plain(f"Server {server.name} is left out, as it has not listed its tools."), err=True)
    taken = {*config.settings.agents, *config.settings.workflows}
    if embedder := embedder_for(config.settings.tool_search.embeddings, config):
        try:
            return await drafts(table, taken, VectorCache(embedder, on_disk=True))
        except HubError as error:
            click.echo(plain(f"Going by words alone. {error}"), err=True)
        finally:
            await embedder.close()
    return await drafts(table, taken)


@click.command(epilog=examples("suggest", "suggest --write"))
@config_option
@click.option("--write", is_flag=True, help="Add the drafts to the config.")
@json_option
def suggest(config: str | None, write: bool, as_json: bool) -> None:
    """Draft capabilities from tools that do the same job.

    The drafts come with their argument mappings. No tool is called, and nothing is changed without --write.
    """
    import yaml

    from requisite_hub._runtime import portal
    from requisite_hub.cli.adding.config_edit import editing
    from requisite_hub.config.loading import required_config

    path = required_config(config)
    with open_hub(config) as hub, progress("Comparing the servers' tools"):
        hub.status(START_WAIT)
        drafted = portal.run(_draft(hub))
    if as_json:
        print_json({"capabilities": drafted})
    elif drafted:
        text = yaml.safe_dump(
            {"capabilities": drafted}, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
        )
        click.echo(plain(text), nl=False)
    if not drafted:
        click.echo("No two servers have tools that look as if they did the same job.", err=True)
    elif write:
        with editing(config) as edit:
            for name, draft in drafted.items():
                edit.changes.put(edit.path, ("capabilities", name), draft)
        click.echo(f"Added {len(drafted)} to {path}.", err=True)
    else:
        click.echo(f"{_CAUTION} To add them to the config, run this again with --write.", err=True)
