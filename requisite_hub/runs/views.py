"""Runs and their steps as people and programs are shown them. Times are seconds since 1970."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, Literal, TypedDict

from requisite_hub._runtime.codec import Json
from requisite_hub._runtime.redaction import redact
from requisite_hub.core.ledger import TraceStep
from requisite_hub.core.results import Result
from requisite_hub.core.runs import RunResult
from requisite_hub.core.usage import Usage
from requisite_hub.errors import HubError
from requisite_hub.runs import failures
from requisite_hub.runs.questions import shown_id

RunState = Literal["running", "waiting", "done", "failed", "cancelled"]
_ERROR_SHOWN = 2000
_QUESTIONS_SHOWN = 10


class QuestionRecord(TypedDict):
    """Something that a run waits for a person to answer. Its keys are those of a `Question`."""

    id: str
    kind: Literal["approval", "question", "outcome_unknown", "changed", "blocked"]
    name: str
    message: str
    schema: Json
    arguments: Json | None
    source: str | None
    approved_by: str | None


class AnswerRecord(TypedDict):
    """How a question was answered, and by whom. `by` is None if the hub's callback did.

    For an `outcome_unknown`, `approved` means that the step was run again.
    """

    kind: str
    name: str
    message: str
    approved: bool
    by: str | None
    at: float | None
    reason: str | None


class StepRecord(TypedDict):
    """One model call, tool call or function of a run. One that was `retried` failed, and was then taken again."""

    kind: str
    name: str
    status: Literal["done", "failed", "denied", "skipped"]
    started: float
    seconds: float
    source: str | None
    usage: Json | None
    cost_usd: float | None
    error: str | None
    skipped: bool
    retried: bool


class ItemRecord(TypedDict):
    """One item of the `Map` named `step`. `hub.runs.show` takes its id too."""

    id: str
    step: str
    position: int
    status: Literal["queued", "running", "waiting", "done", "failed", "cancelled"]
    cost_usd: float | None
    tokens: int | None
    error: str | None


class RunRecord(TypedDict):
    """A run, as `hub.runs.list` gives it. Its cost and tokens are those so far, with those of its items."""

    id: str
    name: str
    status: RunState
    caller: str
    durable: bool
    scheduled: bool
    queued: bool
    started: float
    updated: float
    ended: float | None
    cost_usd: float | None
    tokens: int | None
    waiting_for: list[QuestionRecord]


class RunDetails(RunRecord):
    """A run, as `hub.runs.show` gives it. `input` has what a workflow was given besides its prompt."""

    prompt: str
    input: Json | None
    content: str | None
    error: str | None
    steps: list[StepRecord]
    items: list[ItemRecord]
    answers: list[AnswerRecord]
    artifacts: dict[str, str]


class ScheduleRecord(TypedDict):
    """An agent or workflow that starts by itself, and when it is `next` due."""

    name: str
    cron: str
    timezone: str
    caller: str
    next: float
    last_run: str | None


def of_run(row: Any, waiting_for: list[QuestionRecord], items: Any = None) -> RunRecord:
    """`items` has what the run's items have spent."""
    cost, tokens = row.cost_usd, row.tokens
    if items:
        cost = None if cost is None or items.priced < items.items else round(cost + items.cost_usd, 10)
        tokens = (tokens or 0) + int(items.tokens or 0)
    status: RunState = "waiting" if waiting_for else "running"
    return {
        "id": row.id,
        "name": row.name,
        "status": row.state if row.ended else status,
        "caller": row.caller,
        "durable": row.definition is not None,
        "scheduled": row.scheduled,
        "queued": row.state == "running" and row.owner is None,
        "started": row.started,
        "updated": row.updated,
        "ended": row.ended,
        "cost_usd": cost,
        "tokens": tokens,
        "waiting_for": waiting_for,
    }


def of_unstored_run(values: Json) -> RunRecord:
    """`values` are those that the run is yet to be stored with."""
    ready = {"state": "running", "owner": None, "scheduled": False, "updated": values["started"], "ended": None}
    return of_run(SimpleNamespace(**values, **ready, cost_usd=0.0, tokens=0), [])


def of_question(row: Any) -> QuestionRecord:
    stored = row.question
    return {
        "id": shown_id(row.root, row.run, row.id),
        "kind": stored["kind"],
        "name": stored["name"],
        "message": stored["message"],
        "schema": stored["schema"],
        "arguments": stored["arguments"],
        "source": stored.get("source"),
        "approved_by": stored.get("approved_by"),
    }


