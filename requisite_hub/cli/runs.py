"""`runs`."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

import click

from requisite_hub.cli.call import read_arguments
from requisite_hub.cli.common import config_option, examples, json_option, open_hub, plain, print_json, print_table

if TYPE_CHECKING:
    from requisite_hub.runs.handle import RunsHandle
    from requisite_hub.runs.views import RunDetails, RunRecord, RunState, StepRecord

_ITEMS_SHOWN = 20
_ERROR_WIDTH = 200
_run = click.argument("run_id", metavar="RUN")
_question = click.option("--question", metavar="ID", help="Which question, if the run has several.")
_wait = click.option("--wait", is_flag=True, help="Wait for the run, and go on with it here if no hub does.")
_answer_as = click.option("--caller", metavar="NAME", help="Who answers. An approval under `approved_by` needs this.")
_profile = click.option("--profile", metavar="NAME", help="The profile of the one who answers.")


@contextlib.contextmanager
def _runs(
    config: str | None, caller: str | None = None, profile: str | None = None, *, audited: bool = False
) -> Iterator[tuple["RunsHandle", "RunsHandle"]]:
    """Gives everyone's runs, and those of the caller. It starts no server, and takes up no run by itself."""
    from requisite_hub._runtime import portal
    from requisite_hub.runs.handle import RunsHandle

    if profile and not caller:
        raise click.UsageError("Say who answers, with --caller NAME.")
    with contextlib.closing(open_hub(config)) as hub:
        binding = hub.binding
        if caller:
            known = hub.engine.callers.configured(caller)
            binding = hub.as_caller(caller, profile=profile or (known.profile if known else None)).binding
        service = hub.engine.runner.runs

        async def open_audit_log() -> None:
            hub.engine.telemetry.start()

        if audited:
            portal.run(open_audit_log())
        try:
            yield RunsHandle(service, hub.binding, resumes=False), RunsHandle(service, binding, resumes=False)
        finally:
            if not hub.engine.started:  # Then nothing else will close the log.
                portal.run(hub.engine.telemetry.stop())


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M:%S")


def _cost(usd: float | None) -> str:
    return "-" if usd is None else f"${usd:.4f}"


def _say(text: str) -> None:
    click.echo(plain(text))


@click.group(epilog=examples("runs list --status waiting", "runs show RUN", "runs approve RUN"))
def runs() -> None:
    """See, answer, retry, cancel and delete runs."""


