"""`runs`."""

import contextlib
import json
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from requisite_hub.cli.common import config_option, examples, json_option, open_hub, plain, print_json, print_table

if TYPE_CHECKING:
    from requisite_hub.runs.handle import RunsHandle, Status

Json = dict[str, Any]
_run = click.argument("run_id", metavar="RUN")
_question = click.option("--question", metavar="ID", help="Which question, if the run has several.")
_wait = click.option("--wait", is_flag=True, help="Wait for the run, and go on with it here if no hub does.")


@contextlib.contextmanager
def _runs(config: str | None) -> Iterator["RunsHandle"]:
    """Starts no server, and takes up no run that it would only drop on exit."""
    from requisite_hub.runs.handle import RunsHandle

    with contextlib.closing(open_hub(config)) as hub:
        yield RunsHandle(hub.engine.runner.runs, hub.binding, resumes=False)


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


def _cost(usd: float | None) -> str:
    return "-" if usd is None else f"${usd:.4f}"


@click.group(epilog=examples("runs list --status waiting", "runs show RUN", "runs approve RUN"))
def runs() -> None:
    """See, answer and cancel runs."""


@runs.command("list", epilog=examples("runs list", "runs list --status waiting --json"))
@click.option("--status", type=click.Choice(["running", "waiting", "done", "failed", "cancelled"]))
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@config_option
@json_option
def list_runs(status: "Status | None", limit: int, config: str | None, as_json: bool) -> None:
    """List runs, the latest first."""
    with _runs(config) as handle:
        found = handle.list(limit, status=status)
    if as_json:
        print_json(found)
    elif not found:
        click.echo("There are no runs.")
    else:
        rows = (
            [
                *(run[key] for key in ("id", "name", "status", "caller")),
                _time(run["started"]),
                _cost(run["cost_usd"]),
                ", ".join(f"{asked['kind']}: {asked['name']}" for asked in run["waiting_for"]),
            ]
            for run in found
        )
        print_table(["RUN", "NAME", "STATUS", "CALLER", "STARTED", "COST", "WAITING FOR"], rows)


@runs.command(epilog=examples("runs show RUN"))
@_run
@config_option
@json_option
def show(run_id: str, config: str | None, as_json: bool) -> None:
    """Show a run: its steps, its artifacts, and what it waits for."""
    with _runs(config) as handle:
        run = handle.show(run_id)
    if as_json:
        print_json(run)
        return
    click.echo(plain(f"{run['name']} ({run['id']}): {run['status']}"))
    click.echo(plain(f"Started by {run['caller']} at {_time(run['started'])}. Cost: {_cost(run['cost_usd'])}"))
    click.echo(plain(f"Prompt: {run['prompt']}\n"))
    if run["steps"]:
        print_table(["KIND", "STEP", "SOURCE", "SECONDS", "TOKENS IN/OUT", "COST", ""], map(_step_row, run["steps"]))
    for name, text in run["artifacts"].items():
        click.echo(plain(f"Artifact {name}: {len(text):,} characters (--json has them all)"))
    for asked in run["waiting_for"]:
        click.echo(plain(f"\nWaiting for {asked['id']}: {asked['message']}"))
        fields = ", ".join(asked["schema"].get("properties") or ()) or "none"
        hints = {
            "outcome_unknown": "`runs approve` runs it again, and `runs deny` skips it.",
            "question": f"Answer with `runs approve {run['id']} field=value`. Its fields: {fields}.",
        }
        click.echo(plain(hints.get(asked["kind"], "Answer with `runs approve` or `runs deny`.")))
    for label, key in (("Answer", "content"), ("Error", "error")):
        if run[key] is not None:
            click.echo(plain(f"\n{label}: {run[key]}"))


def _step_row(step: Json) -> list[object]:
    usage = step["usage"]
    tokens = f"{usage['input_tokens']}/{usage['output_tokens']}" if usage else "-"
    note = "skipped" if step["skipped"] else step["error"] or ""
    seconds = f"{step['seconds']:.3f}"
    return [step["kind"], step["name"], step["source"] or "-", seconds, tokens, _cost(step["cost_usd"]), note]


@runs.command(epilog=examples("runs approve RUN", "runs approve RUN city=Oslo days=3 --wait"))
@_run
@click.argument("fields", nargs=-1, metavar="[FIELD=VALUE]...")
@_question
@_wait
@config_option
@json_option
def approve(
    run_id: str, fields: tuple[str, ...], question: str | None, wait: bool, config: str | None, as_json: bool
) -> None:
    """Approve a call, answer a question, or retry a step whose outcome is unknown."""

    def answer(handle: "RunsHandle") -> Json:
        asked = (
            [asked for asked in handle.show(run_id)["waiting_for"] if question in (None, asked["id"])] if fields else []
        )
        return handle.approve(run_id, _form(fields, asked[0]["schema"] if asked else {}), question=question)

    _answer(answer, wait, config, as_json)


def _form(pairs: tuple[str, ...], schema: Json) -> Json:
    """A value is JSON if it can be, unless the form wants text."""
    form = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals:
            raise click.UsageError(f"'{pair}' has no value. Write each field as field=value.")
        form[key] = value
        if (schema.get("properties") or {}).get(key, {}).get("type") != "string":
            with contextlib.suppress(ValueError):
                form[key] = json.loads(value)
    return form


@runs.command(epilog=examples("runs deny RUN"))
@_run
@_question
@_wait
@config_option
@json_option
def deny(run_id: str, question: str | None, wait: bool, config: str | None, as_json: bool) -> None:
    """Deny a call, decline a question, or skip a step whose outcome is unknown."""
    _answer(lambda handle: handle.deny(run_id, question=question), wait, config, as_json)


def _answer(answer: Callable[["RunsHandle"], Json], wait: bool, config: str | None, as_json: bool) -> None:
    with _runs(config) as handle:
        run = answer(handle)
        text = f"Run {run['id']} is {run['status']}."
        if wait and run["durable"] and not run["ended"]:
            text = handle.result(run["id"]).content
            run = handle.show(run["id"])
        elif run["durable"] and run["status"] == "running" and not handle.anyone_serving():
            text = f"The answer is kept. Run {run['id']} goes on when a hub serves this config."
    if as_json:
        print_json(run)
    else:
        click.echo(plain(text))


@runs.command(epilog=examples("runs cancel RUN"))
@_run
@config_option
@json_option
def cancel(run_id: str, config: str | None, as_json: bool) -> None:
    """Stop a run for good."""
    with _runs(config) as handle:
        run = handle.cancel(run_id)
    if as_json:
        print_json(run)
    else:
        click.echo(f"Run {run['id']} is cancelled.")