def of_answer(question: Json, answer: Json) -> AnswerRecord:
    approved = answer["action"] == "accept"
    if approved and question["kind"] == "outcome_unknown":  # A form is accepted also when it says to skip.
        approved = (answer["content"] or {}).get("then") == "retry"
    return {
        "kind": question["kind"],
        "name": question["name"],
        "message": question["message"],
        "approved": approved,
        "by": answer.get("by"),
        "at": answer.get("at"),
        "reason": answer.get("reason"),
    }


def of_item(row: Any, *, asks: bool) -> ItemRecord:
    status = row.state
    if not row.ended:
        is_queued = row.state in ("pending", "running") and row.owner is None
        status = "waiting" if asks else "queued" if is_queued else "running"
    return {
        "id": row.id,
        "step": row.start["step"],
        "position": row.position,
        "status": status,
        "cost_usd": row.cost_usd,
        "tokens": row.tokens,
        "error": error_of(row),
    }


def error_of(row: Any) -> str | None:
    return row.ending["error"]["message"] if row.state == "failed" else None


def of_step(record: Json, *, retried: bool = False) -> StepRecord:
    """`record` has `kind`, `name`, `started`, `seconds`, and an `outcome` or an `error`."""
    outcome = record.get("outcome") or {}
    step: StepRecord = {
        "kind": record["kind"],
        "name": record["name"],
        "status": "done",
        "started": record["started"],
        "seconds": record["seconds"],
        "source": None,
        "usage": None,
        "cost_usd": None,
        "error": None,
        "skipped": record.get("skipped", False),
        "retried": retried,
    }
    if record["kind"] == "model":
        step["source"] = outcome.get("model")
        step["usage"] = outcome.get("usage")
        step["cost_usd"] = outcome.get("cost_usd")
    elif record["kind"] == "tool":
        step["source"] = outcome.get("source")
        result = Result(outcome)
        if result.is_error:
            step["status"] = "denied" if result.error_kind == "denied" else "failed"
            step["error"] = redact(result.text[:_ERROR_SHOWN])
    if "error" in record:
        step["status"] = "failed"
        step["error"] = record["error"]["message"]
    if step["skipped"]:
        step["status"] = "skipped"
    return step


def of_recorded_step(step: Json) -> StepRecord:
    """Returns a step that a plain run has recorded. Format 1 had no `status`."""
    completed: Any = {"status": "failed" if step["error"] else "done", "retried": False, **step}
    record: StepRecord = completed
    return record


def spent_in(steps: Sequence[StepRecord]) -> tuple[float | None, int]:
    """Returns the cost and the tokens. The cost is None if any model that answered has no known price."""
    answered = [step for step in steps if step["kind"] == "model" and not step["error"]]
    tokens = sum(Usage.from_json(step["usage"] or {}).total_tokens for step in answered)
    costs = [step["cost_usd"] for step in answered if step["cost_usd"] is not None]
    return (float(sum(costs)) if len(costs) == len(answered) else None), tokens


def result_of(run_id: str, ending: Json) -> RunResult:
    """Returns a stored result, or as much of one as there is."""
    return RunResult(
        ending.get("content", ""),
        ending.get("tool_calls_executed", []),
        Usage.from_json(ending.get("usage", {})),
        ending.get("cost_usd"),
        artifacts=ending.get("artifacts", {}),
        trace=[TraceStep.from_json(step) for step in ending.get("trace", ())],
        output=ending.get("output"),
        status=ending.get("status", "done"),
        run_id=run_id,
        structured=ending.get("structured"),
        caveat=ending.get("caveat"),
        notice=ending.get("notice"),
    )


def failure_of(run_id: str, ending: Json) -> Exception:
    """Returns the error that a stored run failed with."""
    error = failures.from_json(ending["error"])
    if isinstance(error, HubError):
        error.partial = replace(result_of(run_id, ending), status="failed")
    return error


def unfinished(run: RunRecord) -> str:
    if run["status"] == "running":
        return f"Run {run['id']} is still going."
    asked = "\n".join(question["message"] for question in run["waiting_for"][:_QUESTIONS_SHOWN])
    if len(run["waiting_for"]) > _QUESTIONS_SHOWN:
        asked += f"\nIt has {len(run['waiting_for']) - _QUESTIONS_SHOWN} more questions."
    return f"Run {run['id']} waits for a person, who can answer with `requisite-hub runs approve` or `deny`:\n{asked}"