@runs.command("list", epilog=examples("runs list", "runs list --status waiting --json", "runs list --before RUN"))
@click.option("--status", type=click.Choice(["running", "waiting", "done", "failed", "cancelled"]))
@click.option("--caller", metavar="NAME", help="Only this caller's.")
@click.option("--name", help="Only those of this agent or workflow.")
@click.option("--before", metavar="RUN", help="Only those older than this one, for the next page.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True)
@config_option
@json_option
def list_runs(
    status: "RunState | None",
    caller: str | None,
    name: str | None,
    before: str | None,
    limit: int,
    config: str | None,
    as_json: bool,
) -> None:
    """List runs, the latest first."""
    with _runs(config) as (everyones, _):
        found = everyones.list(limit, status=status, caller=caller, name=name, before=before)
    if as_json:
        print_json(found)
    elif not found:
        click.echo("There are no runs.")
    else:
        print_table(["RUN", "NAME", "STATUS", "CALLER", "STARTED", "COST", "WAITING FOR"], map(_run_row, found))


def _run_row(run: "RunRecord") -> list[object]:
    asked = Counter(f"{question['kind']}: {question['name']}" for question in run["waiting_for"])
    waits = [f"{what} ({count} times)" if count > 1 else what for what, count in asked.items()]
    waiting = ", ".join(waits) or ("a hub with room" if run["queued"] else "")
    name = f"{run['name']} (scheduled)" if run["scheduled"] else run["name"]
    return [run["id"], name, run["status"], run["caller"], _time(run["started"]), _cost(run["cost_usd"]), waiting]


@runs.command(epilog=examples("runs show RUN"))
@_run
@config_option
@json_option
def show(run_id: str, config: str | None, as_json: bool) -> None:
    """Show a run: its steps, its items, who answered it, and what it waits for."""
    with _runs(config) as (everyones, _):
        run = everyones.show(run_id)
    if as_json:
        print_json(run)
        return
    _say(f"{run['name']} ({run['id']}): {run['status']}")
    by = f"its schedule, as {run['caller']}," if run["scheduled"] else run["caller"]
    _say(f"Started by {by} at {_time(run['started'])}. Cost: {_cost(run['cost_usd'])}. Tokens: {run['tokens'] or 0:,}")
    _say(f"Prompt: {run['prompt']}\n")
    if run["steps"]:
        columns = ["KIND", "STEP", "STATUS", "SOURCE", "SECONDS", "TOKENS IN/OUT", "COST", "ERROR"]
        print_table(columns, map(_step_row, run["steps"]))
    _show_items(run)
    for name, text in run["artifacts"].items():
        _say(f"Artifact {name}: {len(text):,} characters (--json has them all)")
    _show_questions(run)
    if run["content"] is not None:
        _say(f"\nAnswer: {run['content']}")
    if run["error"] is not None:
        _say(f"\nError: {run['error']}")


def _step_row(step: "StepRecord") -> list[object]:
    usage = step["usage"]
    return [
        step["kind"],
        step["name"],
        f"{step['status']}, then retried" if step["retried"] else step["status"],
        step["source"] or "-",
        f"{step['seconds']:.3f}",
        f"{usage['input_tokens']}/{usage['output_tokens']}" if usage else "-",
        _cost(step["cost_usd"]),
        " ".join((step["error"] or "").split())[:_ERROR_WIDTH],
    ]


def _show_items(run: "RunDetails") -> None:
    for step in dict.fromkeys(item["step"] for item in run["items"]):
        items = [item for item in run["items"] if item["step"] == step]
        counts = Counter(item["status"] for item in items)
        _say(f"Items of {step}: {', '.join(f'{count:,} {status}' for status, count in counts.items())}")
        for item in [item for item in items if item["error"]][:_ITEMS_SHOWN]:
            _say(f"  Item {item['position'] + 1} ({item['id']}) failed: {item['error']}")


def _show_questions(run: "RunDetails") -> None:
    for answer in run["answers"]:
        reason = f": {answer['reason']}" if answer["reason"] else ""
        if answer["kind"] == "outcome_unknown":
            did = f"chose to run {answer['name']} again" if answer["approved"] else f"chose to skip {answer['name']}"
        else:
            did = f"said {'yes' if answer['approved'] else 'no'} to the {answer['kind']} about {answer['name']}"
        _say(f"{answer['by'] or 'Someone'} {did}{reason}")
    for asked in run["waiting_for"]:
        _say(f"\nWaiting for {asked['id']}: {asked['message']}")
        if asked["approved_by"]:
            _say(f"Answer with `runs approve` or `runs deny`, and --caller NAME --profile {asked['approved_by']}.")
        elif asked["kind"] == "outcome_unknown":
            _say("`runs approve` runs it again, and `runs deny` skips it.")
        elif asked["kind"] == "question":
            fields = ", ".join(asked["schema"].get("properties") or ()) or "none"
            _say(f"Answer with `runs approve {run['id']} field=value`. Its fields: {fields}.")
        else:
            _say("Answer with `runs approve` or `runs deny`.")


@runs.command(epilog=examples("runs approve RUN", "runs approve RUN city=Oslo days=3 --wait"))
@_run
@click.argument("fields", nargs=-1, metavar="[FIELD=VALUE]...")
@_question
@_answer_as
@_profile
@_wait
@config_option
@json_option
def approve(
    run_id: str,
    fields: tuple[str, ...],
    question: str | None,
    caller: str | None,
    profile: str | None,
    wait: bool,
    config: str | None,
    as_json: bool,
) -> None:
    """Approve a call, answer a question, or run again a step whose outcome is unknown."""
    with _runs(config, caller, profile, audited=True) as (everyones, theirs):
        meant = [one for one in theirs.show(run_id)["waiting_for"] if question in (None, one["id"])] if fields else []
        run = theirs.approve(run_id, read_arguments(fields, meant[0]["schema"] if meant else {}), question=question)
        _go_on(everyones, run, wait, as_json, "The answer is kept.")


@runs.command(epilog=examples("runs deny RUN", 'runs deny RUN --reason "Over the limit."'))
@_run
@click.option("--reason", metavar="TEXT", help="Why not. The model is told.")
@_question
@_answer_as
@_profile
@_wait
@config_option
@json_option
def deny(
    run_id: str,
    reason: str | None,
    question: str | None,
    caller: str | None,
    profile: str | None,
    wait: bool,
    config: str | None,
    as_json: bool,
) -> None:
    """Deny a call, decline a question, or skip a step whose outcome is unknown."""
    with _runs(config, caller, profile, audited=True) as (everyones, theirs):
        _go_on(everyones, theirs.deny(run_id, question=question, reason=reason), wait, as_json, "The answer is kept.")


@runs.command(epilog=examples("runs retry RUN --wait"))
@_run
@_wait
@config_option
@json_option
def retry(run_id: str, wait: bool, config: str | None, as_json: bool) -> None:
    """Take a failed durable run on from its checkpoints."""
    with _runs(config) as (everyones, _):
        _go_on(everyones, everyones.retry(run_id), wait, as_json, "It is ready.")


def _go_on(handle: "RunsHandle", run: "RunRecord", wait: bool, as_json: bool, if_no_hub: str) -> None:
    text = f"Run {run['id']} is {run['status']}."
    if wait and run["durable"] and not run["ended"]:
        result = handle.result(run["id"])
        text = f"Run {run['id']} waits for a person:\n{result.content}" if result.waiting_for else result.content
        run = handle.show(run["id"])
    elif run["durable"] and run["status"] == "running" and not handle.anyone_serving():
        text = f"{if_no_hub} Run {run['id']} goes on when a hub serves this config."
    if as_json:
        print_json(run)
    else:
        _say(text)


@runs.command(epilog=examples("runs cancel RUN"))
@_run
@config_option
@json_option
def cancel(run_id: str, config: str | None, as_json: bool) -> None:
    """Stop a run for good."""
    with _runs(config) as (everyones, _):
        run = everyones.cancel(run_id)
    if as_json:
        print_json(run)
    else:
        click.echo(f"Run {run['id']} is cancelled.")


@runs.command(epilog=examples("runs delete RUN"))
@_run
@config_option
def delete(run_id: str, config: str | None) -> None:
    """Delete a run that has ended, with its checkpoints."""
    with _runs(config) as (everyones, _):
        everyones.delete(run_id)
    click.echo(f"Run {run_id} is deleted.")


@runs.command(epilog=examples("runs schedules"))
@config_option
@json_option
def schedules(config: str | None, as_json: bool) -> None:
    """List what starts by itself, and when it is next due."""
    with _runs(config) as (everyones, _):
        found = everyones.schedules()
    if as_json:
        print_json(found)
    elif not found:
        click.echo("Nothing has a schedule.")
    else:
        rows = (
            [one["name"], one["cron"], one["timezone"], one["caller"], _time(one["next"]), one["last_run"] or "-"]
            for one in found
        )
        print_table(["NAME", "CRON", "TIME ZONE", "CALLER", "NEXT", "LAST RUN"], rows)
