"""Commands that show what is in the namespace."""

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
    with open_hub(config, profile) as hub, progress("Starting servers"):
        facts = hub.explain(name, START_WAIT)
    if as_json:
        print_json(facts)
        return
    click.echo(plain(f"{name} is served by {facts['serving'] or 'nothing'}."))
    if "safe_to_repeat" in facts:
        then = "goes to the next source" if facts["safe_to_repeat"] else "is never sent again"
        click.echo(f"It is {facts['permission'].replace('_', '-')}. After a crash or time-out, a call {then}.")
    rows = (
        (s["source"], s["priority"], s["problem"] or ("answers" if s["source"] == facts["serving"] else "stands by"))
        for s in facts["sources"]
    )
    print_table(("SOURCE", "PRIORITY", "STATE"), rows)
