"""Commands that show what is in the namespace."""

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
    print_table,
    profile_option,
    progress,
)

if TYPE_CHECKING:
    from requisite_hub.hub.hub import Hub


@click.command(epilog=examples("tools", "tools --profile reader --json"))
@config_option
@profile_option
@json_option
def tools(config: str | None, profile: str | None, as_json: bool) -> None:
    """List the published tools."""
    from requisite_hub.core.tools import Permission

    with open_hub(config, profile) as hub, progress("Starting servers"):
        status = hub.status(START_WAIT)
        definitions = hub.requires().definitions
    down = [
        f"Server {name} is down: {facts['problem']}" for name, facts in status["servers"].items() if "problem" in facts
    ]
    for problem in (*down, *status["problems"]):
        click.echo(plain(problem), err=True)
    if as_json:
        print_json(definitions)
    else:
        rows = ((tool["name"], Permission.of(tool).value, tool.get("description") or "") for tool in definitions)
        print_table(("TOOL", "PERMISSION", "DESCRIPTION"), rows)


@click.command(epilog=examples("capabilities --config examples/hub.yaml"))
@config_option
@profile_option
@json_option
def capabilities(config: str | None, profile: str | None, as_json: bool) -> None:
    """List the capabilities, and who serves each."""
    with open_hub(config, profile) as hub, progress("Starting servers"):
        status = hub.status(START_WAIT)
    found = [{"name": name, **facts} for name, facts in status["capabilities"].items()]
    for name, facts in status["servers"].items():
        if name not in status["capabilities"]:
            source = {"source": f"{name}.*", "priority": 0, "problem": facts.get("problem")}
            found.append(
                {"name": name, "serving": None if source["problem"] else source["source"], "sources": [source]}
            )
    if as_json:
        print_json(found)
    else:
        rows = ((c["name"], c["serving"] or "nothing", ", ".join(s["source"] for s in c["sources"])) for c in found)
        print_table(("CAPABILITY", "SERVED BY", "SOURCES"), rows)


@click.command(epilog=examples("agents --json"))
@config_option
@profile_option
@json_option
def agents(config: str | None, profile: str | None, as_json: bool) -> None:
    """List the agents and workflows."""
    hub = open_hub(config, profile)
    found = [
        {
            "name": name,
            "kind": runnable.kind,
            "requires": list(
                dict.fromkeys(n for scope in runnable.scope(hub.binding.runner).flattened() for n in scope.requires)
            ),
            "description": runnable.description,
        }
        for name, runnable in (*hub.agents.items(), *hub.workflows.items())
    ]
    if as_json:
        print_json(found)
    else:
        rows = ((a["name"], a["kind"], ", ".join(a["requires"]), a["description"]) for a in found)
        print_table(("NAME", "KIND", "REQUIRES", "DESCRIPTION"), rows)


@click.command(epilog=examples("explain weather"))
@click.argument("name")
@config_option
@profile_option
@json_option
def explain(name: str, config: str | None, profile: str | None, as_json: bool) -> None:
    """Say who would answer a call to NAME, and why not the others."""
    from requisite_hub._runtime import portal

    with open_hub(config, profile) as hub, progress("Starting servers"):
        facts = hub.explain(name, START_WAIT)
        facts |= portal.apply(lambda: _routing(hub, name))
    if as_json:
        print_json(facts)
        return
    click.echo(plain(f"{name} is served by {facts['serving'] or 'nothing'}."))
    if "safe_to_repeat" in facts:
        then = "goes to the next source" if facts["safe_to_repeat"] else "is never sent again"
        click.echo(f"It is {facts['permission'].replace('_', '-')}. After a crash or time-out, a call {then}.")
    if facts["sticky"]:
        click.echo(f"A session stays with the source that it has written to, in the group '{facts['sticky']}'.")
    rows = ((source["source"], source["priority"], _state(source, facts)) for source in facts["sources"])
    print_table(("SOURCE", "PRIORITY", "STATE"), rows)
    for note in facts["notes"]:
        click.echo(plain(f"Note: {note}"))


def _state(source: dict[str, Any], facts: dict[str, Any]) -> str:
    if source["problem"]:
        return str(source["problem"])
    if source["source"] == facts["serving"]:
        return "answers"
    return "stands by" if source["source"] in facts["standing_by"] else "answers for its own tools only"


def _routing(hub: "Hub", name: str) -> dict[str, Any]:
    from requisite_hub.cli.capability_findings import misfits
    from requisite_hub.namespace.diagnosis import remarks

    table = hub.engine.namespace.table(hub.binding.context())
    entries = [table.entries[name]] if name in table.entries else table.matching(name)
    capability = entries[0].capability if entries else name
    standbys = [source for entry in entries for source in entry.sources[1:]]
    declared = hub.engine.config.settings.capabilities
    notes = list(remarks(capability, declared, table))
    for written in (declared[capability].sources or ()) if capability in declared else ():
        notes += misfits(table, capability, written)
    return {
        "sticky": next((entry.route.group for entry in entries if entry.route and entry.route.group), None),
        "standing_by": sorted(
            {source.label if name in table.entries else source.family or source.label for source in standbys}
        ),
        "notes": [note for _, note in notes],
    }
