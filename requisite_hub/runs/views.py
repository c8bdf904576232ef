"""Runs and their steps as people and programs are shown them."""

from typing import Any

from requisite_hub._runtime.codec import Json


def of_run(row: Any, open_questions: list[Any]) -> Json:
    waiting_for = [] if row.ended else [{"id": asked.id, **asked.question} for asked in open_questions]
    return {
        "id": row.id,
        "name": row.name,
        "status": row.state if row.ended else "waiting" if waiting_for else "running",
        "caller": row.caller,
        "durable": row.definition is not None,
        "started": row.started,
        "updated": row.updated,
        "ended": row.ended,
        "cost_usd": row.cost_usd,
        "waiting_for": waiting_for,
    }


def of_step(record: Json) -> Json:
    """`record` has `kind`, `name`, `started`, `seconds`, and an `outcome` or an `error`."""
    outcome, is_model = record.get("outcome") or {}, record["kind"] == "model"
    return {
        **{key: record[key] for key in ("kind", "name", "started", "seconds")},
        "source": outcome.get("model") if is_model else outcome.get("source") if record["kind"] == "tool" else None,
        "usage": outcome.get("usage") if is_model else None,
        "cost_usd": outcome.get("cost_usd") if is_model else None,
        "error": record["error"]["message"] if "error" in record else None,
        "skipped": record.get("skipped", False),
    }


def cost_of(steps: list[Json]) -> float | None:
    """None if any model that answered has no known price."""
    costs = [step["cost_usd"] for step in steps if step["kind"] == "model" and not step["error"]]
    return None if None in costs else float(sum(costs))


def unfinished(run: Json) -> str:
    if run["status"] == "running":
        return f"Run {run['id']} is still going."
    asked = "\n".join(question["message"] for question in run["waiting_for"])
    return f"Run {run['id']} waits for a person, who can answer with `requisite-hub runs approve` or `deny`:\n{asked}"
